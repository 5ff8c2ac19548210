package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// describePublication says what became of a routed message, from the queues that it reached and the itemized tokens
// that came back. It returns an error if any queue refused it, as its publisher would get a nack over AMQP.
func describePublication(m *message.Message, reached map[*catalog.Queue]*routed, tokens []uint64) (apitypes.Publication, error) {
	duplicate := map[uint64]bool{} // by queue; false if it was full
	for _, token := range tokens {
		id, isDuplicate := shard.ReadItem(token)
		if id == 0 {
			return apitypes.Publication{}, refusal.New(refusal.Precondition,
				"a queue did not take the message, being full or on a node that was lost; any other that it goes to has it")
		}
		duplicate[id] = isDuplicate
	}
	p := apitypes.Publication{Routed: true}
	var full []string
	for _, q := range slices.SortedFunc(maps.Keys(reached), func(a, b *catalog.Queue) int { return strings.Compare(a.Name, b.Name) }) {
		switch isDuplicate, turnedAway := duplicate[q.ID]; {
		case isDuplicate:
			p.Duplicate = append(p.Duplicate, q.Name)
		case turnedAway:
			full = append(full, q.Name)
		case q.Delays:
			p.Delayed, p.DelayedUntil = append(p.Delayed, q.Name), m.Time+min(catalog.Delay(message.Headers(m.Properties)), maxDelay)
		default:
			p.Queued = append(p.Queued, q.Name)
			if s := q.Settings(); s.Stream == nil && (s.MaxLength == 0 || s.MaxBytes != backlog.Unlimited && s.MaxBytes < int64(len(m.Body))) {
				p.TooSmall = append(p.TooSmall, q.Name)
			}
		}
	}
	if m.Extras != nil && p.Queued != nil {
		p.Due = m.Extras.Due
	}
	p.Note = p.Describe()
	switch {
	case full != nil:
		return apitypes.Publication{}, refusedByFull(full, &p)
	case p.Duplicate == nil && p.Delayed == nil && p.TooSmall == nil && p.Due == 0:
		return apitypes.Publication{Routed: true}, nil
	}
	return p, nil
}

func refusedByFull(full []string, rest *apitypes.Publication) error {
	words := "a full queue refused the message: there is no room in " + apitypes.Listed(apitypes.Queue, full)
	if rest.Note != "" {
		words += ". " + rest.Note
	}
	if rest.Queued != nil || rest.Delayed != nil {
		words += " Sending it again may leave it there twice."
	}
	return refusal.New(refusal.Precondition, "%s", words)
}
