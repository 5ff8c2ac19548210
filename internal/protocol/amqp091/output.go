package amqp091

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The functions whose names begin with append need the output lock.

// methodRoom holds any method but for the few of the handshake, which grow the buffer by themselves.
const methodRoom = 1024

// appendMethod adds a reply, or a notice of our own.
func (c *connection) appendMethod(channel uint16, m amqpwire.Method) {
	c.out.ExtendWithReply(m.Append(c.out.Reserve(methodRoom), channel))
}

// send has a method of the connection written, and does not wait.
func (c *connection) send(m amqpwire.Method) { c.out.Send(m.Append(nil, 0)) }

// reply sends a reply, and waits if the client has too many unread.
func (c *connection) reply(channel uint16, m amqpwire.Method) error {
	c.out.Lock()
	c.appendMethod(channel, m)
	c.out.Unlock()
	return c.conn.FlushReplies()
}

// appendContent adds a message's header and body. If the body is immutable, a large one is not copied.
func (ch *channel) appendContent(properties, body []byte, immutable bool) {
	out, step := ch.out, ch.frameMax-amqpwire.FrameOverhead
	framing := 32 + len(properties)
	if !immutable || len(body) < shard.LargeMessage {
		framing += amqpwire.FrameOverhead
		if len(body) > step {
			framing += len(body) / step * amqpwire.FrameOverhead
		}
		header := amqpwire.AppendContentHeader(out.Reserve(framing+len(body)), ch.id, len(body), properties)
		out.Extend(amqpwire.AppendBody(header, ch.id, body, ch.frameMax))
		return
	}
	framing += (len(body)/step + 1) * amqpwire.FrameOverhead
	out.Extend(amqpwire.AppendContentHeader(out.Reserve(framing), ch.id, len(body), properties))
	for piece := range slices.Chunk(body, step) {
		out.Extend(amqpwire.AppendFrameStart(out.Reserve(0), amqpwire.FrameBody, ch.id, len(piece)))
		out.Attach(piece)
		out.Extend(append(out.Reserve(1), amqpwire.FrameEnd))
	}
}

// appendReplyContent is appendContent for a message that the client asked for, or that is returned to it.
func (ch *channel) appendReplyContent(properties, body []byte, immutable bool) {
	ch.appendContent(properties, body, immutable)
	ch.out.CountReply(len(properties) + len(body))
}
