package bench

import (
	"errors"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
)

// libraryClient is amqp091-go, used as an application would use it, for one durable queue. It is the scenario "stock".
func libraryClient(run *scenarioRun, l load, check *checker) (sender, receiver, error) {
	in, err := run.openLibraryConn()
	if err != nil {
		return nil, nil, err
	}
	if err := in.channel.Qos(prefetch, 0, false); err != nil {
		return nil, nil, err
	}
	deliveries, err := in.channel.Consume(in.queue, consumerTag, false, false, false, false, nil)
	if err != nil {
		return nil, nil, err
	}
	out, err := run.openLibraryConn()
	if err != nil {
		return nil, nil, err
	}
	confirmed := out.channel.NotifyPublish(make(chan amqp.Confirmation, l.unconfirmed))
	return &librarySender{libraryConn: out, bodies: newBodies(l.size), confirmed: confirmed},
		&libraryReceiver{libraryConn: in, checker: check, deliveries: deliveries},
		out.channel.Confirm(false)
}

// A libraryConn is one connection of amqp091-go.
type libraryConn struct {
	connection *amqp.Connection
	channel    *amqp.Channel
	queue      string
	closed     chan *amqp.Error
	stall      *time.Timer
}

func (run *scenarioRun) openLibraryConn() (*libraryConn, error) {
	connection, err := amqp.DialConfig(run.broker.uri.String(), amqp.Config{
		Dial: func(string, string) (net.Conn, error) { return run.connect(run.ctx) },
	})
	if err != nil {
		return nil, err
	}
	channel, err := connection.Channel()
	if err != nil {
		return nil, err
	}
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	return &libraryConn{connection, channel, run.topology.queues[0], closed, time.NewTimer(stallTimeout)}, nil
}

// next waits for one of the client's events.
func next[T any](s *libraryConn, events <-chan T) (event T, err error) {
	var open bool
	select {
	case event, open = <-events:
	default:
		s.stall.Reset(stallTimeout)
		select {
		case event, open = <-events:
		case <-s.stall.C:
			return event, fmt.Errorf("%w: it sent nothing for %v", errStalled, stallTimeout)
		}
	}
	if open {
		return event, nil
	}
	if len(s.closed) > 0 {
		cause := <-s.closed
		return event, fmt.Errorf("the channel closed: %d %q", cause.Code, cause.Reason)
	}
	return event, errors.New("the broker cancelled the consumer")
}

type librarySender struct {
	*libraryConn
	bodies    bodies
	body      []byte
	confirmed <-chan amqp.Confirmation
}

func (s *librarySender) send(first, count uint64) error {
	for sequence := first; sequence < first+count; sequence++ {
		s.body = s.bodies.append(s.body[:0], 0, sequence)
		if err := s.channel.Publish("", s.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: s.body}); err != nil {
			return err
		}
	}
	return nil
}

func (s *librarySender) awaitConfirms(confirms *amqpclient.Confirms) error {
	for range max(len(s.confirmed), 1) {
		confirm, err := next(s.libraryConn, s.confirmed)
		if err != nil {
			return err
		}
		if !confirm.Ack {
			return nacked(confirm.DeliveryTag)
		}
		if err := confirms.Confirm(confirm.DeliveryTag, false); err != nil {
			return err
		}
	}
	return nil
}

func (s *librarySender) close() error { return s.connection.Close() }

type libraryReceiver struct {
	*libraryConn
	checker    *checker
	deliveries <-chan amqp.Delivery
}

func (r *libraryReceiver) receive() error {
	delivery, err := next(r.libraryConn, r.deliveries)
	if err != nil {
		return err
	}
	if delivery.DeliveryTag%ackEvery == 0 {
		if err := delivery.Ack(true); err != nil {
			return err
		}
	}
	return r.checker.check(0, delivery.Body)
}

func (r *libraryReceiver) close() error {
	queue, err := r.channel.QueueDeclarePassive(r.queue, true, false, false, false, nil)
	if err != nil {
		return err
	}
	if err := r.channel.Cancel(consumerTag, false); err != nil {
		return err
	}
	for range r.deliveries {
		queue.Messages++
	}
	return errors.Join(checkEmpty(queue.Name, queue.Messages), r.connection.Close())
}
