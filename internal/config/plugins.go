package config

import (
	"slices"
	"strings"
)

// readPlugins finds out which of RabbitMQ's plugins are enabled.
func (d *draft) readPlugins(l layout) error {
	if e := d.env.find("ENABLED_PLUGINS"); e.value != "" {
		for name := range strings.SplitSeq(e.value, ",") {
			d.enablePlugin(entry{where: e.where, key: trim(name)})
		}
		return nil
	}
	paths := l.present(pluginsFile)
	if path := d.env.get("ENABLED_PLUGINS_FILE"); path != "" {
		paths = ifPresent(path)
	}
	for _, path := range paths {
		text, err := d.read(path)
		if err != nil {
			return err
		}
		atoms(path, text, func(e entry, _ int, _ bool) { d.enablePlugin(e) })
	}
	return nil
}

// enablePlugin does not refuse an auth backend, since one acts only if auth_backends names it.
func (d *draft) enablePlugin(e entry) {
	switch {
	case e.key == "":
	case e.key == "rabbitmq_trust_store":
		d.fail(e.errorf("usagi lacks this plugin, which restricts access: " + noTrustStore))
	case d.interceptorOf(e.key) != nil:
		d.interceptorOf(e.key).On = true
	case slices.Contains(BuiltInPlugins(), e.key):
		d.plugins[e.key] = true
	default:
		d.notice(e, "names a plugin that usagi lacks")
	}
}
