package config

// Clients switch on the server's product and version, so usagi reports the RabbitMQ that it is compatible with.
const (
	CompatibleProduct = "RabbitMQ"
	CompatibleVersion = "4.2.0"
)
