package rabbitadmin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/config"
)

// printHelp prints what the command line asks about the tool itself, and says whether it has asked.
func (c *call) printHelp(verb string) bool {
	switch {
	case c.on("version"):
		fmt.Fprintln(c.out, Name, config.CompatibleVersion)
	case c.on("bash-completion"):
		var words []string
		for _, a := range actions {
			words = append(words, strings.Fields(a.name)...)
		}
		slices.Sort(words)
		fmt.Fprintf(c.out, "complete -o default -W '%s' %s\n", strings.Join(slices.Compact(words), " "), Name)
	case c.on("help") || verb == "help":
		fmt.Fprintf(c.out, "Usage: %s [OPTION...] ACTION\n\nActions, whose arguments are NAME=VALUE or --NAME VALUE:\n\n", Name)
		for _, a := range actions {
			arguments := cmp.Or(a.fields, "FILE")
			if a.method == "" {
				arguments = "[COLUMN...]"
			}
			fmt.Fprintln(c.out, " ", a.name, arguments)
		}
		fmt.Fprint(c.out, "\nWithout a payload, publish reads standard input.\n\nOptions:\n\n", c.options.FlagUsages())
	default:
		return false
	}
	return true
}
