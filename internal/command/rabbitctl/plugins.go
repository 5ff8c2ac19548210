package rabbitctl

import (
	"regexp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/config"
)

// This file is rabbitmq-plugins. What usagi has is built in, so no verb needs a node.

// explicitPlugin is the only one that is listed as explicitly enabled, since it alone opens a port.
// Ansible disables every such plugin that its task does not name, and that would fail.
const explicitPlugin = "rabbitmq_management"

var (
	minimalOption  = &option{name: "minimal", short: "m", about: "show only the names"}
	explicitOption = &option{name: "enabled", short: "E", about: "only " + explicitPlugin}
	implicitOption = &option{name: "implicitly-enabled", short: "e", about: "all, even with -E"}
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
		{usage: "enable [<plugin>...]", about: "Succeed if the plugins are built in", options: anyPlugins, run: enablePlugins},
		{usage: "set [<plugin>...]", about: "Succeed if the plugins are built in", options: anyState, run: checkPlugins},
		{usage: "is_enabled <plugin> [<plugin>...]", about: "Fail unless the plugins are built in", options: anyState, run: arePluginsEnabled},
		{usage: "disable [<plugin>...]", about: "Succeed if usagi lacks the plugins", options: anyPlugins, run: disablePlugins},
	}},
}

func listPlugins(c *call) error {
	pattern := append(c.args, ".*")[0]
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return badArgument("%v", err)
	}
	names := slices.DeleteFunc(config.BuiltInPlugins(), func(name string) bool {
		return !matcher.MatchString(name) || c.on(explicitOption) && !c.on(implicitOption) && name != explicitPlugin
	})
	const version = config.CompatibleVersion
	if c.wantsJSON() {
		plugins := []object{}
		for _, name := range names {
			_, state := pluginState(name)
			plugins = append(plugins, object{"name": name, "enabled": state, "running": true, "version": version, "running_version": version})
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
			mark, _ := pluginState(name)
			c.println("[%s*] %-*s %s", mark, width, name, version)
		}
	}
	return nil
}

func pluginState(name string) (mark, word string) {
	if name == explicitPlugin {
		return "E", "enabled"
	}
	return "e", "implicit"
}

// plugins divides those that the arguments name, or with --all every one, by whether usagi has them.
func (c *call) plugins() (builtIn, lacked []string) {
	if c.on(allOption) {
		return config.BuiltInPlugins(), nil
	}
	for _, name := range c.args {
		if slices.Contains(config.BuiltInPlugins(), name) {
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
	return checkPlugins(c)
}

func checkPlugins(c *call) error {
	builtIn, lacked := c.plugins()
	for _, name := range lacked {
		if setting := config.SettingForPlugin(name); setting != "" {
			return fail(exitSoftware, "This command cannot turn %s on. Name it in enabled_plugins, or set %s", name, setting)
		}
	}
	if lacked != nil {
		return fail(exitSoftware, "{:plugins_not_found, [:%s]}\nusagi has no plugins. It has the work of these built in: %s",
			strings.Join(lacked, ", :"), strings.Join(config.BuiltInPlugins(), ", "))
	}
	for _, name := range builtIn {
		c.inform("%s is built into usagi, and needs no enabling.", name)
	}
	c.inform("Plugin configuration unchanged.")
	return nil
}

func arePluginsEnabled(c *call) error {
	builtIn, lacked := c.plugins()
	if lacked != nil {
		return fail(exitUnavailable, "Plugin %s is not enabled: usagi does not have it", lacked[0])
	}
	for _, name := range builtIn {
		c.inform("Plugin %s is enabled: it is built into usagi", name)
	}
	return nil
}

// idlePlugin matches those for shovels and types of exchange, which open no port, and do nothing until one is defined.
var idlePlugin = regexp.MustCompile(`^rabbitmq_(shovel|sharding)|_exchange$`)

// disablePlugins fails for a built-in plugin, since whoever disables one may count on its port being closed.
func disablePlugins(c *call) error {
	builtIn, _ := c.plugins()
	builtIn = slices.DeleteFunc(builtIn, func(name string) bool { return idlePlugin.MatchString(name) })
	switch {
	case len(builtIn) > 0:
		return fail(exitSoftware, "Cannot disable what is built into usagi: %s. The configuration says which ports are open", strings.Join(builtIn, ", "))
	case len(c.args) == 0:
		return errTooFew
	}
	c.inform("Plugin configuration unchanged.")
	return nil
}
