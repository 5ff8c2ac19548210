package amqp091

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// listed implements [session.Listed]. It reads only what is fixed by the handshake,
// atomic, or guarded by the output lock.
type listed struct{ c *connection }

func (l listed) Disconnect(reason string) {
	l.c.conn.Interrupt(raise(amqpwire.ConnectionForced, "%s", reason))
}

func (l listed) MessageCountsLocked() counters.Counts {
	counts := l.c.past
	for _, ch := range l.c.channels {
		counts.Add(&ch.traffic)
	}
	return counts
}

func (l listed) Describe(described *connections.Connection) {
	c := l.c
	described.Protocol, described.Mechanism, described.ClientProperties = config.AMQP.Connections, c.mechanism, c.clientProperties
	described.Name, described.Opened = c.name, c.opened
	described.Heartbeat, described.FrameMax, described.ChannelMax = c.heartbeat, c.frameMax, c.channelMax
	c.out.Lock()
	channels := slices.Collect(maps.Values(c.channels))
	c.out.Unlock()
	for _, ch := range channels {
		described.Channels = append(described.Channels, ch.describe())
	}
	slices.SortFunc(described.Channels, func(a, b connections.Channel) int { return cmp.Compare(a.Number, b.Number) })
}

func (ch *channel) describe() connections.Channel {
	described := ch.deliveries.Describe()
	ch.out.Lock()
	defer ch.out.Unlock()
	described.Confirms, described.Unconfirmed = ch.publishes.Confirms(), ch.publishes.Unconfirmed()
	described.Prefetch, described.Transactional = ch.prefetch, ch.tx != nil
	if ch.tx != nil {
		described.Uncommitted, described.UncommittedAcks = ch.tx.Uncommitted()
	}
	return described
}
