package shard

import (
	"errors"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// streamPage is about how many bytes a Browser takes from a stream at once.
const streamPage = 256 << 10

// nextInStream is Next for a stream, whose ranges are offsets. It copies the messages, and unpacks Kafka batches.
func (b *Browser) nextInStream(seen []BrowsedMessage) (_ []BrowsedMessage, more bool, err error) {
	at := &b.ranges[0]
	copies := make([]byte, 0, streamPage)
	wanted := func() bool { return len(copies) < streamPage && at.From < at.To }
	add := func(m message.Stored) {
		copies = append(copies, m...)
		seen = append(seen, BrowsedMessage{Location: Location{Position: at.From}, Message: copies[len(copies)-len(m):]})
		at.From++
	}
	drain := func() bool {
		for b.batch != nil && wanted() {
			add(b.batch.Message(LargeMessage))
			if !b.batch.Next() {
				b.batch = nil
			}
		}
		return wanted()
	}
	if drain() {
		var fault error
		bounds, err := b.shard.Read(b.queue.id, at.From, func(offset uint64, m message.Stored) bool {
			if !m.IsBatch() {
				add(m)
				return wanted()
			}
			if kafkabatch.IsGap(m) {
				at.From = offset + kafkabatch.Span(m)
				return wanted()
			}
			b.batch, fault = kafkabatch.Unpack(detach(m), false)
			if fault != nil {
				return false
			}
			for ; offset < at.From; offset++ {
				b.batch.Next()
			}
			return drain()
		})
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
