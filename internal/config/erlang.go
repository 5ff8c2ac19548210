package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
)

// This file gathers the settings that are given as Erlang terms, in files and in Erlang's arguments. terms.go applies them.

// An erlangSetting is one of an application's, with its whole value.
type erlangSetting struct {
	application, name string
	value             erlterm.Term
	// locate says where a line of the value is.
	locate func(line int) string
}

func (s erlangSetting) fullName() string { return s.application + "." + s.name }

func (s erlangSetting) entry() entry { return entry{where: s.locate(s.value.Line), key: s.fullName()} }

// argumentVariables are in the order in which RabbitMQ passes them to Erlang.
var argumentVariables = []string{"SERVER_ERL_ARGS", "SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS"}

// readErlang reads the sources from the weakest to the strongest, as RabbitMQ ranks them.
func (d *draft) readErlang(l layout, commandLine []string) error {
	advanced := l.present(advancedFile)
	if path := d.env.get("ADVANCED_CONFIG_FILE"); path != "" {
		advanced = ifPresent(withExtension(path, termsExtension))
	}
	var settings []erlangSetting
	for _, path := range slices.Concat(advanced, d.termFiles) {
		found, err := d.readTermFile(path)
		if err != nil {
			return err
		}
		settings = append(settings, found...)
	}
	for _, name := range argumentVariables {
		settings = append(settings, d.readArguments(d.env.find(name))...)
	}
	settings = append(settings, d.readArguments(entry{where: "the command line", key: "rabbitmq-server", value: strings.Join(commandLine, " ")})...)
	d.addTerms(settings)
	return nil
}

// readTerm reads a file that has one term.
func (d *draft) readTerm(path string) (erlterm.Term, error) {
	text, err := d.read(path)
	if err != nil {
		return erlterm.Term{}, err
	}
	t, wrong := erlterm.Parse(text)
	if wrong != nil {
		return t, fmt.Errorf("%s:%d: this file must hold Erlang terms: %s", path, wrong.Line, wrong.Cause)
	}
	return t, nil
}

func (d *draft) readTermFile(path string) (settings []erlangSetting, _ error) {
	locate := func(line int) string { return fmt.Sprintf("%s:%d", path, line) }
	malformed := func(t erlterm.Term) error {
		return fmt.Errorf("%s: this is not of the form [{application, [{setting, value}]}]", locate(t.Line))
	}
	file, err := d.readTerm(path)
	if err != nil {
		return nil, err
	}
	if file.Kind != erlterm.List {
		return nil, malformed(file)
	}
	for _, section := range file.Items {
		application, list, ok := section.Property()
		if !ok || list.Kind != erlterm.List {
			return nil, malformed(section)
		}
		for _, item := range list.Items {
			name, value, ok := item.Property()
			if !ok {
				return nil, malformed(item)
			}
			settings = append(settings, erlangSetting{application, name, value, locate})
		}
	}
	return settings, nil
}
