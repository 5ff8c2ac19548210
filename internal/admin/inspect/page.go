package inspect

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A page ends early, and says where to go on, once it has taken so long or holds so much.
const (
	pageTime  = time.Second
	pageBytes = 16 << 20
)

// findTime bounds the search for one message that has left its first place.
const findTime = 5 * time.Second

// A pageRequest is a [PeekQuery] that has been checked.
type pageRequest struct {
	State       shard.MessageState
	From, Until *shard.Location
	// Only, if set, asks for that message alone: among the taken ones if State is Taken, and else among all others.
	Only            *wantedID
	Grep            string
	Limit, Truncate int
}

// A wantedID is a message.LocalID as nodes send it to each other.
type wantedID struct {
	shard.Location
	Arrived int64
}

// A leaderPage is a page as far as the queue's leader knows it. Who published its messages and who holds them is known
// only to those clients' nodes.
type leaderPage struct {
	apitypes.Page
	// These have an entry for each message.
	Locations  []shard.Location
	Publishers []uint32
}

// GobEncode uses JSON, which keeps an offset of zero from becoming none.
func (d leaderPage) GobEncode() ([]byte, error) { return json.Marshal(d) }

// GobDecode undoes GobEncode.
func (d *leaderPage) GobDecode(encoded []byte) error { return json.Unmarshal(encoded, d) }

var pageCall = broker.NewQueueCall("inspect.page", readLeaderPage)

func readLeaderPage(s *shard.Shard, queue uint64, r pageRequest) (_ leaderPage, err error) {
	if r.Until != nil {
		r.From, err = startOfPageUntil(s, queue, &r)
		if err != nil {
			return leaderPage{}, err
		}
	}
	browser, err := s.Browse(queue, r.State, r.From)
	if err != nil {
		return leaderPage{}, err
	}
	defer browser.Close()
	page := leaderPage{Page: apitypes.Page{Total: browser.Total, Messages: []apitypes.Message{}}}
	switch {
	case browser.Stream && r.State == shard.Taken:
		if page.Total > 0 {
			page.Note = "A stream keeps a message whether or not it is acked, so these are among its ready ones. It counts each consumer's delivery, and cannot list them."
		}
	case r.Only != nil:
		err = page.find(s, queue, browser.Stream, &r)
	case r.From == nil:
		err = page.fill(browser, &r)
	default:
		err = page.fillLater(s, queue, browser, &r)
	}
	return page, err
}

// fillLater is fill for a page that need not be the first.
func (d *leaderPage) fillLater(s *shard.Shard, queue uint64, browser *shard.Browser, r *pageRequest) error {
	if r.Until != nil {
		browser.EndAt(*r.Until)
	}
	if err := d.fill(browser, r); err != nil {
		return err
	}
	if r.Until != nil && d.Next == "" {
		d.Next = formatLocation(*r.Until)
	}
	preceded, err := anyBefore(s, queue, r.State, *r.From)
	if preceded {
		d.Previous = formatLocation(*r.From)
	}
	return err
}

func (d *leaderPage) add(seen *shard.BrowsedMessage, inStream bool, r *pageRequest, grep Search) *apitypes.Message {
	state := seen.State()
	if r.State == shard.Taken {
		state = shard.Taken
	}
	m := describeMessage(seen, states[state], inStream, r.Truncate)
	if r.Grep != "" {
		m.Matches = grep.matches(seen.Message)
	}
	d.Messages = append(d.Messages, m)
	d.Locations, d.Publishers = append(d.Locations, seen.Location), append(d.Publishers, seen.Message.Message().Publisher)
	d.Scanned++
	return &d.Messages[len(d.Messages)-1]
}

func (d *leaderPage) fill(browser *shard.Browser, r *pageRequest) (err error) {
	grep := newSearch(r.Grep)
	var block []shard.BrowsedMessage
	var weight int
	for began, more := time.Now(), true; more && d.Next == ""; {
		block, more, err = browser.Next(block[:0])
		if err != nil {
			return err
		}
		for i := 0; i < len(block) && d.Next == ""; i++ {
			switch seen := &block[i]; {
			case !grep.Finds(seen.Message):
				d.Scanned++
			case len(d.Messages) == r.Limit || weight >= pageBytes:
				d.Next = formatLocation(seen.Location)
			default:
				m := d.add(seen, browser.Stream, r, grep)
				weight += len(m.Payload) + 2*len(m.Properties)
			}
		}
		if rest, unread := browser.Rest(); unread && d.Next == "" && time.Since(began) >= pageTime {
			d.Next = formatLocation(rest)
		}
	}
	return nil
}

// A blockReader is a shard's Browser or Scan.
type blockReader interface {
	Next(seen []shard.BrowsedMessage) (_ []shard.BrowsedMessage, more bool, err error)
	Close()
}

// find adds the message that a request asks for alone. If time runs out first, it sets Next.
func (d *leaderPage) find(s *shard.Shard, queue uint64, inStream bool, r *pageRequest) (err error) {
	var reader blockReader
	id := message.LocalID{Arrived: r.Only.Arrived, Lane: r.Only.Lane, Position: r.Only.Position}
	atOffset := inStream && id.Lane == 0
	switch {
	case r.State == shard.Taken:
		reader, err = s.Browse(queue, shard.Taken, nil)
	case atOffset:
		reader, err = s.Browse(queue, shard.Ready, &r.Only.Location)
	default:
		reader, err = s.ScanIDs(queue, []message.LocalID{id})
	}
	if err != nil {
		return err
	}
	defer reader.Close()
	var block []shard.BrowsedMessage
	for began := time.Now(); time.Since(began) < findTime; {
		var more bool
		block, more, err = reader.Next(block[:0])
		if i := slices.IndexFunc(block, func(seen shard.BrowsedMessage) bool { return seen.ID() == id }); i >= 0 {
			d.add(&block[i], inStream, r, newSearch(r.Grep))
			return nil
		}
		if !more || err != nil || atOffset && len(block) > 0 {
			return err
		}
	}
	d.Next = id.String()
	return nil
}
