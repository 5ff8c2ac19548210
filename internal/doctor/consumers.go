package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/shard"
)

// forgotten is how many times the patience a busy consumer may keep one message. Until then the
// message may only be waiting its turn among those that were prefetched.
const forgotten = 10

type holder struct {
	queue   uint64
	channel int
	tag     string
}

type holding struct {
	consumer *shard.Consumer
	count    int64
	since    time.Time
}

func (e *exam) stuckConsumers() {
	queues := map[uint64]*queue{}
	for _, q := range e.queues {
		queues[q.ID] = q
	}
	for _, s := range e.sessions {
		held := e.heldTooLong(s)
		for _, who := range slices.SortedFunc(maps.Keys(held), func(a, b holder) int {
			return cmp.Or(a.channel-b.channel, cmp.Compare(a.tag, b.tag), cmp.Compare(a.queue, b.queue))
		}) {
			h, q := held[who], queues[who.queue]
			age := e.now.Sub(h.since)
			if q == nil || e.within(e.Patience, h.consumer.Settled()) && age < forgotten*e.Patience {
				continue
			}
			e.reportQueue(answer.Warning, q, func() (string, string) {
				fix := "See what it holds with 'usagi peek --state unacked'. If it hangs, restart it or close its connection, and the " +
					"messages go to other consumers; a consumer-timeout policy does that by itself."
				if q.Settings().Stream != nil {
					fix = "If it hangs, restart it. A stream's consumer must ack too, or it is sent no more than its prefetch count."
				}
				return fmt.Sprintf("%s has held %s of queue '%s' for up to %s without an ack.",
					consumerNamed(s, who.channel, who.tag), messages(h.count), q.Name, age.Round(min(time.Second, e.Patience))), fix
			})
		}
	}
}

func (e *exam) heldTooLong(s *broker.Session) map[holder]*holding {
	held := map[holder]*holding{}
	var last holder
	var h *holding
	s.Unsettled(e.Patience, func(u broker.Unsettled) {
		queue, _ := u.Receipt.Spot()
		if who := (holder{queue, u.Channel, u.Consumer}); h == nil || who != last {
			if last, h = who, held[who]; h == nil {
				h = &holding{consumer: u.Receipt.Consumer(), since: u.Since}
				held[who] = h
			}
		}
		h.count++
	})
	return held
}

func (e *exam) unboundedConsumers() {
	for _, s := range e.sessions {
		for _, ch := range s.Describe().Channels {
			for _, c := range ch.Consumers {
				if c.AutoAck || c.Prefetch > 0 || ch.GlobalPrefetch > 0 {
					continue
				}
				e.report(answer.Warning, s.Vhost, answer.Queue, c.Queue, func() (string, string) {
					return fmt.Sprintf("%s takes from queue '%s' with no prefetch limit, so it is sent the whole backlog, and other consumers get none of it.",
							consumerNamed(s, ch.Number, c.Tag), c.Queue),
						"Have it call basic.qos before it consumes. A prefetch count of 10 to 300 suits most work."
				})
			}
		}
	}
}
