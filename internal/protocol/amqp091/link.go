package amqp091

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A link is a connection as operators see it. It reads only what is fixed by the handshake, atomic,
// or guarded by the output's lock.
type link struct{ c *connection }

func (l link) Close(reason string) { l.c.interrupt(raise(amqpwire.ConnectionForced, "%s", reason)) }

func (l link) Review() {
	l.c.doubted.Store(true)
	l.c.nudge()
}

func (l link) Traffic() counters.Counts {
	c := l.c
	c.out.Lock()
	defer c.out.Unlock()
	counts := c.past
	for _, ch := range c.channels {
		counts.Add(&ch.traffic)
	}
	counts[counters.BytesIn], counts[counters.BytesOut] = c.in.total.Load(), c.out.total
	return counts
}

func (l link) Unsettled(heldFor time.Duration, visit func(broker.Unsettled)) {
	c := l.c
	c.out.Lock()
	defer c.out.Unlock()
	for _, ch := range c.channels {
		ch.unsettled.sentBy(time.Since(c.opened)-heldFor, func(u *unsettled) {
			described := broker.Unsettled{Receipt: u.receipt, Channel: int(ch.id), Since: c.opened.Add(u.sent), Redelivered: u.redelivered}
			if holder, pushed := u.receipt.Consumer().Sink().(*consumer); pushed {
				described.Consumer = holder.tag
			}
			visit(described)
		})
	}
}

func (l link) Describe() broker.Connection {
	c := l.c
	described := broker.Connection{
		Name: c.name, Protocol: "AMQP 0-9-1", Mechanism: c.mechanism, Peer: listener.PeerOf(c.socket),
		Opened: c.opened, ClientProperties: c.clientProperties,
		Heartbeat: c.heartbeat, FrameMax: c.frameMax, ChannelMax: c.channelMax, Blocked: c.blocked.Load(), Traffic: l.Traffic(),
	}
	c.out.Lock()
	channels := slices.Collect(maps.Values(c.channels))
	c.out.Unlock()
	for _, ch := range channels {
		described.Channels = append(described.Channels, ch.describe())
	}
	slices.SortFunc(described.Channels, func(a, b broker.Channel) int { return cmp.Compare(a.Number, b.Number) })
	return described
}

func (ch *channel) describe() broker.Channel {
	var consumers []broker.Consumer
	for _, c := range ch.listConsumers() {
		if h := c.handle; h != nil { // direct replies come from no queue
			active, loan := h.Active()
			consumers = append(consumers, broker.Consumer{
				Tag: c.tag, Queue: c.queue, AutoAck: h.AutoAck, Exclusive: h.Exclusive, Prefetch: h.Prefetch, Timeout: h.Timeout,
				Arguments: c.arguments, Active: active, RemoteToken: loan,
			})
		}
	}
	slices.SortFunc(consumers, func(a, b broker.Consumer) int { return cmp.Compare(a.Tag, b.Tag) })
	ch.out.Lock()
	defer ch.out.Unlock()
	return broker.Channel{
		Number: int(ch.id), Confirms: ch.confirmMode, Transactional: ch.tx != nil, Prefetch: ch.prefetch, GlobalPrefetch: ch.shared.limit,
		Unacked: ch.unsettled.count(), Unconfirmed: int(ch.numbered - ch.confirmed),
		Uncommitted: ch.uncommitted, UncommittedAcks: len(ch.unsettled.staged), Traffic: ch.traffic, Consumers: consumers,
	}
}
