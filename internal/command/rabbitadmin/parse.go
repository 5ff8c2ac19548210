package rabbitadmin

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// parse finds the action and its fields. It leaves the action nil if the command line asks only for help, which it prints.
func (c *call) parse(args []string) error {
	c.options = newOptions(&c.target)
	first, args, err := c.nextWord(args)
	if err != nil || c.printHelp(first) {
		return err
	}
	second, rest, err := c.nextWord(args)
	switch {
	case first == "":
		return misuse("Action not specified")
	case findSecondAction(first, second) != nil:
		c.action, c.secondVersion, args = findSecondAction(first, second), true, rest
		if first == "definitions" && !strings.HasSuffix(second, "_vhost") {
			c.action = &action{name: c.action.name, method: c.action.method, path: "definitions", secondFields: c.action.secondFields, run: c.action.run}
		}
	case findAction(first) != nil:
		c.action = findAction(first)
		if second == "definitions" && slices.ContainsFunc(rest, func(arg string) bool { return strings.HasPrefix(arg, "--file") }) {
			c.secondVersion, args = true, rest // otherwise that is the name of the file
		}
	case findAction(first+" "+second) != nil:
		c.action, args = findAction(first+" "+second), rest
		c.secondVersion = c.action.fields != "" && slices.ContainsFunc(args, isFlag) && !slices.ContainsFunc(args, c.isAssignment)
	case err != nil || c.printHelp(first):
		return err
	case !slices.ContainsFunc(actions, func(a action) bool { return strings.HasPrefix(a.name, first+" ") }):
		return misuse("Action %s not understood", first)
	case second == "":
		return misuse("Type not specified")
	case participles[first] == "":
		return misuse("Don't know how to %s %s", first, second)
	default:
		return misuse("Type %s not recognised", second)
	}
	if err := c.readFields(args); err != nil || c.printHelp(first) {
		c.action = nil
		return err
	}
	return c.completeFields()
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "-") }

func (c *call) isAssignment(arg string) bool {
	name, _, assigns := strings.Cut(arg, "=")
	return assigns && c.action.takes(name)
}

// nextWord reads the options up to the next argument that is none.
func (c *call) nextWord(args []string) (word string, rest []string, err error) {
	c.options.SetInterspersed(false)
	if err := c.options.Parse(args); err != nil || len(args) == 0 || c.options.NArg() == 0 {
		return "", nil, invalidOption(err)
	}
	return c.options.Arg(0), c.options.Args()[1:], nil
}

// invalidOption names the option but not its value, which may be a password.
func invalidOption(err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return misuse("no such option: %s", unknown.GetSpecifiedName())
	} else if wrong, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return misuse("option --%s has a wrong value", wrong.GetFlag().Name)
	} else if err != nil {
		return usageError(err.Error())
	}
	return nil
}

// readFields reads what follows the action's name.
func (c *call) readFields(args []string) error {
	flags := c.flagsOfAction(args)
	if err := flags.Parse(args); err != nil {
		return invalidOption(err)
	}
	if len(args) == 0 {
		return nil
	}
	if c.action.fields == "" {
		c.args = flags.Args()
		return nil
	}
	for _, arg := range flags.Args() {
		switch name, value, assigns := strings.Cut(arg, "="); {
		case !assigns && c.action.takes("password"):
			return misuse("An argument is not in the name=value format") // it may be a piece of the password
		case !assigns:
			return misuse("Argument %q not in the name=value format", arg)
		case !c.action.takes(name):
			return misuse("Argument %q is not recognised", name)
		default:
			c.fields[name] = value
		}
	}
	return nil
}

// flagsOfAction are the options, and in version 2 the fields, which hide an option of the same name or letter.
func (c *call) flagsOfAction(args []string) *pflag.FlagSet {
	flags := newFlagSet()
	for _, f := range c.action.fieldsIn(true) {
		for _, name := range f.names {
			if !c.secondVersion || name == "vhost" {
				continue
			}
			long := cmp.Or(secondNames[name], strings.ReplaceAll(name, "_", "-"))
			if name == "user" && !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg+"=", "--user=") }) {
				long = "username" // as later releases have it; the login then comes before the action
			}
			flags.FuncP(long, secondShorthands[c.action.name][name], "", func(value string) error {
				c.fields[name] = value
				return nil
			})
			if name == "tracing" {
				flags.Lookup(long).NoOptDefVal = "true"
			}
		}
	}
	c.options.VisitAll(func(option *pflag.Flag) {
		if option.Shorthand != "" && flags.ShorthandLookup(option.Shorthand) != nil {
			option.Shorthand = ""
		}
	})
	flags.AddFlagSet(c.options)
	allowAbbreviations(flags)
	return flags
}

// completeFields adds the defaults, and checks that nothing is missing and that JSON is valid.
func (c *call) completeFields() error {
	for _, f := range c.action.fieldsIn(c.secondVersion) {
		switch {
		case slices.ContainsFunc(f.names, func(name string) bool { return c.fields[name] != nil }):
		case f.hasDefault:
			c.fields[f.names[0]] = f.otherwise
		case !f.optional && len(f.names) > 1:
			return misuse("one of mandatory arguments %q is required", strings.Join(f.names, ", "))
		case !f.optional:
			return misuse("mandatory argument %q is required", f.names[0])
		}
	}
	for _, name := range jsonFields {
		if text, given := c.fields[name].(string); given {
			var value json.RawMessage
			if err := json.Unmarshal([]byte(text), &value); err != nil { // the text may have a shovel's password
				return misuse("Could not parse JSON in %q: %v", name, err)
			}
			c.fields[name] = value
		}
	}
	return nil
}
