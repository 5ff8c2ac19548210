package amqp091

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// smallHead is the size up to which a channel keeps the buffer for a message's head, and does not account for it.
const smallHead = 4 << 10

// incoming is a publish whose frames are arriving.
type incoming struct {
	session.Incoming
	expects byte // the type of the next frame; zero between publishes
	// head holds the exchange, the key and the properties, since a read may come between frames.
	head                []byte
	exchangeEnd, keyEnd int
	properties          message.Properties
	size                int
	body                *message.Buffer // nil if it all comes in one frame
	room                int             // for the body, in that
}

func (ch *channel) beginPublish(payload []byte) error {
	publish, err := amqpwire.ParsePublish(payload)
	if err != nil {
		return raise(amqpwire.FrameError, "%v", err)
	}
	if publish.Immediate {
		return raise(amqpwire.NotImplemented, "immediate=true")
	}
	in := &ch.incoming
	in.head = append(append(in.head[:0], publish.Exchange...), publish.Key...)
	in.exchangeEnd, in.keyEnd = len(publish.Exchange), len(in.head)
	in.expects, in.Mandatory = amqpwire.FrameHeader, publish.Mandatory
	return ch.publishes.Begin(&in.Incoming, ch.tx)
}

func (ch *channel) content(frame amqpwire.Frame) error {
	switch expected := ch.incoming.expects; {
	case frame.Type == expected && expected == amqpwire.FrameHeader:
		return ch.contentHeader(frame.Payload)
	case frame.Type == expected:
		return ch.contentBody(frame.Payload)
	case expected == amqpwire.FrameHeader:
		return raise(amqpwire.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	}
	return raise(amqpwire.UnexpectedFrame, "expected content body, got non content body frame instead")
}

func (ch *channel) contentHeader(payload []byte) error {
	size, properties, err := amqpwire.ParseContentHeader(payload)
	if err != nil {
		return badHeader(payload, err)
	}
	if err := ch.publishes.CheckSize(size); err != nil {
		return err
	}
	in := &ch.incoming
	in.head = append(in.head, properties...)
	if err := in.properties.Parse(in.head[in.keyEnd:]); err != nil {
		return raise(amqpwire.FrameError, "%v", err)
	}
	if size == 0 {
		return ch.publish(nil)
	}
	in.expects, in.size = amqpwire.FrameBody, int(size)
	if cap(in.head) > smallHead {
		return ch.publishes.Hold(&in.Incoming, cap(in.head))
	}
	return nil
}

func badHeader(payload []byte, err error) error {
	if len(payload) >= 14 { // whole, so it is the class that is wrong
		return raise(amqpwire.UnexpectedFrame, "expected content header for class 60, got one for class %d instead",
			binary.BigEndian.Uint16(payload))
	}
	return raise(amqpwire.FrameError, "%v", err)
}

func (ch *channel) contentBody(piece []byte) error {
	in := &ch.incoming
	if in.body == nil {
		if len(piece) == in.size {
			return ch.publish(piece)
		}
		in.body = new(message.Buffer)
	}
	arrived := len(in.body.Body()) + len(piece)
	if arrived > in.size {
		return raise(amqpwire.UnexpectedFrame, "the body is longer than the %d bytes that its header declared", in.size)
	}
	if arrived > in.room {
		if err := ch.growBody(arrived); err != nil {
			return err
		}
	}
	in.body.Append(piece)
	if arrived < in.size {
		return nil
	}
	return ch.publish(in.body.Body())
}

// growBody makes room for a multiple of what has come, never for what was merely declared. The last step is the longest, so that
// little of a large body is copied twice.
func (ch *channel) growBody(arrived int) error {
	in, front, back := &ch.incoming, 0, 0
	in.room = 4 * arrived
	if 16*arrived >= in.size {
		in.room = in.size
	}
	if in.room == in.size && in.size >= shard.LargeMessage {
		front, back = shard.BufferFront+len(in.head), shard.BufferBack
	}
	if err := ch.publishes.Hold(&in.Incoming, cap(in.head)+front+in.room); err != nil {
		return err
	}
	in.body.Grow(front, in.room, back)
	return nil
}

func (in *incoming) reset() {
	in.expects = 0
	if in.body != nil || cap(in.head) > smallHead {
		*in = incoming{}
	}
}

func (ch *channel) publish(body []byte) error {
	in := &ch.incoming
	var m message.Message // a literal would be built elsewhere, and copied
	m.Exchange, m.Key, m.Properties, m.Body = in.head[:in.exchangeEnd], in.head[in.exchangeEnd:in.keyEnd], in.head[in.keyEnd:], body
	m.Buffer = in.body
	if string(in.properties.ReplyTo) == broker.ReplyQueue {
		if ch.deliveries.ReplyAddress() == "" {
			return raise(amqpwire.PreconditionFailed, "fast reply consumer does not exist")
		}
		m.Properties = message.WithReplyTo(m.Properties, ch.deliveries.ReplyAddress())
	}
	routed, err := ch.publishes.PublishParsed(&in.Incoming, ch.tx, &m, &in.properties)
	if err != nil {
		return err
	}
	returned := !routed && in.Mandatory
	in.reset()
	switch {
	case returned && ch.tx != nil:
		ch.returns = append(ch.returns, m.Append(nil))
		return ch.tx.HoldMore(m.Size())
	case returned:
		ch.sendReturn(&m)
	}
	if ch.session.BatchIsFull() {
		return ch.session.CatchUp()
	}
	return nil
}

// sendReturn sends back a message that went nowhere. Its confirm can only come later.
func (ch *channel) sendReturn(m *message.Message) {
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.appendMethod(ch.id, &amqpwire.BasicReturn{
		ReplyCode: amqpwire.NoRoute, ReplyText: amqpwire.NoRoute.String(), Exchange: string(m.Exchange), RoutingKey: string(m.Key),
	})
	ch.appendReplyContent(m.Properties, m.Body, false)
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return raise(amqpwire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.publishes.StartConfirms(ch)
	return nil
}

// AppendAck encodes the method itself, because appendMethod would allocate.
func (ch *channel) AppendAck(first, last uint64) {
	ack := amqpwire.BasicAck{DeliveryTag: last, Multiple: last > first}
	ch.out.ExtendWithReply(ack.Append(ch.out.Reserve(methodRoom), ch.id))
}

func (ch *channel) AppendNack(number uint64) {
	ch.appendMethod(ch.id, &amqpwire.BasicNack{DeliveryTag: number, Requeue: true})
}

func (c *connection) Blocked(reason string) {
	if c.hearsBlocked {
		c.send(&amqpwire.ConnectionBlocked{Reason: reason})
	}
}

func (c *connection) Unblocked() {
	if c.hearsBlocked {
		c.send(&amqpwire.ConnectionUnblocked{})
	}
}
