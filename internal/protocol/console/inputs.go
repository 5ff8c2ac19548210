package console

import (
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
)

// The kinds of input.
const (
	nameInput     = "name" // loses the spaces around it
	exactInput    = "exact"
	passwordInput = "password"
	areaInput     = "area"
	choiceInput   = "choice"
	checkInput    = "check"
	fileInput     = "file" // its value is what the file holds
)

// An input is one control of a form. Its Value is the initial one until the form is posted, and then what was typed.
type input struct {
	Kind, Name, Label string
	Value             string
	Help, Example     string
	Required          bool
	// Options are those of a choice, and suggestions for a name.
	Options []string
	// Retained says that a password or a file has been sent before, and is used unless another is sent.
	Retained bool
}

// isWriteOnly says that no page sends the input's value back.
func (in *input) isWriteOnly() bool { return in.Kind == passwordInput || in.Kind == fileInput }

func (in *input) checked() bool { return in.Value != "" }

// count reads a whole number above zero.
func (in *input) count() (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(in.Value))
	if err != nil || n < 1 {
		return 0, invalid("%s must be a whole number above 0, in digits only.", quote(in.Label))
	}
	return n, nil
}

func (in *input) take(typed string) {
	switch in.Kind {
	case areaInput:
		in.Value = strings.ReplaceAll(typed, "\r\n", "\n") // a browser sends every line break so
	case nameInput, choiceInput, exactInput:
		known := append([]string{in.Value}, in.Options...)
		in.Value = unescaped(typed, known...)
		if in.Kind == nameInput && !slices.Contains(known, in.Value) {
			in.Value = strings.TrimSpace(typed)
		}
	default:
		in.Value = typed
	}
}

// unescaped returns the name that a field showed, with escapes, as the typed text. If there is none, it returns that text.
func unescaped(typed string, shown ...string) string {
	for _, name := range shown {
		if termsafe.Line(name) == typed {
			return name
		}
	}
	return typed
}

func checkbox(name, label, help string, checked bool) *input {
	return &input{Kind: checkInput, Name: name, Label: label, Help: help, Value: when(checked, "on")}
}

func choice(name, label, chosen string, options ...string) *input {
	if chosen != "" && !slices.Contains(options, chosen) {
		options = append([]string{chosen}, options...)
	}
	return &input{Kind: choiceInput, Name: name, Label: label, Value: chosen, Options: options}
}

func nameBox(name, label, value string, suggestions ...string) *input {
	return &input{Kind: nameInput, Name: name, Label: label, Value: value, Required: true, Options: suggestions}
}

func patternBox(name, label, value, help string) *input {
	return &input{Kind: exactInput, Name: name, Label: label, Value: value, Help: help}
}

func (v *visit) vhostChoice() *input { return choice("vhost", "Vhost", v.vhost(), v.ownVhosts()...) }
