package config

import (
	"slices"
	"strings"
)

// A Protocol is what a listener speaks, with every name that it has in settings, commands and the API.
type Protocol struct {
	// Name is for the log and the line that says that a node is ready.
	Name string
	// Listed and ListedTLS are RabbitMQ's names for its listeners, and Purpose describes them.
	Listed, ListedTLS, Purpose string
	// Connections is the protocol that the API shows for its connections, if it lists them.
	Connections string
	// Flag is the option of "usagi serve" that sets its listener.
	Flag, FlagHelp string

	aliases        []string // other names by which a health check may ask for it without TLS
	aliasesTLS     []string // and with TLS
	plugins        []string // RabbitMQ's plugins for it
	namesListeners bool     // its listeners have a Name
	keys           []key    // its own settings
	// defaultPort is listened on if nothing else is set. With none, the protocol is off until it is configured.
	defaultPort string
	// listen adds its listeners. If it is nil they are those that keys set through addPlain and addSecure.
	listen func(d *draft, p *Protocol, flag entry)
}

// Protocols is the table of protocols. Flags, keys, health checks, the API's lists and "usagi migrate" follow from it.
// Each entry needs a server in node/servers.go.
var Protocols = []*Protocol{AMQP, API, Kafka, Metrics}

const prometheusPlugin = "rabbitmq_prometheus"

// The protocols.
var (
	AMQP = &Protocol{
		Name: "AMQP", Listed: "amqp", ListedTLS: "amqp/ssl", Purpose: "AMQP 0-9-1", Connections: "AMQP 0-9-1",
		Flag: "amqp", FlagHelp: "listen for AMQP 0-9-1 on `ADDR`, as host:port, or none (default :5672)",
		aliases: []string{"amqp091", "amqp0.9.1", "amqp0-9-1", "amqp0_9_1"}, aliasesTLS: []string{"amqps"},
		keys: amqpKeys, defaultPort: "5672",
	}
	API = &Protocol{
		Name: "HTTP", Listed: "http", ListedTLS: "https", Purpose: "HTTP API",
		Flag: "http", FlagHelp: "serve the management API on `ADDR`, as host:port, or none (default :15672)",
		aliases: []string{"http_api", "management", "management_ui", "ui"},
		plugins: []string{"rabbitmq_management", "rabbitmq_management_agent", "rabbitmq_web_dispatch"},
		keys:    managementKeys, defaultPort: "15672", listen: (*draft).listenHTTP,
	}
	Kafka = &Protocol{
		Name: "Kafka", Listed: "kafka", ListedTLS: "kafka/ssl", Purpose: "Kafka", Connections: "Kafka",
		Flag: "kafka", FlagHelp: "listen for Kafka's clients on `ADDR`, as host:port, or on several, as NAME://host:port,... (default none)",
		keys: slices.Concat(kafkaKeys, topicCreationKeys, transactionKeys, groupKeys), listen: (*draft).listenKafka, namesListeners: true,
	}
	Metrics = &Protocol{
		Name: "metrics", Listed: "http/prometheus", ListedTLS: "https/prometheus", Purpose: "Prometheus exporter API over HTTP",
		Flag: "metrics", FlagHelp: "serve metrics with no login on `ADDR`, as host:port, or none (default :15692 if " + prometheusPlugin + " is enabled)",
		aliases: []string{"prometheus"}, plugins: []string{prometheusPlugin},
		keys: prometheusKeys, listen: (*draft).listenMetrics,
	}
	// Clustering is not among the Protocols, since no client speaks it. It is only listed.
	Clustering = &Protocol{Name: "cluster", Listed: "clustering", Purpose: "inter-node communication"}
)

func (p *Protocol) String() string { return p.Name }

// ListedProtocol is the name under which a node lists the protocol that a health check asks for.
func ListedProtocol(name string) string {
	for _, p := range Protocols {
		switch {
		case slices.Contains(p.aliases, name):
			return p.Listed
		case slices.Contains(p.aliasesTLS, name):
			return p.ListedTLS
		}
	}
	return name
}

// BuiltInPlugins lists RabbitMQ's plugins whose work usagi does, sorted.
func BuiltInPlugins() []string {
	plugins := strings.Fields(`rabbitmq_auth_mechanism_ssl rabbitmq_consistent_hash_exchange rabbitmq_delayed_message_exchange
		rabbitmq_peer_discovery_common rabbitmq_peer_discovery_k8s rabbitmq_shovel rabbitmq_shovel_management
		rabbitmq_event_exchange rabbitmq_random_exchange rabbitmq_recent_history_exchange rabbitmq_sharding`)
	for _, p := range Protocols {
		plugins = append(plugins, p.plugins...)
	}
	return slices.Sorted(slices.Values(plugins))
}

func protocolKeys() (keys []key) {
	for _, p := range Protocols {
		keys = append(keys, p.keys...)
	}
	return keys
}

// Clients switch on the server's product and version, so usagi reports the RabbitMQ that it is compatible with.
const (
	CompatibleProduct = "RabbitMQ"
	CompatibleVersion = "4.2.0"
)
