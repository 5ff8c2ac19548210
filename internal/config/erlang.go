package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// RabbitMQ also takes settings as Erlang terms. None is applied, but they are checked, so that none which might
// restrict access is dropped silently.

// erlangToken is a comment, a string, an atom, or a bracket.
var erlangToken = regexp.MustCompile(`%.*|"(?:[^"\\]|\\.)*"|'[^']*'|[\w@]+|[\[\]{}]|\n`)

// Applications that only tune Erlang or RabbitMQ's storage, and settings that do no more, or that
// bound how long a consumer may take.
var (
	harmlessApplications = strings.Fields("kernel sasl lager mnesia ra aten osiris khepri sysmon_handler os_mon syslog")
	harmlessTerms        = strings.Fields(`consumer_timeout log log_levels cluster_nodes credit_flow_default_credit
		msg_store_credit_disc_bound msg_store_file_size_limit msg_store_io_batch_size queue_index_max_journal_entries
		lazy_queue_explicit_gc_run_operation_threshold fhc_read_buffering fhc_write_buffering sample_retention_policies rates_mode`)
)

// erlangNodesTerm lists the nodes of a cluster. If it names any, the node must not run alone.
const erlangNodesTerm = "cluster_nodes"

// atoms visits a file's atoms and strings, each with the brackets that are open around it and whether
// it comes straight after a brace, as a name does. A string is left out of its entry: it may be a secret.
func atoms(path, text string, visit func(e entry, depth int, isName bool)) {
	line, depth, previous := 1, 0, ""
	for _, token := range erlangToken.FindAllString(text, -1) {
		line += strings.Count(token, "\n")
		e := entry{where: fmt.Sprintf("%s:%d", path, line)}
		switch token[0] {
		case '%', '\n':
			continue
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			visit(e, depth, false)
		default:
			e.key = strings.Trim(token, "'")
			visit(e, depth, previous == "{")
		}
		previous = token
	}
}

func (d *draft) checkErlang(l layout) error {
	paths := l.present(erlangFiles...)
	if path := d.env.get("ADVANCED_CONFIG_FILE"); path != "" {
		paths = append(l.present(erlangFiles[0]), ifPresent(withExtension(path, ".config"))...)
	}
	for _, path := range paths {
		text, err := d.read(path)
		if err != nil {
			return err
		}
		d.checkTerms(path, text)
	}
	for _, name := range []string{"SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS", "SERVER_ERL_ARGS"} {
		if e := d.env.find(name); e.value != "" {
			d.checkArguments(e)
		}
	}
	return d.readPlugins(l)
}

// checkTerms reads [{application, [{setting, value}]}].
func (d *draft) checkTerms(path, text string) {
	var application, setting string
	var stray bool
	atoms(path, text, func(e entry, depth int, isName bool) {
		switch {
		case isName && depth == 2:
			application = e.key
		case isName && depth == 4:
			setting = e.key
			d.checkTerm(e, application)
		case setting == erlangNodesTerm && strings.Contains(e.key, "@"):
			d.cluster.erlangNodes = entry{where: e.where, key: application + "." + setting}
		case depth < 4 && !stray:
			stray = true
			d.fail(fmt.Errorf("%s: this is not of the form [{application, [{setting, value}]}]", e.where))
		}
	})
}

// checkArguments reads -application setting value.
func (d *draft) checkArguments(e entry) {
	words, found := strings.Fields(e.value), false
	for i, word := range words {
		if word == "-setcookie" && i+1 < len(words) {
			found = true
			d.cluster.erlangCookie = entry{where: e.where + ": " + e.key, key: word, value: strings.Trim(words[i+1], `'"`)}
		}
		if word == erlangNodesTerm && i+1 < len(words) && strings.Contains(words[i+1], "@") {
			d.cluster.erlangNodes = entry{where: e.where + ": " + e.key, key: word}
		}
		if (strings.HasPrefix(word, "-rabbit") || word == "-config" || word == "-ssl") && i+1 < len(words) {
			found = true
			d.checkTerm(entry{where: e.where + ": " + e.key, key: words[i+1]}, word[1:])
		}
	}
	if !found {
		d.notice(e, noEffect)
	}
}

func (d *draft) checkTerm(e entry, application string) {
	k := index.find(e.key)
	harmless := slices.Contains(harmlessApplications, application) || slices.Contains(harmlessTerms, e.key) ||
		application == "rabbit" && k != nil && k.set == nil && !strings.HasSuffix(e.key, "_options") // those hold more as terms
	e.key = application + "." + e.key
	if harmless {
		d.notice(e, "has no effect, since usagi applies no Erlang terms")
	} else {
		d.fail(e.errorf("usagi applies no Erlang terms, and this one may restrict access: move it to rabbitmq.conf, or remove it"))
	}
}
