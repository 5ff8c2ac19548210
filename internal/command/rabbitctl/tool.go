package rabbitctl

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
)

// Tool is a program with verbs.
type Tool struct {
	name     string
	sections []section
}

// Control is rabbitmqctl and rabbitmq-diagnostics in one, under the name by which it was called.
func Control(name string) *Tool { return &Tool{name, controlSections} }

// Plugins is rabbitmq-plugins.
func Plugins(name string) *Tool { return &Tool{name, pluginSections} }

// Upgrade is rabbitmq-upgrade.
func Upgrade(name string) *Tool { return &Tool{name, upgradeSections} }

// Queues is rabbitmq-queues.
func Queues(name string) *Tool { return &Tool{name, queuesSections} }

// Run carries out a command line, and returns the exit code.
func (t *Tool) Run(ctx context.Context, args []string, in io.Reader, out, errs io.Writer) int {
	c := t.newCall(ctx)
	c.in, c.out, c.errs = in, bufio.NewWriter(out), errs
	defer c.close()
	err := c.parse(args)
	if err == nil {
		err = c.perform()
	}
	err = cmp.Or(err, c.out.Flush())
	if err != nil {
		return c.report(err)
	}
	return 0
}

func (t *Tool) verbs() iter.Seq[*verb] {
	return func(yield func(*verb) bool) {
		for _, section := range t.sections {
			for i := range section.verbs {
				if !yield(&section.verbs[i]) {
					return
				}
			}
		}
	}
}

func (t *Tool) find(name string) *verb {
	for v := range t.verbs() {
		if v.name() == name {
			return v
		}
	}
	return nil
}

// options are those of all verbs, since any may come before its verb is known.
func (t *Tool) options() []*option {
	all := slices.Clone(generalOptions)
	for v := range t.verbs() {
		all = append(all, v.options...)
	}
	return all
}

func (t *Tool) newCall(ctx context.Context) *call {
	c := &call{ctx: ctx, tool: t, flags: newFlags(t.options())}
	c.target.AddFlags(c.flags)
	return c
}

// parse finds the verb, and checks what is given to it.
func (c *call) parse(args []string) error {
	args = slices.Clone(args)
	if i := slices.Index(args, "-?"); i >= 0 && !slices.Contains(args[:i], "--") {
		args[i] = "--help"
	}
	err := c.flags.Parse(args)
	words := c.flags.Args()
	switch {
	case c.on(helpOption):
		words = append([]string{"help"}, words[:min(len(words), 1)]...)
	case c.on(versionOption):
		words = []string{"version"}
	case len(words) == 0 && err == nil:
		return errNoVerb
	case len(words) == 0:
		return invalidOption(err)
	}
	c.verb, c.args = c.tool.find(words[0]), words[1:]
	if c.verb == nil {
		return c.tool.unknown(words[0])
	}
	if err != nil && c.verb.hasSecret() {
		return misuse("Invalid options for this command: put -- before a password that begins with a dash")
	} else if err != nil {
		return invalidOption(err)
	}
	for _, o := range c.tool.options() {
		if c.given(o) && !c.verb.takes(o) && !c.on(helpOption) {
			return misuse("Invalid options for this command:\n--%s", o.name)
		}
	}
	return c.verb.checkCount(len(c.args))
}

func (c *call) perform() error {
	if c.verb.list != nil {
		return c.verb.list.print(c)
	}
	err := c.verb.run(c)
	if err == nil && c.wantsJSON() && !c.printed {
		err = c.printJSON(object{"node": c.nodeName(), "result": "ok"})
	}
	c.announceUnless(err)
	return err
}
