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

// pipeline is how many questions are asked before the first is answered.
const pipeline = 100

// count finds how many messages are ready in each queue, and how many consumers it has. Unlike the HTTP
// API's figures these are current. A queue that the source will not count is given the reason.
func (l *link) count(queues ...*queue) error {
	for len(queues) > 0 {
		var questions []amqpwire.Method
		for _, q := range queues[:min(len(queues), pipeline)] {
			questions = append(questions, &amqpwire.QueueDeclare{Queue: q.Name, Passive: true})
		}
		err := l.openChannel()
		if err == nil {
			err = l.Send(questions...)
		}
		for i := 0; i < len(questions) && err == nil; i++ {
			var counts *amqpwire.QueueDeclareOk
			counts, err = amqpclient.Expect[*amqpwire.QueueDeclareOk](l.Conn)
			if err == nil {
				q := queues[0]
				q.Left, q.consumers, q.gone, queues = int(counts.MessageCount), int(counts.ConsumerCount), false, queues[1:]
			}
		}
		if isObstacle(err) { // the later questions went with the channel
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
func (l *link) get(queue string, n int, each func(*delivery)) error {
	for more := true; more && n > 0; n -= pipeline {
		questions := slices.Repeat([]amqpwire.Method{&amqpwire.BasicGet{Queue: queue}}, min(n, pipeline))
		if err := l.Send(questions...); err != nil {
			return err
		}
		for range questions {
			m, err := l.Next(patience)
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

// take consumes n messages, or as many as come before a silence. It cancels before any is acked, so
// the source sends none that would have to go back and count towards a delivery limit.
func (l *link) take(queue string, n int, silence time.Duration, each func(*delivery)) error {
	tag, err := l.subscribe(queue, n, nil)
	for ; n > 0 && err == nil; n-- {
		var d *delivery
		d, err = l.receive(silence)
		if err == nil {
			each(d)
		}
	}
	if err != nil && !errors.Is(err, amqpclient.ErrSilent) {
		return err
	}
	return l.cancel(tag, each)
}

func (l *link) subscribe(queue string, prefetch int, arguments fieldtable.Table) (tag string, err error) {
	err = l.openChannel()
	if err == nil && prefetch != l.prefetch {
		_, err = amqpclient.Call[*amqpwire.BasicQosOk](l.Conn, &amqpwire.BasicQos{PrefetchCount: uint16(prefetch)})
		l.prefetch = prefetch
	}
	l.consumers++
	if err == nil {
		tag = "migrate-" + strconv.Itoa(l.consumers)
		_, err = amqpclient.Call[*amqpwire.BasicConsumeOk](l.Conn, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: tag, Arguments: arguments})
	}
	return tag, err
}

func (l *link) receive(within time.Duration) (*delivery, error) {
	switch m, err := l.Next(within); m := m.(type) {
	case nil:
		return nil, err
	case *delivery:
		return m, nil
	case *amqpwire.BasicCancel:
		return nil, obstacle("it was deleted at the source, or its node there went down")
	default:
		return nil, l.Unexpected(m)
	}
}

// cancel passes on the deliveries that were already on their way.
func (l *link) cancel(tag string, each func(*delivery)) error {
	if err := l.Send(&amqpwire.BasicCancel{ConsumerTag: tag}); err != nil {
		return err
	}
	for {
		switch m, err := l.Next(patience); m := m.(type) {
		case nil, *amqpwire.BasicCancelOk:
			return err
		case *delivery:
			each(m)
		}
	}
}

// ack settles all deliveries up to a tag, unless that is zero or the channel has taken them with it.
func (l *link) ack(tag uint64) error {
	if tag == 0 || !l.ChannelIsOpen() {
		return nil
	}
	return l.Send(&amqpwire.BasicAck{DeliveryTag: tag, Multiple: true})
}
