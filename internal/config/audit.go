package config

import "cmp"

const eventExchangePlugin = "rabbitmq_event_exchange"

// Audit says who hears of what is done through a node.
type Audit struct {
	// Off keeps it out of the audit trail.
	Off bool
	// EventVhost, unless it is empty, is where the node publishes RabbitMQ's events.
	EventVhost string
}

var auditKeys = []key{
	{name: "audit.enabled", usual: "`true`", about: "record what is done through this node",
		set: into(convert(boolean, func(on bool) bool { return !on }), func(d *draft) *bool { return &d.Audit.Off })},
	{name: "event_exchange.vhost", usual: "`default_vhost`", about: "where `amq.rabbitmq.event` is, if `" + eventExchangePlugin + "` is enabled",
		set: func(d *draft, e entry) error {
			d.Audit.EventVhost = e.value
			return nil
		}},
}

func (d *draft) finishAudit() {
	if d.plugins[eventExchangePlugin] {
		d.Audit.EventVhost = cmp.Or(d.Audit.EventVhost, d.Seed.Vhost, "/")
	} else {
		d.Audit.EventVhost = ""
	}
}
