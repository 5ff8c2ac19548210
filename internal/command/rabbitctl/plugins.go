package rabbitctl

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/config"
)

// This file is rabbitmq-plugins. What usagi has is built in, and always on, but for config.SwitchedPlugins. No verb needs a node.

// explicitPlugin is the only one that is listed as explicitly enabled without being in enabled_plugins, since it alone opens a port
// unasked. Ansible disables every such plugin that its task does not name, and that would fail.
const explicitPlugin = "rabbitmq_management"

var (
	minimalOption  = &option{name: "minimal", short: "m", about: "show only the names"}
	explicitOption = &option{name: "enabled", short: "E", about: "only " + explicitPlugin + " and those in enabled_plugins"}
	implicitOption = &option{name: "implicitly-enabled", short: "e", about: "all that are on"}
	allOption      = &option{name: "all", about: "all that are built in"}

	anyState   = []*option{{name: "online", about: "has no effect"}, {name: "offline", about: "has no effect"}}
	anyPlugins = append([]*option{allOption}, anyState...)
)

var pluginSections = []section{
	helpSection,
	{"Plugins", []verb{
		{usage: "list [<pattern>]", about: "List the plugins whose work usagi does", run: listPlugins, options: []*option{
			minimalOption, {name: "verbose", short: "v", about: "has no effect"},
			explicitOption, implicitOption,
		}},
		{usage: "enable [<plugin>...]", about: "Switch plugins on for the next start; fail if usagi lacks one", options: anyPlugins, run: enablePlugins},
		{usage: "set [<plugin>...]", about: "Do as enable does, and switch the others off", options: anyState, run: setPlugins},
		{usage: "is_enabled <plugin> [<plugin>...]", about: "Fail unless the plugins are on", options: anyState, run: arePluginsEnabled},
		{usage: "disable [<plugin>...]", about: "Switch plugins off for the next start; fail if one is always on", options: anyPlugins, run: disablePlugins},
	}},
}

// A pluginState is how a plugin is enabled, as a list and its JSON show that.
type pluginState struct{ mark, word string }

var pluginOff, pluginImplicit, pluginExplicit = pluginState{" ", "not_enabled"}, pluginState{"e", "implicit"}, pluginState{"E", "enabled"}

func isSwitched(plugin string) bool { return slices.Contains(config.SwitchedPlugins, plugin) }

// pluginStates has every plugin that is built in or has been enabled.
func pluginStates() (map[string]pluginState, error) {
	states := map[string]pluginState{}
	for _, name := range config.BuiltInPlugins() {
		states[name] = pluginImplicit
		if isSwitched(name) {
			states[name] = pluginOff
		}
	}
	on, err := config.ThisMachine().EnabledPlugins()
	for _, name := range append(on, explicitPlugin) {
		states[name] = pluginExplicit
	}
	return states, err
}

func listPlugins(c *call) error {
	pattern := append(c.args, ".*")[0]
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return badArgument("%v", err)
	}
	states, err := pluginStates()
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(name string) bool {
		if c.on(implicitOption) {
			return !matcher.MatchString(name) || states[name] == pluginOff
		}
		return !matcher.MatchString(name) || c.on(explicitOption) && states[name] != pluginExplicit
	})
	const version = config.CompatibleVersion
	if c.wantsJSON() {
		plugins := []object{}
		for _, name := range names {
			plugins = append(plugins, object{
				"name": name, "enabled": states[name].word, "running": states[name] != pluginOff, "version": version, "running_version": version,
			})
		}
		return c.printJSON(object{"status": "running", "format": "normal", "plugins": plugins})
	}
	c.inform(`Listing plugins with pattern "%s" ...`, pattern)
	if !c.on(minimalOption) {
		c.inform(" Configured: E = explicitly enabled; e = implicitly enabled\n | Status: * = built into usagi\n |/")
	}
	width := 0
	for _, name := range names {
		width = max(width, len(name))
	}
	for _, name := range names {
		if c.on(minimalOption) {
			c.println("%s", name)
		} else {
			c.println("[%s*] %-*s %s", states[name].mark, width, name, version)
		}
	}
	return nil
}

// plugins divides those that the arguments name, or with --all every one, by whether usagi has them.
func (c *call) plugins() (builtIn, lacked []string) {
	if c.on(allOption) {
		return config.BuiltInPlugins(), nil
	}
	for _, name := range c.args {
		if slices.Contains(config.BuiltInPlugins(), name) || isSwitched(name) {
			builtIn = append(builtIn, name)
		} else {
			lacked = append(lacked, name)
		}
	}
	return builtIn, lacked
}

func enablePlugins(c *call) error {
	if len(c.args) == 0 && !c.on(allOption) {
		return errTooFew
	}
	return c.enableNamed(nil)
}

func setPlugins(c *call) error {
	return c.enableNamed(slices.Concat(config.BuiltInPlugins(), config.SwitchedPlugins))
}

// enableNamed enables the plugins in the arguments, and disables those of others that are not among them.
func (c *call) enableNamed(others []string) error {
	builtIn, lacked := c.plugins()
	if lacked != nil {
		return fail(exitSoftware, "{:plugins_not_found, [:%s]}\nusagi has no plugins. It has the work of these built in: %s",
			strings.Join(lacked, ", :"), strings.Join(config.BuiltInPlugins(), ", "))
	}
	for _, name := range builtIn {
		if !isSwitched(name) {
			c.inform("%s is built into usagi, and needs no enabling.", name)
		}
	}
	return c.switchPlugins(builtIn, others)
}

// switchPlugins edits enabled_plugins, and switches on a plugin that is in both lists. Those that are always on are noted there
// too if that can be done, since Puppet restarts the node whenever it has to enable one that is not listed.
func (c *call) switchPlugins(on, off []string) error {
	machine, changed := config.ThisMachine(), false
	before, _ := machine.EnabledPlugins() // switching reports a failure
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(on, off)))) {
		wanted, state := slices.Contains(on, name), "disabled"
		if wanted {
			state = "enabled"
		}
		switch err := machine.SwitchPlugin(name, wanted); {
		case !isSwitched(name):
		case err != nil:
			return fail(exitSoftware, "%v", err)
		case wanted != slices.Contains(before, name):
			changed = true
			fmt.Fprintf(c.errs, "%s is %s from the node's next start.\n", name, state)
		}
	}
	if !changed {
		c.inform("Plugin configuration unchanged.")
	}
	return nil
}

func arePluginsEnabled(c *call) error {
	builtIn, lacked := c.plugins()
	if lacked != nil {
		return fail(exitUnavailable, "Plugin %s is not enabled: usagi does not have it", lacked[0])
	}
	states, err := pluginStates()
	if err != nil {
		return err
	}
	for _, name := range builtIn {
		if isSwitched(name) && states[name] != pluginExplicit {
			return fail(exitUnavailable, "Plugin %s is not enabled", name)
		}
		c.inform("Plugin %s is enabled: it is built into usagi", name)
	}
	return nil
}

// idlePlugin matches those for shovels and types of exchange, which open no port, and do nothing until one is defined.
var idlePlugin = regexp.MustCompile(`^rabbitmq_(shovel|sharding)|_exchange$`)

// disablePlugins fails for a plugin that is always on, since whoever disables one may count on its port being closed.
func disablePlugins(c *call) error {
	builtIn, _ := c.plugins()
	fixed := slices.DeleteFunc(slices.Clone(builtIn), func(name string) bool { return idlePlugin.MatchString(name) || isSwitched(name) })
	switch {
	case len(fixed) > 0:
		return fail(exitSoftware, "Cannot disable what is built into usagi: %s. The configuration says which ports are open", strings.Join(fixed, ", "))
	case len(c.args) == 0:
		return errTooFew
	}
	return c.switchPlugins(nil, builtIn)
}
