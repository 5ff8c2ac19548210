package inspect

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A hold is what a connection knows of a delivery that it has not settled.
type hold struct {
	apitypes.Holder
	Index       int // among the spots that were asked about
	Returns     int
	Redelivered bool
}

type holdsRequest struct {
	Vhost string
	Queue uint64
	Spots []shard.Location
}

var holdsCall = broker.NewNodeCall("inspect.holds", ownHolds)

// findHolders leaves out the messages that have none, since those are on their way out of the queue.
func findHolders(b *broker.Broker, q *catalog.Queue, page *draft) {
	responses, _ := holdsCall.AskAll(b, holdsRequest{q.Vhost, q.ID, page.Spots})
	for _, h := range slices.Concat(responses...) {
		// After a change of leader, a client may still have a delivery that has since been made again.
		if m := &page.Messages[h.Index]; m.Holder == nil || h.Since >= m.Holder.Since {
			m.Holder, m.Returns, m.Redelivered = &h.Holder, h.Returns, h.Redelivered
		}
	}
	page.Messages = slices.DeleteFunc(page.Messages, func(m apitypes.Message) bool { return m.Holder == nil })
}

func ownHolds(b *broker.Broker, r holdsRequest) (holds []hold) {
	indexes := make(map[shard.Location]int, len(r.Spots))
	for i, spot := range r.Spots {
		indexes[spot] = i
	}
	for _, s := range b.Connections().List() {
		if s.Vhost != r.Vhost {
			continue
		}
		first := len(holds)
		s.Unsettled(0, func(u connections.Unsettled) {
			if queue, spot := u.Receipt.Location(); queue == r.Queue {
				if i, wanted := indexes[spot]; wanted {
					holder := apitypes.Holder{User: s.User, Channel: u.Channel, Consumer: u.Consumer, Since: u.Since.UnixMilli()}
					holds = append(holds, hold{holder, i, u.Receipt.Returns(), u.Redelivered})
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
