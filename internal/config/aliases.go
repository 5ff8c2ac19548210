package config

import "cmp"

// protocolAliases are other names by which a check may ask for a protocol.
var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0.9.1": "amqp", "amqp0-9-1": "amqp", "amqp0_9_1": "amqp", "amqps": "amqp/ssl",
	"http_api": "http", "management": "http", "management_ui": "http", "ui": "http", "prometheus": "http/prometheus",
}

// ListedProtocol is the name under which a node lists the protocol that a health check asks for.
func ListedProtocol(name string) string { return cmp.Or(protocolAliases[name], name) }
