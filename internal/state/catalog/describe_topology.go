package catalog

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/state/audit"
)

// This file describes the changes of queues, exchanges and bindings.

func (d description) addTopology(ch change) {
	switch ch := ch.(type) {
	case *addQueue:
		if q := ch.queue; d.wants(q.Durable) && !q.isRemnant() {
			d.add(q.Durable, d.entry(audit.Definitions, "queue.created", q.Vhost, q.Name,
				"type", q.Type(), "durable", q.Durable, "auto_delete", q.AutoDelete, "exclusive", q.IsExclusive(), "arguments", q.Arguments))
		}
	case *deleteQueue:
		if q := d.vhost(ch.vhost).queues[ch.name]; q != nil && !q.isRemnant() {
			d.deleteQueue(q, true)
		}
	case *setConfigs:
		if ch.topic != "" {
			d.add(true, d.entry(audit.Definitions, "topic.altered", ch.vhost, ch.topic, "configs", ch.changes))
		}
	case *addExchange:
		if recorded := ch.Durable && !strings.HasPrefix(ch.Name, ReservedPrefix); d.wants(recorded) {
			d.add(recorded, d.entry(audit.Definitions, "exchange.created", ch.vhost, ch.Name,
				"type", ch.Type, "durable", ch.Durable, "auto_delete", ch.AutoDelete, "internal", ch.Internal, "arguments", ch.Arguments))
		}
	case *deleteExchange:
		if x := d.vhost(ch.vhost).exchanges[ch.name]; x != nil {
			d.deleteExchange(x, true)
		}
	case *addBinding:
		if d.vhost(ch.vhost).findBinding(ch.Binding) == nil {
			d.changeBinding("binding.created", ch.vhost, ch.Binding, d.bindsDurably(ch.vhost, ch.Binding))
		}
	case *deleteBinding:
		if b := d.vhost(ch.vhost).findBinding(ch.Binding); b != nil {
			d.deleteBinding(ch.vhost, b, b.durable())
		}
	}
}

// bindsDurably takes an end that does not exist yet, and so comes with the same import, for durable.
func (d description) bindsDurably(vhost string, b Binding) bool {
	v := d.vhost(vhost)
	durable := func(x *exchange) bool { return x == nil || x.Durable }
	if b.ToExchange {
		return durable(v.exchanges[b.Source]) && durable(v.exchanges[b.Destination])
	}
	q := v.queues[b.Destination]
	return durable(v.exchanges[b.Source]) && (q == nil || q.Durable)
}

func (d description) changeBinding(action, vhost string, b Binding, recorded bool) {
	if !d.wants(recorded) {
		return
	}
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	d.add(recorded, d.entry(audit.Definitions, action, vhost, b.Destination,
		"destination_kind", kind, "source_name", b.Source, "routing_key", b.Key, "arguments", b.Arguments))
}

// announceLost tells of bindings that go with one of their ends. The trail has only that end's deletion.
func (d description) announceLost(vhost string, bindings iter.Seq[*binding]) {
	if d.lost == nil {
		return
	}
	for b := range bindings {
		if !d.lost[b] {
			d.deleteBinding(vhost, b, false)
		}
	}
}

func (d description) deleteBinding(vhost string, b *binding, recorded bool) {
	if d.lost != nil {
		d.lost[b] = true
	}
	d.changeBinding("binding.deleted", vhost, b.spec(), recorded)
}

// deleteQueue records nothing of a queue that goes with its vhost, and so is not alone.
func (d description) deleteQueue(q *Queue, alone bool) {
	messages := d.messagesIn(q)
	kind := d.kindOfDeletion(messages)
	recorded := alone && (q.Durable || kind == audit.Messages && !q.IsExclusive())
	d.announceLost(q.Vhost, slices.Values(q.incoming))
	if d.wants(recorded) {
		e := d.entry(kind, "queue.deleted", q.Vhost, q.Name, "type", q.Type())
		e.Messages = messages
		d.add(recorded, e)
	}
}

func (d description) deleteExchange(x *exchange, alone bool) {
	d.announceLost(x.vhost, maps.Values(x.outgoing))
	d.announceLost(x.vhost, slices.Values(x.incoming))
	e := d.entry(audit.Definitions, "exchange.deleted", x.vhost, x.Name)
	if x.hidden != nil {
		e.Messages = d.messagesIn(x.hidden)
		e.Kind = d.kindOfDeletion(e.Messages)
	}
	d.add(alone && (x.Durable || e.Kind == audit.Messages), e)
}

// kindOfDeletion keeps the queues that expire, or are deleted empty, from pushing out the entries about lost messages.
func (d description) kindOfDeletion(messages *int) audit.Kind {
	if d.plan.by != nil && messages != nil && *messages > 0 {
		return audit.Messages
	}
	return audit.Definitions
}

func (d description) deleteVhost(v *vhost) {
	if d.catalog.options.Announce != nil {
		for _, q := range v.queues {
			d.deleteQueue(q, false)
		}
		for _, x := range v.exchanges {
			d.deleteExchange(x, false)
		}
	}
	e := d.entry(audit.Administration, "vhost.deleted", v.name, v.name, "queues", len(v.queues))
	e.Messages = d.messagesIn(d.plan.dropped...)
	d.add(true, e)
}
