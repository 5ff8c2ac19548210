package rabbitctl

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/config"
)

// Complete returns what may follow the words of a command line, each perhaps with a tab and a description. files says that it
// is a path, which the shell completes by itself.
func (t *Tool) Complete(ctx context.Context, words []string, begun string) (candidates []string, files bool) {
	c := t.newCall(ctx)
	var wanted string
	if bare, ok := c.flags.Parse(words).(*pflag.ValueRequiredError); ok { //nolint:errorlint // Parse wraps nothing
		value, ours := bare.GetFlag().Value.(*setting)
		if !ours {
			return nil, true
		}
		wanted, candidates = value.placeholder, value.choices
	}
	args := c.flags.Args()
	if len(args) > 0 {
		c.verb = t.find(args[0])
	}
	switch {
	case wanted != "":
	case strings.HasPrefix(begun, "-"):
		candidates = c.optionNames()
	case len(args) == 0:
		wanted = "command"
	case c.verb != nil:
		wanted = c.verb.parameter(len(args) - 1)
	}
	candidates = slices.Concat(candidates, c.namesOf(wanted))
	return slices.DeleteFunc(candidates, func(name string) bool { return !strings.HasPrefix(name, begun) }), strings.HasSuffix(wanted, "file")
}

func (c *call) optionNames() (names []string) {
	others := c.tool.options()
	others = slices.DeleteFunc(others, func(o *option) bool { return slices.Contains(generalOptions, o) || c.verb != nil && c.verb.takes(o) })
	c.flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.ContainsFunc(others, func(o *option) bool { return o.name == flag.Name }) {
			names = append(names, "--"+flag.Name+"\t"+strings.ReplaceAll(flag.Usage, "`", ""))
		}
	})
	return names
}

// namesOf returns the values of a parameter of that name.
func (c *call) namesOf(parameter string) (names []string) {
	switch parameter {
	case "command":
		for v := range c.tool.verbs() {
			names = append(names, v.name()+"\t"+v.about)
		}
	case "column":
		return c.verb.list.names()
	case "plugin":
		return config.BuiltInPlugins()
	case "vhost", "user":
		return nodeclient.Names(c.ctx, c.target, parameter+"s")
	case "queue", "exchange":
		return nodeclient.Names(c.ctx, c.target, parameter+"s", c.vhost())
	case "policy":
		return nodeclient.Names(c.ctx, c.target, "policies", c.vhost())
	}
	return names
}
