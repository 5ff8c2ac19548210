package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// mechanisms are the SASL mechanisms that usagi has, in the words of RabbitMQ's HTTP API.
var mechanisms = []string{"", "PLAIN", "AMQPLAIN", "EXTERNAL"}

func hasListener(name string) bool {
	return name == "clustering" || name == "clustering/ssl" ||
		slices.ContainsFunc(config.Protocols, func(p *config.Protocol) bool { return name == p.Listed || name == p.ListedTLS })
}

// hasConnections accepts a direct connection too, which is a shovel's or a plugin's own.
func hasConnections(protocol string) bool {
	return protocol == "" || protocol == "Direct 0-9-1" ||
		slices.ContainsFunc(config.Protocols, func(p *config.Protocol) bool { return protocol == p.Connections })
}

// findMissingFeatures lists what the source uses and usagi does not have. The node checks the definitions itself.
func (m *migration) findMissingFeatures(ctx context.Context) error {
	var nodes []struct {
		Plugins []string `json:"enabled_plugins"`
	}
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     optionalInt
		}
	}
	var connections []struct {
		Protocol, User string
		Mechanism      string `json:"auth_mechanism"`
	}
	var vhosts []struct {
		Name    string
		Tracing lenientBool
	}
	// A name is always there. Without it RabbitMQ may return [] for an object, until it has statistics.
	for path, reply := range map[string]any{
		nodeclient.Path("nodes") + "?columns=name,enabled_plugins": &nodes, nodeclient.Path("overview"): &overview,
		nodeclient.Path("connections") + "?columns=name,protocol,auth_mechanism,user": &connections, nodeclient.Path("vhosts") + "?columns=name,tracing": &vhosts,
	} {
		if err := m.source.get(ctx, path, reply); err != nil {
			return err
		}
	}
	m.source.nodes = len(nodes)
	for _, n := range nodes {
		for _, plugin := range n.Plugins {
			if setting := config.SettingForPlugin(plugin); setting != "" {
				m.notes.add("This plugin's work is done here by the setting "+setting, plugin)
			} else if !slices.Contains(config.BuiltInPlugins(), plugin) {
				m.missing.add("Plugins that are enabled", plugin)
			}
		}
	}
	for _, l := range overview.Listeners {
		if !hasListener(l.Protocol) {
			m.missing.add("Listeners of other protocols", fmt.Sprintf("%s on port %d", l.Protocol, l.Port.n))
		}
	}
	for _, c := range connections {
		if !hasConnections(c.Protocol) {
			m.missing.add("Clients that are connected over "+c.Protocol, named("user", c.User, ""))
		} else if c.Protocol != config.Kafka.Connections && !slices.Contains(mechanisms, c.Mechanism) {
			m.missing.add("Clients that log in by "+c.Mechanism, named("user", c.User, ""))
		}
	}
	for _, v := range vhosts {
		if bool(v.Tracing) && m.inScope(v.Name) {
			m.missing.add("Tracing", named("vhost", v.Name, ""))
		}
	}
	return m.findStaticShovels(ctx)
}

func (m *migration) findStaticShovels(ctx context.Context) error {
	var shovels []struct{ Name, Type string }
	err := m.source.get(ctx, nodeclient.Path("shovels"), &shovels)
	for _, s := range shovels {
		if s.Type == "static" {
			m.missing.add("Shovels that are set in a configuration file", named("shovel", s.Name, ""))
		}
	}
	if nodeclient.StatusOf(err) != 0 { // only a plugin has that path
		return nil
	}
	return err
}

func (m *migration) noteHistories(theirs definitionSet) {
	for _, x := range theirs["exchanges"] {
		if x.text("type") == routing.RecentHistory {
			m.notes.add("These begin here with an empty history", named("exchange", x.text("name"), x.text("vhost")))
		}
	}
}
