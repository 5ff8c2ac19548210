package cli

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// publishWindow is the most messages that await their confirms.
const publishWindow = 1024

// A publisher sends messages that differ only in their bodies, and stops at the first that fails.
type publisher struct {
	exchange, key string
	mandatory     bool
	properties    fieldtable.Table // by name

	confirms amqpclient.Confirms
	lines    [publishWindow]int // of the unconfirmed messages, by their tags modulo the window
	alarm    string             // why the node blocks publishers, if it does

	acked, returned, refused int
	unanswered               bool // it stopped while some awaited their confirms
}

// publish closes the connection. After a failure it still waits for what was sent, to say what became of it.
func (p *publisher) publish(conn *amqpclient.Conn, bodies iter.Seq[body]) error {
	defer conn.Close(closeTimeout) // by then the confirms have said all
	properties, err := message.FromNamed(p.properties)
	if err == nil {
		err = conn.OpenChannel()
	}
	if err == nil {
		_, err = amqpclient.Call[*amqpwire.ConfirmSelectOk](conn, &amqpwire.ConfirmSelect{})
	}
	if err != nil {
		return nodesReason(err)
	}
	incoming, offers := conn.Incoming(publishWindow), p.send(conn, properties, bodies)
	var inputErr, lost error
	for offers != nil && err == nil || p.confirms.Unconfirmed() > 0 {
		admitted := offers
		if err != nil || p.confirms.Sent+1-p.confirms.Oldest() == publishWindow {
			admitted = nil
		}
		select {
		case b, more := <-admitted:
			if cause := cmp.Or(b.err, lost); !more {
				offers = nil
			} else if cause != nil {
				offers, inputErr = nil, atLine(b.line, cause)
			} else {
				p.confirms.Sent++
				p.lines[p.confirms.Sent%publishWindow] = b.line
			}
		case m, open := <-incoming:
			if open {
				err = cmp.Or(err, p.receive(m))
			} else {
				incoming, lost = nil, nodesReason(conn.Err())
			}
		}
		p.unanswered = p.confirms.Unconfirmed() > 0
		switch {
		case p.unanswered && lost != nil:
			return cmp.Or(err, lost)
		case p.unanswered && p.alarm != "":
			conn.Abort() // the node would not read a close
			return fmt.Errorf("the node blocks publishers, being %s; what was not confirmed may or may not arrive", p.alarm)
		}
	}
	return cmp.Or(err, inputErr)
}

// send offers each body on the channel that it returns, and publishes those that are taken from there. It has a
// goroutine of its own, since a read of standard input cannot be interrupted, and an alarm blocks a write.
func (p *publisher) send(conn *amqpclient.Conn, properties []byte, bodies iter.Seq[body]) <-chan body {
	offers := make(chan body)
	go func() {
		defer close(offers)
		m := message.Portable{Exchange: []byte(p.exchange), Key: []byte(p.key), Properties: properties}
		var frames []byte
		for b := range bodies {
			select {
			case offers <- b:
			case <-conn.Closing():
				return
			}
			if b.err == nil && conn.ChannelIsOpen() {
				m.Body = b.data
				frames = conn.AppendPublish(frames[:0], &m, p.mandatory)
				_ = conn.Write(frames) // if it fails, so does the next read, and with the reason
			}
		}
	}()
	return offers
}

// receive counts a confirm or a return, and returns an error if it means that a message has failed.
func (p *publisher) receive(m amqpwire.Method) (err error) {
	before, oldest := p.confirms.Unconfirmed(), p.confirms.Oldest()
	switch m := m.(type) {
	case *amqpwire.BasicAck:
		err = p.confirms.Confirm(m.DeliveryTag, m.Multiple)
		p.acked += int(before - p.confirms.Unconfirmed())
	case *amqpwire.BasicNack:
		first := m.DeliveryTag
		if m.Multiple {
			first = oldest
		}
		err = cmp.Or(p.confirms.Confirm(m.DeliveryTag, m.Multiple), atLine(p.lines[first%publishWindow], errRefused))
		p.refused += int(before - p.confirms.Unconfirmed())
	case *amqpclient.Delivery: // a return, which comes before the message's confirm
		p.returned++
		err = p.unroutable()
	case *amqpwire.ConnectionBlocked:
		p.alarm = m.Reason
	case *amqpwire.ConnectionUnblocked:
		p.alarm = ""
	}
	return err
}

var errRefused = errors.New("the message was refused: a queue that it goes to is full, though any other has taken it")

// nodesReason reduces an exception to the node's own text.
func nodesReason(err error) error {
	if exception, ok := errors.AsType[*amqpclient.Exception](err); ok {
		return errors.New(exception.Text)
	}
	return err
}

func (p *publisher) unroutable() error {
	if p.exchange == "" {
		return fmt.Errorf("the message is unroutable: there is no queue %q", p.key)
	}
	return fmt.Errorf("the message is unroutable: no binding of exchange %q leads it to a queue, with the key %q", p.exchange, p.key)
}

func atLine(line int, err error) error {
	if line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

func (p *publisher) summary() string {
	text := fmt.Sprintf("%d confirmed, %d unroutable, %d refused", max(p.acked-p.returned, 0), p.returned, p.refused)
	if p.unanswered {
		text += ", and others unanswered"
	}
	return text
}
