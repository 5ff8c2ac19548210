package drops

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// Discard is a message that is being discarded.
type Discard struct {
	*message.Message
	// DeathReason is why it had to leave its queue, if it was in one.
	DeathReason message.DeathReason
	// ByHeaders says that its route was decided by headers, so that messages with other headers are not like it.
	ByHeaders bool
}

// Sample is the latest of some discarded messages that are alike: they have the same exchange, key and publisher,
// and the same headers if those decided their route.
type Sample struct {
	Time          int64
	Exchange, Key []byte
	Publisher     uint32
	// Count is how many there have been, since the first that found no sample like it.
	Count int64
	// DeathReason and ByHeaders are those of its [Discard].
	DeathReason message.DeathReason
	ByHeaders   bool
	// Properties are as on the wire. If they are Cut, only the headers that there was room for are left.
	Properties []byte
	Cut        bool
	// Died and SoleKey are as in [message.Extras], and Blind says that it had a BCC header, which is not kept.
	Died, SoleKey, Blind bool

	order int64 // higher for a later one of its tally
	// superseded says that a later sample has the same key, so this one is the first to make room.
	superseded bool
}

// Headers returns the headers that count when the message is routed again.
func (s *Sample) Headers() fieldtable.Table {
	headers := message.Headers(s.Properties)
	if s.SoleKey {
		headers = headers.Without("CC")
	}
	if s.DeathReason != 0 && !s.Died {
		headers = headers.Without("x-death")
	}
	return headers
}

// IsReply reports whether the message was for one client alone. Only the broker gives out names that begin with "amq.".
func (s *Sample) IsReply() bool { return isReply(s.Exchange, s.Key) }

func isReply(exchange, key []byte) bool {
	return len(exchange) == 0 && bytes.HasPrefix(key, []byte("amq."))
}

func (s *Sample) hasKey(exchange, key []byte) bool {
	return bytes.Equal(s.Key, key) && bytes.Equal(s.Exchange, exchange)
}

func (s *Sample) hasHeadersOf(properties []byte) bool {
	return bytes.Equal(message.Headers(s.Properties), message.Headers(properties))
}

// sampleFor returns the sample that is like a message, or else an empty one, among at most so many. A key that has
// several makes room before one that has only one, so a busy key hides no other. Replies count as one key.
func (t *Tally) sampleFor(d Discard, most int) *Sample {
	if len(t.Recent) > most {
		slices.SortFunc(t.Recent, latestOfEachKeyFirst)
		t.Recent = slices.Clone(t.Recent[:most])
	}
	var like *Sample
	reply := isReply(d.Exchange, d.Key)
	for i := range t.Recent {
		s := &t.Recent[i]
		sameKey := s.hasKey(d.Exchange, d.Key)
		if sameKey && s.Publisher == d.Publisher && (!d.ByHeaders || s.hasHeadersOf(d.Properties)) && (like == nil || s.order > like.order) {
			like = s
		}
		s.superseded = s.superseded || sameKey || reply && s.IsReply()
	}
	if like != nil {
		return like
	}
	if len(t.Recent) < most {
		t.Recent = append(t.Recent, Sample{})
		return &t.Recent[len(t.Recent)-1]
	}
	spare := &t.Recent[0]
	for i := range t.Recent {
		if s := &t.Recent[i]; s.superseded && !spare.superseded || s.superseded == spare.superseded && s.order < spare.order {
			spare = s
		}
	}
	spare.Count = 0
	return spare
}

func laterFirst(a, b Sample) int {
	return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(b.order, a.order))
}

// latestOfEachKeyFirst puts the latest sample of each key before all others, and otherwise the later first.
func latestOfEachKeyFirst(a, b Sample) int {
	switch {
	case a.superseded == b.superseded:
		return laterFirst(a, b)
	case a.superseded:
		return 1
	}
	return -1
}

// update makes a message the latest of the sample, reusing its buffers. It keeps about room bytes of the properties.
// scratch is a buffer for cutting those, which it returns.
func (s *Sample) update(d Discard, now int64, room int, scratch fieldtable.Table) fieldtable.Table {
	s.Time, s.Publisher, s.DeathReason, s.ByHeaders = now, d.Publisher, d.DeathReason, d.ByHeaders
	s.Count, s.superseded = s.Count+1, false
	s.Exchange, s.Key = append(s.Exchange[:0], d.Exchange...), append(s.Key[:0], d.Key...)
	s.Died, s.SoleKey, s.Blind = false, false, false
	if e := d.Extras; e != nil {
		s.Died, s.SoleKey, s.Blind = e.Died && !e.Moved, e.SoleKey, len(e.BCC) > 0
	}
	s.Cut = len(d.Properties) > room
	if !s.Cut {
		s.Properties = append(s.Properties[:0], d.Properties...)
		return scratch
	}
	scratch = scratch[:0]
	for name, value := range message.Headers(d.Properties).All() {
		if len(scratch)+len(name)+len(value.Data) <= room {
			scratch = scratch.Append(name, value)
		}
	}
	s.Properties = message.AppendPersistent(s.Properties[:0], scratch, -1)
	return scratch
}

// mergeSamples adds up the samples that are alike, and sorts them by latestOfEachKeyFirst.
func mergeSamples(samples []Sample) (kept []Sample) {
	slices.SortStableFunc(samples, laterFirst)
	for _, s := range samples {
		alike := slices.IndexFunc(kept, func(k Sample) bool {
			return k.hasKey(s.Exchange, s.Key) && k.Publisher == s.Publisher && (!s.ByHeaders || k.hasHeadersOf(s.Properties))
		})
		if alike >= 0 {
			kept[alike].Count += s.Count
			continue
		}
		s.superseded = slices.ContainsFunc(kept, func(k Sample) bool { return k.hasKey(s.Exchange, s.Key) || k.IsReply() && s.IsReply() })
		kept = append(kept, s)
	}
	slices.SortStableFunc(kept, latestOfEachKeyFirst)
	return kept[:min(len(kept), maxSamples)]
}
