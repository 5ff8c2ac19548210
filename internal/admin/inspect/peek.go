package inspect

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// PeekQuery says which of a queue's messages to show.
type PeekQuery struct {
	// State is apitypes.Ready if it is empty.
	State string
	// Grep is text that must be in the body, the exchange, the routing key or the properties.
	Grep string
	// After is the Next of an earlier page. Offset may take its place in a stream.
	After  string
	Offset *uint64
	// Until is the Previous of a page, and asks for the one before it.
	Until string
	// ID, if set, asks for that message alone, in whichever state, and whether or not it has the text.
	ID string
	// Limit is the most messages, and Truncate the most bytes of each body.
	Limit, Truncate int
}

var states = [...]string{shard.Ready: apitypes.Ready, shard.Held: apitypes.Scheduled, shard.Taken: apitypes.Unacked, shard.Parked: apitypes.Parked}

// ParseState reads the name of a state. An empty one means ready.
func ParseState(state string) (shard.MessageState, error) {
	i := slices.Index(states[:], cmp.Or(state, apitypes.Ready))
	if i < 0 {
		return 0, refusal.New(refusal.Precondition, "the state is '%.32s', but it must be ready, scheduled, unacked or parked", state)
	}
	return shard.MessageState(i), nil
}

// ParseID reads the id of a message, as a peek shows it.
func ParseID(text string) (message.LocalID, error) {
	id, valid := message.ParseID(text)
	if !valid {
		return id, refusal.New(refusal.Precondition, "'%.64s' is not the id of a message, as peek gives them", text)
	}
	return id, nil
}

// formatLocation returns the text for a page's Next or Previous.
func formatLocation(location shard.Location) string {
	return message.LocalID{Lane: location.Lane, Position: location.Position}.String()
}

func parseLocation(text string) (*shard.Location, error) {
	id, valid := message.ParseID(text)
	if !valid {
		return nil, refusal.New(refusal.Precondition, "'%.64s' is not a place in a queue, as a page of messages gives them", text)
	}
	return &shard.Location{Lane: id.Lane, Position: id.Position}, nil
}

// Peek shows some of a queue's messages, and changes nothing that any client could notice.
func Peek(c *broker.Client, name string, g PeekQuery) (*apitypes.Page, error) {
	q, err := c.ReadQueue(name)
	if err != nil {
		return nil, err
	}
	return peek(c, q, g)
}

// PeekDelayed is Peek for the messages that an x-delayed-message exchange holds.
func PeekDelayed(c *broker.Client, exchange string, g PeekQuery) (*apitypes.Page, error) {
	q, err := c.ReadDelayed(exchange)
	if err != nil {
		return nil, err
	}
	g.State = cmp.Or(g.State, apitypes.Scheduled)
	return peek(c, q, g)
}

func peek(c *broker.Client, q *catalog.Queue, g PeekQuery) (*apitypes.Page, error) {
	if _, err := NewSearch(g.Grep); err != nil {
		return nil, err
	}
	if g.ID != "" {
		return peekAt(c, q, g)
	}
	state, err := ParseState(g.State)
	if err != nil {
		return nil, err
	}
	r := pageRequest{State: state, Grep: g.Grep, Limit: g.Limit, Truncate: g.Truncate}
	switch {
	case g.Until != "" && (g.After != "" || g.Offset != nil):
		return nil, refusal.New(refusal.Precondition, "a page may be asked for by where it begins or by where it ends, but not by both")
	case g.Until != "":
		r.Until, err = parseLocation(g.Until)
	case g.After != "":
		r.From, err = parseLocation(g.After)
	case g.Offset != nil && q.Settings().Stream == nil:
		return nil, refusal.New(refusal.Precondition, "%s is no stream, and so has no offsets", q)
	case g.Offset != nil:
		r.From = &shard.Location{Position: *g.Offset}
	}
	if err != nil {
		return nil, err
	}
	return readPage(c.Broker(), q, r)
}

func peekAt(c *broker.Client, q *catalog.Queue, g PeekQuery) (*apitypes.Page, error) {
	id, err := ParseID(g.ID)
	if err != nil {
		return nil, err
	}
	wanted := wantedID{shard.Location{Lane: id.Lane, Position: id.Position}, id.Arrived}
	for _, state := range []shard.MessageState{shard.Taken, wanted.State()} {
		page, err := readPage(c.Broker(), q, pageRequest{State: state, Only: &wanted, Grep: g.Grep, Limit: g.Limit, Truncate: g.Truncate})
		if err != nil || len(page.Messages) > 0 {
			return page, err
		}
		if page.Next != "" {
			return nil, refusal.New(refusal.Unavailable, "message %s was not found in %v, in which not all of %s could be read: it may still be there",
				id, findTime, q)
		}
	}
	if q.Settings().Stream != nil && id.Lane != 0 {
		return nil, refusal.New(refusal.NotFound, "message %s is no longer scheduled in %s: one that falls due there is known by its offset", id, q)
	}
	return nil, refusal.New(refusal.NotFound, "message %s is no longer in %s", id, q)
}

func readPage(b *broker.Broker, q *catalog.Queue, r pageRequest) (*apitypes.Page, error) {
	page, err := pageCall.Ask(b, q, r)
	if err != nil {
		return nil, broker.QueueError(q, err)
	}
	publishers := identifyPublishers(b, page.Publishers)
	for i, number := range page.Publishers {
		page.Messages[i].Publisher = publishers.find(q.Vhost, number)
	}
	if r.State == shard.Taken && len(page.Messages) > 0 {
		findHolders(b, q, &page)
	}
	return &page.Page, nil
}

var oldestCall = broker.NewQueueCall("inspect.oldest", func(s *shard.Shard, queue uint64, _ bool) (int64, error) {
	return s.Head(queue).Arrived, nil
})

// Oldest is when the oldest of a queue's ready messages arrived, or zero if it has none or cannot be reached.
func Oldest(b *broker.Broker, q *catalog.Queue) int64 { return oldestCall.AskOnce(b, q, true) }
