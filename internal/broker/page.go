package broker

import (
	"encoding/json"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/shard"
)

// A page ends early, and says where to go on, once it has taken so long or holds so much.
const (
	pageTime  = time.Second
	pageBytes = 16 * mib
)

// A pageRequest is a [Glance] that has been checked.
type pageRequest struct {
	Standing shard.Standing
	From     *shard.Spot
	// Only, if set, asks for that message alone.
	Only            *messageID
	Grep            string
	Limit, Truncate int
}

// A draft is a page as the queue's leader can give it. Who published its messages and who holds them is
// known only to those clients' nodes.
type draft struct {
	answer.Page
	// These have an entry for each message.
	Spots      []shard.Spot
	Publishers []uint32
}

// GobEncode uses JSON, which keeps an offset of zero from becoming none.
func (d draft) GobEncode() ([]byte, error) { return json.Marshal(d) }

// GobDecode undoes GobEncode.
func (d *draft) GobDecode(encoded []byte) error { return json.Unmarshal(encoded, d) }

var pageQuestion = queueQuestion[pageRequest, draft]{"broker.page", draftPage}

func draftPage(s *shard.Shard, queue uint64, r pageRequest) (draft, error) {
	browser, err := s.Browse(queue, r.Standing, r.From)
	if err != nil {
		return draft{}, err
	}
	defer browser.Close()
	if r.Only != nil {
		browser.Only([]shard.Spot{r.Only.Spot})
	}
	page, grep := draft{Page: answer.Page{Total: browser.Total, Messages: []answer.Message{}}}, newSearch(r.Grep)
	var block []shard.Seen
	var weight int
	for began, more := time.Now(), true; more && page.Next == ""; {
		if block, more, err = browser.Next(block[:0]); err != nil {
			return draft{}, err
		}
		for i := 0; i < len(block) && page.Next == ""; i++ {
			switch seen := &block[i]; {
			case r.Only != nil && idOf(seen) != *r.Only, !grep.finds(seen.Message):
				page.Scanned++
			case len(page.Messages) == r.Limit || weight >= pageBytes:
				page.Next = idOf(seen).String()
			default:
				m := describeMessage(seen, states[r.Standing], browser.Stream, r.Truncate)
				page.Messages, page.Scanned, weight = append(page.Messages, m), page.Scanned+1, weight+len(m.Payload)+2*len(m.Properties)
				page.Spots, page.Publishers = append(page.Spots, seen.Spot), append(page.Publishers, seen.Message.Message().Publisher)
			}
		}
		if rest, unread := browser.Rest(); unread && page.Next == "" && time.Since(began) >= pageTime {
			page.Next = messageID{Spot: rest}.String()
		}
	}
	return page, nil
}
