package amqp091

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// listed is a connection as the broker lists it for operators. It reads only what is fixed by the handshake,
// atomic, or guarded by the output lock.
type listed struct{ c *connection }

func (l listed) Close(reason string) {
	l.c.conn.Interrupt(raise(amqpwire.ConnectionForced, "%s", reason))
}

func (l listed) Review() { l.c.session.Review() }

func (l listed) Traffic() counters.Counts {
	c := l.c
	c.out.Lock()
	defer c.out.Unlock()
	counts := c.past
	for _, ch := range c.channels {
		counts.Add(&ch.traffic)
	}
	counts[counters.BytesIn], counts[counters.BytesOut] = c.conn.BytesRead(), c.out.BytesWritten()
	return counts
}

func (l listed) Unsettled(heldFor time.Duration, visit func(connections.Unsettled)) {
	l.c.session.VisitUnsettled(heldFor, visit)
}

func (l listed) Describe() connections.Connection {
	c := l.c
	described := connections.Connection{
		Name: c.name, Protocol: "AMQP 0-9-1", Mechanism: c.mechanism, Peer: listener.PeerOf(c.socket),
		Opened: c.opened, ClientProperties: c.clientProperties,
		Heartbeat: c.heartbeat, FrameMax: c.frameMax, ChannelMax: c.channelMax, Blocked: c.session.IsBlocked(), Traffic: l.Traffic(),
	}
	c.out.Lock()
	channels := slices.Collect(maps.Values(c.channels))
	c.out.Unlock()
	for _, ch := range channels {
		described.Channels = append(described.Channels, ch.describe())
	}
	slices.SortFunc(described.Channels, func(a, b connections.Channel) int { return cmp.Compare(a.Number, b.Number) })
	return described
}

func (ch *channel) describe() connections.Channel {
	described := connections.Channel{Number: int(ch.id), Consumers: ch.deliveries.DescribeConsumers()}
	ch.out.Lock()
	defer ch.out.Unlock()
	described.Confirms, described.Unconfirmed = ch.publishes.Confirms(), ch.publishes.Unconfirmed()
	described.Prefetch, described.GlobalPrefetch, described.Unacked = ch.prefetch, ch.deliveries.Limit(), ch.deliveries.Unsettled()
	described.Transactional, described.Traffic = ch.tx != nil, ch.traffic
	if ch.tx != nil {
		described.Uncommitted, described.UncommittedAcks = ch.tx.Uncommitted()
	}
	return described
}
