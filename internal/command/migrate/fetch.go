package migrate

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// pipeline is how many requests are sent before the first reply is read.
const pipeline = 100

// count finds how many messages are ready in each queue, and how many consumers it has. Unlike the HTTP
// API's figures these are current. A queue that the source will not count gets a Reason.
func (conn *connection) count(queues ...*queue) error {
	for len(queues) > 0 {
		var requests []amqpwire.Method
		for _, q := range queues[:min(len(queues), pipeline)] {
			requests = append(requests, &amqpwire.QueueDeclare{Queue: q.Name, Passive: true})
		}
		err := conn.openChannel()
		if err == nil {
			err = conn.Send(requests...)
		}
		for i := 0; i < len(requests) && err == nil; i++ {
			var counts *amqpwire.QueueDeclareOk
			counts, err = amqpclient.Expect[*amqpwire.QueueDeclareOk](conn.Conn)
			if err == nil {
				q := queues[0]
				q.Left, q.consumers, q.gone, queues = int(counts.MessageCount), int(counts.ConsumerCount), false, queues[1:]
			}
		}
		if isQueueError(err) { // the later requests went with the channel
			// RabbitMQ has the same code for a queue whose node is down.
			queues[0].gone = strings.Contains(err.Error(), "NOT_FOUND - no queue")
			queues[0].Reason, queues = cmp.Or(queues[0].Reason, err.Error()), queues[1:]
		} else if err != nil {
			return err
		}
	}
	return nil
}

// get takes up to n messages without being a consumer, whose leaving would delete an auto-delete queue.
func (conn *connection) get(queue string, n int, each func(*delivery)) error {
	for more := true; more && n > 0; n -= pipeline {
		requests := slices.Repeat([]amqpwire.Method{&amqpwire.BasicGet{Queue: queue}}, min(n, pipeline))
		if err := conn.Send(requests...); err != nil {
			return err
		}
		for range requests {
			m, err := conn.Next(amqpclient.ReplyTimeout)
			if err != nil {
				return err
			}
			if d, found := m.(*delivery); found {
				each(d)
			} else {
				more = false
			}
		}
	}
	return nil
}

// consume takes n messages, or as many as come before a silence. It cancels before any is acked, so the source sends
// none that would have to be requeued and count towards a delivery limit.
func (conn *connection) consume(queue string, n int, silence time.Duration, each func(*delivery)) error {
	tag, err := conn.subscribe(queue, n, nil)
	for ; n > 0 && err == nil; n-- {
		var d *delivery
		d, err = conn.receive(silence)
		if err == nil {
			each(d)
		}
	}
	if err != nil && !errors.Is(err, amqpclient.ErrSilent) {
		return err
	}
	return conn.cancel(tag, each)
}

func (conn *connection) subscribe(queue string, prefetch int, arguments fieldtable.Table) (tag string, err error) {
	err = conn.openChannel()
	if err == nil && prefetch != conn.prefetch {
		_, err = amqpclient.Call[*amqpwire.BasicQosOk](conn.Conn, &amqpwire.BasicQos{PrefetchCount: uint16(prefetch)})
		conn.prefetch = prefetch
	}
	conn.consumers++
	if err == nil {
		tag = "migrate-" + strconv.Itoa(conn.consumers)
		_, err = amqpclient.Call[*amqpwire.BasicConsumeOk](conn.Conn, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: tag, Arguments: arguments})
	}
	return tag, err
}

func (conn *connection) receive(within time.Duration) (*delivery, error) {
	switch m, err := conn.Next(within); m := m.(type) {
	case nil:
		return nil, err
	case *delivery:
		return m, nil
	case *amqpwire.BasicCancel:
		return nil, queueError("it was deleted at the source, or its node there went down")
	default:
		return nil, conn.Unexpected(m)
	}
}

// cancel passes on the deliveries that were already on their way.
func (conn *connection) cancel(tag string, each func(*delivery)) error {
	if err := conn.Send(&amqpwire.BasicCancel{ConsumerTag: tag}); err != nil {
		return err
	}
	for {
		switch m, err := conn.Next(amqpclient.ReplyTimeout); m := m.(type) {
		case nil, *amqpwire.BasicCancelOk:
			return err
		case *delivery:
			each(m)
		}
	}
}

// ack settles all deliveries up to a tag, unless that is zero or the channel has taken them with it.
func (conn *connection) ack(tag uint64) error {
	if tag == 0 || !conn.ChannelIsOpen() {
		return nil
	}
	return conn.Send(&amqpwire.BasicAck{DeliveryTag: tag, Multiple: true})
}
