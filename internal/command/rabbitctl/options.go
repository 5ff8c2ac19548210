package rabbitctl

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

// An option is a switch, or if it has a placeholder takes a value.
type option struct {
	name, short, placeholder, about string
	otherwise                       string
	whole                           bool     // the value is a whole number
	choices                         []string // if set, the only values
}

var (
	helpOption     = &option{name: "help", short: "h", about: "show the usage"}
	versionOption  = &option{name: "version", about: "show the version of RabbitMQ that usagi stands in for"}
	nodeOption     = &option{name: "node", short: "n", placeholder: "node", about: "fail unless the node has this name"}
	vhostOption    = &option{name: "vhost", short: "p", placeholder: "vhost", otherwise: "/", about: "the virtual host"}
	timeoutOption  = &option{name: "timeout", short: "t", placeholder: "seconds", about: "give up after so long, or never with infinity"}
	quietOption    = &option{name: "quiet", short: "q", about: "leave out what is only for information"}
	silentOption   = &option{name: "silent", short: "s", about: "be quiet, and leave out the headers of a table"}
	headersOption  = &option{name: "table-headers", about: "show the headers of a table, which is the default"}
	headlessOption = &option{name: "no-table-headers", about: "leave out the headers of a table"}
	formatOption   = &option{
		name: "formatter", placeholder: "format", otherwise: "table", about: "table, json, csv or pretty_table",
		choices: []string{"table", "json", "csv", "pretty_table"},
	}

	generalOptions = []*option{
		helpOption, versionOption, nodeOption, vhostOption, timeoutOption, quietOption, silentOption, headersOption, headlessOption, formatOption,
		{name: "longnames", short: "l", about: "has no effect"},
		{name: "erlang-cookie", placeholder: "cookie", about: "has no effect"},
	}
)

// A setting is the value of an option in one call.
type setting struct {
	*option
	text string
}

func (s *setting) String() string { return s.text }
func (s *setting) Type() string   { return "string" }

func (s *setting) Set(text string) (err error) {
	s.text = text
	switch {
	case s.option == timeoutOption:
		_, err = parseTimeout(text)
	case s.whole:
		_, err = strconv.ParseInt(text, 10, 64)
	case s.choices != nil && !slices.Contains(s.choices, text):
		err = errors.New("it is not one of the choices")
	}
	return err
}

const never = time.Duration(math.MaxInt64)

func parseTimeout(text string) (time.Duration, error) {
	if text == "infinity" || text == "-1" {
		return never, nil
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	return time.Duration(seconds) * time.Second, err
}

func newFlags(options []*option) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	for _, o := range options {
		switch {
		case flags.Lookup(o.name) != nil:
		case o.placeholder == "":
			flags.BoolP(o.name, o.short, false, o.about)
		default:
			flags.VarP(&setting{o, o.otherwise}, o.name, o.short, o.about)
		}
	}
	return flags
}

// invalidOption names the option but not its value, which may be a password.
func invalidOption(err error) error {
	var name string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name = unknown.GetSpecifiedName()
	} else if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		name = bare.GetFlag().Name + " : needs a value"
	} else if wrong, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		name = wrong.GetFlag().Name + " : " + cmp.Or(wrong.GetValue(), "needs a value")
	}
	if len(name) == 1 {
		return misuse("Invalid options for this command:\n-%s (put -- before an argument that begins with a dash)", name)
	}
	return misuse("Invalid options for this command:\n--%s", name)
}
