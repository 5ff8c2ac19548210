package amqp091

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// sharedPrefetch is the limit that a channel's consumers share. They may be in different shards, so
// it is kept here; a consumer's own limit is kept by its shard.
type sharedPrefetch struct {
	limit, held int
	waiting     line
	relieved    bool // is in the connection's relieved
}

func (p *sharedPrefetch) full() bool { return p.limit > 0 && p.held >= p.limit }

func (ch *channel) qos(m *amqpwire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return raise(amqpwire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	ch.out.Lock()
	before := ch.shared.limit
	if m.Global {
		ch.shared.limit = int(m.PrefetchCount)
	} else {
		ch.shared.limit, ch.prefetch = 0, int(m.PrefetchCount) // as in RabbitMQ, it lifts the shared limit
	}
	ch.noteRelief()
	ch.out.Unlock()
	if ch.shared.limit != before {
		for _, c := range ch.listConsumers() {
			if c.handle != nil { // or else it takes direct replies
				c.handle.CreditChanged()
			}
		}
	}
	return nil
}

var _ shard.CreditLimited = (*consumer)(nil)

// Credit keeps a queue's leader on another node from sending more than the shared limit allows.
func (c *consumer) Credit() int {
	c.channel.out.Lock()
	defer c.channel.out.Unlock()
	p := &c.channel.shared
	if c.autoAck || p.limit == 0 {
		return -1
	}
	if p.full() && c.line == nil {
		p.waiting.join(c)
	}
	return max(p.limit-p.held, 0)
}

// relieve gives back the room that a settled delivery took. It needs the output's lock.
func (ch *channel) relieve(u *unsettled) {
	if u.pushed {
		ch.shared.held--
		ch.noteRelief()
	}
}

// noteRelief has waiting consumers resumed after the next submit, when what was requeued is back
// in its place. It needs the output's lock.
func (ch *channel) noteRelief() {
	if !ch.shared.waiting.empty() && !ch.shared.relieved {
		ch.shared.relieved = true
		ch.relieved = append(ch.relieved, ch)
	}
}

// resumeLimited serves waiting consumers in turn, while there is room.
func (ch *channel) resumeLimited() {
	p := &ch.shared
	ch.out.Lock()
	defer ch.out.Unlock()
	p.relieved = false
	p.waiting.resume(&ch.out, math.MaxInt, func() bool { return !p.full() })
}
