package doctor

import (
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// busyFactor multiplies Scope.Patience for a consumer that is settling other messages, since the one that it holds may
// only be waiting its turn among those that were prefetched.
const busyFactor = 10

func (e *exam) stuckConsumers() {
	queues := map[uint64]*queue{}
	for _, q := range e.queues {
		queues[q.ID] = q
	}
	for _, s := range e.connections {
		for _, h := range s.Held {
			q := queues[h.Queue]
			if q == nil || h.Busy && h.Age < busyFactor*e.Patience || !e.coversConsumer(&s, h.Channel, q.Name) {
				continue
			}
			e.reportRelated(apitypes.Warning, q.Vhost, apitypes.Queue, q.Name, func() (string, string) {
				e.offerPeek(q, apitypes.Unacked, "See the unacked messages")
				fix := "See what it holds with 'usagi peek --state unacked'. If it hangs, restart it or close its connection, and the " +
					"messages go to other consumers; a consumer-timeout policy does that by itself."
				if q.Settings().Stream != nil {
					fix = "If it hangs, restart it. A stream's consumer must ack too, or it is sent no more than its prefetch count."
				}
				return fmt.Sprintf("%s has held %s of queue '%s' for up to %s without an ack.",
					consumerNamed(&s, h.Channel, h.Tag), messages(h.Count), q.Name, h.Age.Round(min(time.Second, e.Patience))), fix
			})
		}
	}
}

func (e *exam) unboundedConsumers() {
	for _, s := range e.connections {
		for _, ch := range s.Channels {
			for _, c := range ch.Consumers {
				if c.AutoAck || c.Prefetch > 0 || ch.GlobalPrefetch > 0 || !e.coversConsumer(&s, ch.Number, c.Queue) {
					continue
				}
				e.reportRelated(apitypes.Warning, s.Vhost, apitypes.Queue, c.Queue, func() (string, string) {
					return fmt.Sprintf("%s takes from queue '%s' with no prefetch limit, so it is sent the whole backlog, and other consumers get none of it.",
							consumerNamed(&s, ch.Number, c.Tag), c.Queue),
						"Have it call basic.qos before it consumes. A prefetch count of 10 to 300 suits most work."
				})
			}
		}
	}
}
