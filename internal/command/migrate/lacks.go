package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/config"
)

// What usagi has, in the words of RabbitMQ's HTTP API. A direct connection is a shovel's or a plugin's own.
var (
	listeners  = []string{"amqp", "http", "clustering", "http/prometheus", "kafka"}
	protocols  = []string{"", "AMQP 0-9-1", "Direct 0-9-1", "Kafka"}
	mechanisms = []string{"", "PLAIN", "AMQPLAIN", "EXTERNAL"}
)

// findLacks names what is in use at the source beyond its definitions, which the node judges itself.
func (m *migration) findLacks(ctx context.Context) error {
	var nodes []struct {
		Plugins []string `json:"enabled_plugins"`
	}
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     figure
		}
	}
	var connections []struct {
		Protocol, User string
		Mechanism      string `json:"auth_mechanism"`
	}
	var vhosts []struct {
		Name    string
		Tracing flag
	}
	// A name is always there. Without it RabbitMQ may give [] for an object, until it has statistics.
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
			if !slices.Contains(config.BuiltInPlugins(), plugin) {
				m.lacks.add("Plugins that are enabled", plugin)
			}
		}
	}
	for _, l := range overview.Listeners {
		if plain := strings.Replace(strings.TrimSuffix(l.Protocol, "/ssl"), "https", "http", 1); !slices.Contains(listeners, plain) {
			m.lacks.add("Listeners of other protocols", fmt.Sprintf("%s on port %d", l.Protocol, l.Port))
		}
	}
	for _, c := range connections {
		if !slices.Contains(protocols, c.Protocol) {
			m.lacks.add("Clients that are connected over "+c.Protocol, named("user", c.User, ""))
		} else if c.Protocol != "Kafka" && !slices.Contains(mechanisms, c.Mechanism) {
			m.lacks.add("Clients that log in by "+c.Mechanism, named("user", c.User, ""))
		}
	}
	for _, v := range vhosts {
		if bool(v.Tracing) && m.inScope(v.Name) {
			m.lacks.add("Tracing", named("vhost", v.Name, ""))
		}
	}
	return m.findStaticShovels(ctx)
}

func (m *migration) findStaticShovels(ctx context.Context) error {
	var shovels []struct{ Name, Type string }
	err := m.source.get(ctx, nodeclient.Path("shovels"), &shovels)
	for _, s := range shovels {
		if s.Type == "static" {
			m.lacks.add("Shovels that are set in a configuration file", named("shovel", s.Name, ""))
		}
	}
	if statusOf(err) != 0 { // only a plugin has that path
		return nil
	}
	return err
}
