package session

import (
	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// directReplyWindow is the unwritten output at which direct replies, having no queue to wait in, are dropped.
const directReplyWindow = 32 << 20

// SubscribeToReplies starts a consumer of direct replies, which need no ack. The Deliveries must not have one already.
// appendReply adds a reply to the output, whose lock is held.
func (d *Deliveries) SubscribeToReplies(sink Sink, appendReply func(m shard.Delivery, tag uint64)) {
	c, s := d.adopt(sink, true), d.session
	address, closeAddress := s.Client().OpenReplyAddress(func(reply message.Stored) (hadRoom bool) {
		c.out.Lock()
		defer c.out.Unlock()
		switch unwritten := c.out.Size(); {
		case d.consumers[c.Name] != c: // it has just been cancelled
		case unwritten >= directReplyWindow || unwritten >= bufferquota.Bulk && !s.reserveLocked(len(reply)):
			s.warnRarely("dropping direct replies to a client that does not read them")
			return false
		default:
			var m shard.Delivery
			m.Route, m.Properties, m.Body = reply.Parts()
			appendReply(m, d.recordLocked(&m, true, true))
			c.out.Flush()
		}
		return true
	})
	d.replyAddress = address
	c.unsubscribe = func() error {
		d.replyAddress = ""
		closeAddress()
		return nil
	}
	c.Started(nil)
}

// ReplyAddress is where to publish for the consumer of direct replies. It is empty if there is none.
func (d *Deliveries) ReplyAddress() string { return d.replyAddress }
