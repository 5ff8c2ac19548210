package amqp091

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// incoming is a publish whose frames are arriving.
type incoming struct {
	expects   byte // the type of the next frame; zero between publishes
	mandatory bool
	// head holds the exchange, the key and the properties, since a read may come between frames.
	head                []byte
	exchangeEnd, keyEnd int
	properties          message.Properties
	size                int
	body                []byte // so far; unused if it all comes in one frame
	held                int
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
	in.expects, in.mandatory = amqpwire.FrameHeader, publish.Mandatory
	// A transaction that has begun may finish, since only that frees what it holds.
	if alarm := ch.server.broker.Alarms().Current(); alarm != nil && (ch.tx == nil || ch.tx.held == 0) {
		return ch.awaitAlarm(alarm)
	}
	return nil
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
	if err := ch.client.CheckSize(size); err != nil {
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
	if cap(in.head) > minBuffer {
		return ch.hold(&in.held, cap(in.head))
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
	arrived := len(in.body) + len(piece)
	switch {
	case arrived > in.size:
		return raise(amqpwire.UnexpectedFrame, "the body is longer than the %d bytes that its header declared", in.size)
	case len(piece) == in.size:
		return ch.publish(piece)
	case arrived > cap(in.body):
		// Room is made for a multiple of what has come, never for what was merely declared.
		room := min(4*arrived, in.size)
		if err := ch.hold(&in.held, cap(in.head)+room); err != nil {
			return err
		}
		in.body = append(make([]byte, 0, room), in.body...)
	}
	in.body = append(in.body, piece...)
	if arrived < in.size {
		return nil
	}
	if in.size >= maxBatch && ch.tx == nil {
		release, err := ch.reserveDisk(in.size)
		if err != nil {
			return err
		}
		defer release()
	}
	return ch.publish(in.body)
}

func (ch *channel) dropIncoming() {
	in := &ch.incoming
	in.expects = 0
	if in.held > 0 || cap(in.head) > minBuffer {
		_ = ch.hold(&in.held, 0) // letting go is never refused
		*in = incoming{}
	}
}

func (ch *channel) publish(body []byte) error {
	if !ch.leaseChecked {
		if err := ch.awaitLease(); err != nil {
			return err
		}
	}
	in := &ch.incoming
	var m message.Message // a literal would be built elsewhere, and copied
	m.Exchange, m.Key, m.Properties, m.Body = in.head[:in.exchangeEnd], in.head[in.exchangeEnd:in.keyEnd], in.head[in.keyEnd:], body
	if string(in.properties.ReplyTo) == broker.ReplyQueue {
		if ch.replyAddress == "" {
			return raise(amqpwire.PreconditionFailed, "fast reply consumer does not exist")
		}
		m.Properties = message.WithReplyTo(m.Properties, ch.replyAddress)
	}
	batch := &ch.batch
	if ch.tx != nil {
		batch = &ch.tx.batch
	}
	routed, err := ch.client.Publish(batch, &m, &in.properties, ch.nextToken())
	if err != nil {
		return err
	}
	returned := !routed && in.mandatory
	ch.dropIncoming()
	ch.published = true
	ch.countPublish(routed, returned)
	if ch.tx != nil {
		return ch.stage(&m, returned)
	}
	if returned {
		ch.giveReturn(&m)
	}
	if batch.Weight() >= maxBatch {
		return ch.catchUp()
	}
	return nil
}

// giveReturn sends back a message that went nowhere. Its confirm can only come later.
func (ch *channel) giveReturn(m *message.Message) {
	method := &amqpwire.BasicReturn{
		ReplyCode: amqpwire.NoRoute, ReplyText: amqpwire.NoRoute.String(), Exchange: string(m.Exchange), RoutingKey: string(m.Key),
	}
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.out.answer(ch.id, method, m.Properties, m.Body, ch.frameMax, false)
}
