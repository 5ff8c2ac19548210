package shard

import (
	"errors"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// streamPage is about how many bytes a Browser takes from a stream at once.
const streamPage = 256 << 10

// nextInStream is Next for a stream, whose ranges are offsets. It copies the messages, and unpacks Kafka batches.
func (b *Browser) nextInStream(seen []BrowsedMessage) (_ []BrowsedMessage, more bool, err error) {
	at := &b.ranges[0]
	copies := make([]byte, 0, streamPage)
	wanted := func() bool { return len(copies) < streamPage && at.From < at.To }
	add := func(offset uint64, m message.Stored) {
		if offset >= at.From && offset < at.To {
			copies = append(copies, m...)
			seen = append(seen, BrowsedMessage{Location: Location{Position: offset}, Message: copies[len(copies)-len(m):]})
		}
		at.From = max(at.From, offset+1)
	}
	drain := func() bool {
		for b.batch != nil && wanted() {
			add(b.batchAt.From+b.batch.Delta(), b.batch.Message(LargeMessage))
			if !b.batch.Next() {
				b.batch, at.From = nil, max(at.From, b.batchAt.To)
			}
		}
		return wanted()
	}
	if drain() {
		var fault error
		bounds, err := b.shard.ReadCommitted(b.queue.id, at.From, func(offset uint64, m message.Stored) bool {
			switch {
			case !m.IsBatch():
				add(offset, m)
			case kafkabatch.IsBlank(m):
				at.From = offset + kafkabatch.Span(m)
			default:
				b.batchAt = backlog.Range{From: offset, To: offset + kafkabatch.Span(m)}
				b.batch, fault = kafkabatch.Unpack(detach(m), false)
			}
			return fault == nil && drain()
		})
		at.To = min(at.To, bounds.Stable)
		if errors.Is(err, ErrOutOfRange) {
			at.From, err = max(at.From, bounds.First), nil
		}
		err = errors.Join(err, fault)
		if err != nil {
			return seen, false, err
		}
	}
	if at.From >= at.To {
		b.ranges, b.batch = b.ranges[1:], nil
	}
	return seen, true, nil
}
