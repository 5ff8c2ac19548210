package config

import "cmp"

// KafkaSettings are those of the server for Kafka's clients.
type KafkaSettings struct {
	// Vhost is empty for the one that a new node starts with.
	Vhost string
	// AnonymousUser, unless it is empty, is the user of clients that give no credentials.
	AnonymousUser string
}

var kafkaKeys = []key{
	{name: "kafka.listeners.tcp.*", about: "Kafka's protocol, on a port or `IP:port`", set: addPlain("kafka")},
	{name: "kafka.listeners.ssl.*", about: "the same with [TLS](tls.md), by `ssl_options`", set: addSecure("kafka")},
	{name: "kafka.advertised.tcp.*", usual: "`kafka.advertised.tcp`", about: "the `host` or `host:port` that the clients of that listener are sent on to",
		set: advertise(false, true)},
	{name: "kafka.advertised.tcp", usual: "as the client came", about: "the same for every listener that has none of its own", set: advertise(false, false)},
	{name: "kafka.advertised.ssl.*", usual: "`kafka.advertised.ssl`", about: "the same for a listener with TLS", set: advertise(true, true)},
	{name: "kafka.advertised.ssl", usual: "as the client came", about: "and for every other with TLS", set: advertise(true, false)},
	{name: "kafka.anonymous_user", about: "the user of [clients that give no credentials](#with-no-login)", set: func(d *draft, e entry) error {
		d.Kafka.AnonymousUser = e.value
		return nil
	}},
	{name: "kafka.vhost", usual: "`default_vhost`", about: "the vhost whose topics they see", set: func(d *draft, e entry) error {
		d.Kafka.Vhost = e.value
		return nil
	}},
}

func (d *draft) finishKafka(flags Flags) {
	d.advertiseKafka(flags)
	flag := d.flag("kafka-anonymous-user", flags.KafkaAnonymousUser)
	if flag.value != "" {
		d.Kafka.AnonymousUser = flag.value
	}
	if d.loopback[d.Kafka.AnonymousUser] {
		d.notice(cmp.Or(flag, d.entries["kafka.anonymous_user"].entry),
			"names a user who may connect from loopback only: name another, or change loopback_users")
	}
}
