package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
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
		list, err := d.readTerm(path)
		if err != nil {
			return err
		}
		if list.Kind != erlterm.List {
			return fmt.Errorf("%s:%d: this is not of the form [plugin, plugin]", path, list.Line)
		}
		for _, name := range list.Items {
			d.enablePlugin(entry{where: fmt.Sprintf("%s:%d", path, name.Line), key: name.Text})
		}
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
