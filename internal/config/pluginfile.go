package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// SwitchedPlugins are those whose work usagi does only if they are enabled.
var SwitchedPlugins = []string{eventExchangePlugin, timestampPlugin, prometheusPlugin, routingNodePlugin}

// findPlugins reads the plugins as a node on this machine would.
func (m Machine) findPlugins() (*draft, layout, error) {
	d := newDraft(m)
	l, err := m.layout("")
	if err == nil {
		err = d.readEnvironment(l)
	}
	if err == nil {
		err = d.readPlugins(l)
	}
	return d, l, err
}

// EnabledPlugins lists those whose work usagi does and that a node would find named.
func (m Machine) EnabledPlugins() ([]string, error) {
	d, _, err := m.findPlugins()
	return slices.Sorted(maps.Keys(d.plugins)), err
}

// SwitchPlugin adds a plugin to enabled_plugins, or takes it out of every such file. The other names there stay.
func (m Machine) SwitchPlugin(name string, on bool) error {
	d, l, err := m.findPlugins()
	if err != nil || d.plugins[name] == on {
		return err
	}
	if e := d.env.find("ENABLED_PLUGINS"); e.value != "" {
		return e.errorf("this stands in for the file of plugins, so change the list there")
	}
	paths := d.pluginFiles(l)
	if len(paths) == 0 {
		dirs := slices.DeleteFunc(slices.Clone(l.dirs), func(dir string) bool { return !exists(dir) })
		path := d.env.get("ENABLED_PLUGINS_FILE")
		if path == "" && len(dirs) == 0 {
			return fmt.Errorf("there is no directory of settings for %s: make %s, or set RABBITMQ_ENABLED_PLUGINS_FILE", pluginsFile, m.Dirs[0])
		} else if path == "" {
			path = filepath.Join(dirs[0], pluginsFile)
		}
		return writePlugins(path, []string{name})
	}
	for _, path := range paths {
		list, err := d.readTerm(path)
		if err != nil {
			return err
		}
		var names []string
		for _, item := range list.Items {
			names = append(names, item.Text)
		}
		if on {
			return writePlugins(path, append(names, name))
		}
		if slices.Contains(names, name) {
			if err := writePlugins(path, slices.DeleteFunc(names, func(listed string) bool { return listed == name })); err != nil {
				return err
			}
		}
	}
	return nil
}

// writePlugins writes in place, since the file may be a mount of its own.
func writePlugins(path string, names []string) error {
	if err := os.WriteFile(path, []byte("["+strings.Join(names, ",")+"].\n"), 0o644); err != nil {
		return fmt.Errorf("cannot change the enabled plugins: %w", err)
	}
	return nil
}
