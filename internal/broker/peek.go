package broker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/shard"
)

// A page ends early, and says where to go on, once it has taken so long or holds so much.
const (
	pageTime  = time.Second
	pageBytes = 16 * mib
)

// Glance says which of a queue's messages to show.
type Glance struct {
	// State is answer.Ready if it is empty.
	State string
	// Grep is text that must be in the body, the exchange, the routing key or the properties.
	Grep string
	// After is the Next of an earlier page. Offset may take its place in a stream.
	After  string
	Offset *uint64
	// ID, if set, asks for that message alone, in whichever state.
	ID string
	// Limit is the most messages, and Truncate the most bytes of each body.
	Limit, Truncate int
}

var states = [...]string{shard.Ready: answer.Ready, shard.Held: answer.Scheduled, shard.Taken: answer.Unacked}

func standingOf(state string) (shard.Standing, error) {
	i := slices.Index(states[:], cmp.Or(state, answer.Ready))
	if i < 0 {
		return 0, refusal.New(refusal.Precondition, "the state is '%.32s', but it must be ready, scheduled or unacked", state)
	}
	return shard.Standing(i), nil
}

// A messageID has the time of arrival because a position is used again by a new queue of the same
// name, or after a restart has lost transient messages.
type messageID struct {
	shard.Spot
	arrived int64
}

const idFormat = "%x-%x-%x"

func idOf(seen *shard.Seen) messageID { return messageID{seen.Spot, seen.Message.Time()} }

func (id messageID) String() string { return fmt.Sprintf(idFormat, id.arrived, id.Lane, id.Position) }

func parseID(text string) (id messageID, err error) {
	if _, err := fmt.Sscanf(text, idFormat, &id.arrived, &id.Lane, &id.Position); err != nil || id.String() != text {
		return id, refusal.New(refusal.Precondition, "'%.64s' is not the id of a message, as peek gives them", text)
	}
	return id, nil
}

// Peek shows some of a queue's messages, and changes nothing that any client could notice.
func (c *Client) Peek(name string, g Glance) (*answer.Page, error) {
	q, err := c.ReadQueue(name)
	if err != nil {
		return nil, err
	}
	return c.peek(q, g)
}

// PeekDelayed is Peek for the messages that an x-delayed-message exchange holds.
func (c *Client) PeekDelayed(exchange string, g Glance) (*answer.Page, error) {
	q, err := c.ReadDelayed(exchange)
	if err != nil {
		return nil, err
	}
	g.State = cmp.Or(g.State, answer.Scheduled)
	return c.peek(q, g)
}

func (c *Client) peek(q *catalog.Queue, g Glance) (*answer.Page, error) {
	if g.ID != "" {
		return c.peekAt(q, g)
	}
	standing, err := standingOf(g.State)
	if err != nil {
		return nil, err
	}
	var from *shard.Spot
	switch {
	case g.After != "":
		id, err := parseID(g.After)
		if err != nil {
			return nil, err
		}
		from = &id.Spot
	case g.Offset != nil && q.Settings().Stream == nil:
		return nil, refusal.New(refusal.Precondition, "%s is no stream, and so has no offsets", q)
	case g.Offset != nil:
		from = &shard.Spot{Position: *g.Offset}
	}
	browser, err := c.broker.browse(q, standing, from)
	if err != nil {
		return nil, explain(q, err)
	}
	wanted := newSearch(g.Grep)
	return c.fillPage(q, browser, standing, g, func(seen *shard.Seen) bool { return wanted.finds(seen.Message) })
}

func (c *Client) peekAt(q *catalog.Queue, g Glance) (*answer.Page, error) {
	id, err := parseID(g.ID)
	if err != nil {
		return nil, err
	}
	for _, standing := range []shard.Standing{id.Standing(), shard.Taken} {
		browser, err := c.broker.browse(q, standing, nil)
		if err != nil {
			return nil, explain(q, err)
		}
		browser.Only([]shard.Spot{id.Spot})
		page, err := c.fillPage(q, browser, standing, g, func(seen *shard.Seen) bool { return idOf(seen) == id })
		if err != nil || len(page.Messages) > 0 {
			return page, err
		}
	}
	return nil, refusal.New(refusal.NotFound, "message %s is no longer in %s", id, q)
}

func (c *Client) fillPage(q *catalog.Queue, browser *shard.Browser, standing shard.Standing, g Glance, wanted func(*shard.Seen) bool) (*answer.Page, error) {
	defer browser.Close()
	page := &answer.Page{Total: browser.Total, Messages: []answer.Message{}}
	spots := map[shard.Spot]int{} // the index of each message
	var block []shard.Seen
	var weight int
	for began, more := time.Now(), true; more && page.Next == ""; {
		var err error
		if block, more, err = browser.Next(block[:0]); err != nil {
			return nil, explain(q, err)
		}
		for i := 0; i < len(block) && page.Next == ""; i++ {
			switch seen := &block[i]; {
			case !wanted(seen):
				page.Scanned++
			case len(page.Messages) == g.Limit || weight >= pageBytes:
				page.Next = idOf(seen).String()
			default:
				m := c.describeMessage(seen, states[standing], browser.Stream, g.Truncate)
				spots[seen.Spot], weight = len(page.Messages), weight+len(m.Payload)+2*len(m.Properties)
				page.Messages, page.Scanned = append(page.Messages, m), page.Scanned+1
			}
		}
		if rest, unread := browser.Rest(); unread && page.Next == "" && time.Since(began) >= pageTime {
			page.Next = messageID{Spot: rest}.String()
		}
	}
	if standing == shard.Taken {
		c.findHolders(q, page, spots)
	}
	return page, nil
}

// findHolders leaves out the messages that have none, since those are on their way out of the queue.
func (c *Client) findHolders(q *catalog.Queue, page *answer.Page, spots map[shard.Spot]int) {
	for _, s := range c.broker.Sessions() {
		if s.Vhost != q.Vhost || len(spots) == 0 {
			continue
		}
		var held []*answer.Holder
		s.Unsettled(0, func(u Unsettled) {
			if queue, spot := u.Receipt.Spot(); queue == q.ID {
				if i, shown := spots[spot]; shown {
					m := &page.Messages[i]
					m.Holder = &answer.Holder{User: s.User, Channel: u.Channel, Consumer: u.Consumer, Since: u.Since.UnixMilli()}
					m.Returns, m.Redelivered, held = u.Receipt.Returns(), u.Redelivered, append(held, m.Holder)
				}
			}
		})
		if len(held) > 0 {
			connection := s.Describe()
			for _, holder := range held {
				holder.Connection, holder.Client = connection.Name, connection.ClientName()
			}
		}
	}
	page.Messages = slices.DeleteFunc(page.Messages, func(m answer.Message) bool { return m.Holder == nil })
}

// Oldest is when the oldest of a queue's ready messages arrived, or zero if it has none.
func (b *Broker) Oldest(q *catalog.Queue) int64 {
	if s := b.Serving(q); s != nil {
		return s.Oldest(q.ID)
	}
	return 0
}

func (b *Broker) browse(q *catalog.Queue, standing shard.Standing, from *shard.Spot) (*shard.Browser, error) {
	if s := b.Serving(q); s != nil {
		return s.Browse(q.ID, standing, from)
	}
	return nil, shard.ErrElsewhere
}
