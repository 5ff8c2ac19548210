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
	for _, path := range d.pluginFiles(l) {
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

func (d *draft) pluginFiles(l layout) []string {
	if path := d.env.get("ENABLED_PLUGINS_FILE"); path != "" {
		return ifPresent(path)
	}
	return l.present(pluginsFile)
}

// enablePlugin does not refuse an auth backend, since one acts only if auth_backends names it.
func (d *draft) enablePlugin(e entry) {
	switch {
	case e.key == "":
	case e.key == "rabbitmq_trust_store":
		d.fail(e.errorf("usagi lacks this plugin, which restricts access: " + noTrustStore))
	case d.interceptorOf(e.key) != nil:
		d.interceptorOf(e.key).On, d.plugins[e.key] = true, true
	case slices.Contains(BuiltInPlugins(), e.key):
		d.plugins[e.key] = true
	default:
		d.notice(e, "names a plugin that usagi lacks")
	}
}
