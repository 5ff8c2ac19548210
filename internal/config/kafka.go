package config

import (
	"net"
	"net/netip"
	"regexp"
	"strings"
)

// KafkaSettings are those of the server for Kafka's clients.
type KafkaSettings struct {
	// Vhost is empty for the one that a new node starts with.
	Vhost string
	// Advertised and AdvertisedTLS are the host and port that clients are told to connect to, without TLS and with it.
	// Where either part is empty, a client is told the one that it has connected to.
	Advertised, AdvertisedTLS string
}

var kafkaKeys = []key{
	{name: "kafka.listeners.tcp.*", about: "Kafka's protocol, on a port or `IP:port`", set: addPlain("kafka")},
	{name: "kafka.listeners.ssl.*", about: "the same with [TLS](tls.md), by `ssl_options`", set: addSecure("kafka")},
	{name: "kafka.advertised.tcp", usual: "as the client came", about: "the `host` or `host:port` that clients are sent on to",
		set: into(advertised, func(d *draft) *string { return &d.Kafka.Advertised })},
	{name: "kafka.advertised.ssl", usual: "as the client came", about: "the same for those with TLS",
		set: into(advertised, func(d *draft) *string { return &d.Kafka.AdvertisedTLS })},
	{name: "kafka.vhost", usual: "`default_vhost`", about: "the vhost whose topics they see", set: func(d *draft, e entry) error {
		d.Kafka.Vhost = e.value
		return nil
	}},
}

var hostName = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,252}$`)

func advertised(s string) (string, error) {
	host, number, err := net.SplitHostPort(s)
	if err != nil {
		host, number, err = strings.Trim(s, "[]"), "", nil
	} else {
		number, err = port(number)
		if number == "0" {
			host = ""
		}
	}
	addr, notIP := netip.ParseAddr(host)
	if _, notPort := port(host); err != nil || addr.IsUnspecified() || notIP != nil && !hostName.MatchString(host) || notPort == nil {
		return "", isNot(s, "a host that clients can reach, perhaps with a port, such as broker.example.com:9092")
	}
	return net.JoinHostPort(host, number), nil
}

func (d *draft) finishKafka(flags Flags) {
	if e := d.flag("kafka-advertised", flags.KafkaAdvertised); e.value != "" {
		d.set(index.find("kafka.advertised.tcp"), e)
	}
}
