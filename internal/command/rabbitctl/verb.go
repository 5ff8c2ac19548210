package rabbitctl

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const defaultTimeout = time.Minute

// A verb is one command of a tool.
type verb struct {
	// usage is the name and then the arguments: <needed>, [<optional>] and [<any_number>...]. Their
	// names choose what is completed, and a <password> or an <expression> is never echoed.
	usage, about string
	options      []*option
	// banner says what is about to be done. {1} is the first argument, {2...} the rest from the
	// second, {node} the node's name, and any other {name} the value of an option.
	banner string
	// timeout is the default of --timeout, if that is not defaultTimeout.
	timeout time.Duration

	// A verb has one of these.
	run  func(*call) error
	list interface {
		names() []string // of its columns
		print(*call) error
	}
}

// A section is a heading in the help, with its verbs.
type section struct {
	title string
	verbs []verb
}

func (v *verb) name() string { return strings.Fields(v.usage)[0] }

func (v *verb) parameters() []string { return strings.Fields(v.usage)[1:] }

// parameter returns the bare name of the i-th argument, or "" if there can be none.
func (v *verb) parameter(i int) string {
	parameters := v.parameters()
	if strings.HasSuffix(v.usage, "...]") {
		i = min(i, len(parameters)-1)
	}
	if i >= len(parameters) {
		return ""
	}
	return strings.Trim(parameters[i], "[<>.]")
}

func (v *verb) checkCount(given int) error {
	switch parameters := v.parameters(); {
	case given < len(parameters) && parameters[given][0] == '<':
		return errTooFew
	case given > 0 && v.parameter(given-1) == "":
		return errTooMany
	}
	return nil
}

func (v *verb) takes(o *option) bool {
	return slices.Contains(v.options, o) || slices.Contains(generalOptions, o)
}

func (v *verb) hasSecret() bool {
	return strings.Contains(v.usage, "<password>") || strings.Contains(v.usage, "<expression>")
}

func (v *verb) timeoutOrDefault() time.Duration { return cmp.Or(v.timeout, defaultTimeout) }
