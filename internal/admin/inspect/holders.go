package inspect

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A heldDelivery is what a connection knows of a delivery that it has not settled.
type heldDelivery struct {
	apitypes.Holder
	Index       int // among the locations that were asked about
	Returns     int
	Redelivered bool
}

type holdersRequest struct {
	Vhost     string
	Queue     uint64
	Locations []shard.Location
}

var holdersCall = broker.NewNodeCall("inspect.holds", ownHeldDeliveries)

// findHolders says who holds each unacked message of a page. It leaves out those that nobody does, since they are on
// their way out of the queue.
func findHolders(b *broker.Broker, q *catalog.Queue, page *leaderPage) {
	responses, _ := holdersCall.AskAll(b, holdersRequest{q.Vhost, q.ID, page.Locations})
	for _, h := range slices.Concat(responses...) {
		// After a change of leader, a client may still have a delivery that has since been made again.
		if m := &page.Messages[h.Index]; m.Holder == nil || h.Since >= m.Holder.Since {
			m.Holder, m.Returns, m.Redelivered = &h.Holder, h.Returns, h.Redelivered
		}
	}
	page.Messages = slices.DeleteFunc(page.Messages, func(m apitypes.Message) bool { return m.Holder == nil })
}

func ownHeldDeliveries(b *broker.Broker, r holdersRequest) (holds []heldDelivery) {
	indexes := make(map[shard.Location]int, len(r.Locations))
	for i, location := range r.Locations {
		indexes[location] = i
	}
	for _, s := range b.Connections().List() {
		if s.Vhost != r.Vhost {
			continue
		}
		first := len(holds)
		s.Unsettled(0, func(u connections.Unsettled) {
			if queue, location := u.Receipt.Location(); queue == r.Queue {
				if i, wanted := indexes[location]; wanted {
					holder := apitypes.Holder{User: s.User, Channel: u.Channel, Consumer: u.Consumer, Since: u.Since.UnixMilli()}
					holds = append(holds, heldDelivery{holder, i, u.Receipt.Returns(), u.Redelivered})
				}
			}
		})
		if len(holds) > first {
			connection := s.Describe()
			for i := first; i < len(holds); i++ {
				holds[i].Connection, holds[i].Client = connection.Name, connection.ClientName()
			}
		}
	}
	return holds
}
