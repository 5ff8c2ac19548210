package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// BenchmarkGrowth takes each dimension at its usual size and at ten times that, and reports the broker's
// processor time for each unit of it. That stays level unless something grows faster than the work.
func BenchmarkGrowth(b *testing.B) {
	usagi := buildOwn(b)
	for _, d := range []struct {
		name  string
		usual int
		work  func(run *scenarioRun, size int) error
	}{
		{"backlog", 1_000_000, growBacklog},
		{"queues", 10_000, growQueues},
		{"bindings", 10_000, growBindings},
		{"connections", 1000, growConnections},
		{"consumers", 10_000, growConsumers},
		{"unacked", 100_000, growUnacked},
		{"message-KiB", 13_107, growMessage},
	} {
		for _, size := range []int{d.usual, 10 * d.usual} {
			b.Run(fmt.Sprint(d.name, "=", size), func(b *testing.B) {
				used, peak := usagi.measure(b, func(run *scenarioRun) (float64, error) {
					before, err := run.processorTime()
					if err := errors.Join(err, d.work(run, size)); err != nil {
						return 0, err
					}
					after, err := run.processorTime()
					return float64((after - before).Microseconds()), err
				})
				b.ReportMetric(used/float64(size), "µs/each")
				b.ReportMetric(peak, "peak-MiB")
			})
		}
	}
}

func (run *scenarioRun) processorTime() (total time.Duration, _ error) {
	times, err := run.process.processorTimes()
	for _, used := range times {
		total += used
	}
	return total, err
}

// passThrough fills some queues, and then drains and checks them.
func (run *scenarioRun) passThrough(objects *topology, messages int) error {
	f, err := run.openFill(objects, backlogLoad, 1)
	if err != nil {
		return err
	}
	if _, err := f.finish(publishGoal{messages: uint64(messages)}); err != nil {
		return err
	}
	return f.drain()
}

func growBacklog(run *scenarioRun, messages int) error {
	return run.passThrough(directTopology(durableQueue, 1), messages)
}

// growQueues declares them, passes ten messages through each, and deletes them.
func growQueues(run *scenarioRun, queues int) error {
	if err := run.passThrough(directTopology(durableQueue, queues), 10*queues); err != nil {
		return err
	}
	return run.withConnection(run.ctx, declareChannels, run.topology.delete)
}

// growBindings makes wildcard ones to one queue, sends ten messages along each, and unbinds them.
func growBindings(run *scenarioRun, bindings int) error {
	objects := newTopology(durableQueue, "topic", 1)
	for i := range bindings {
		objects.bindings = append(objects.bindings, binding{pattern: fmt.Sprintf("shop%d.*.item%d.#", i%100, i)})
		objects.keys = append(objects.keys, fmt.Sprintf("shop%d.paid.item%d.eu", i%100, i))
		objects.keyIndexes[0] = append(objects.keyIndexes[0], uint64(i))
	}
	if err := run.passThrough(objects, 10*bindings); err != nil {
		return err
	}
	return run.withConnection(run.ctx, declareChannels, func(c *amqpclient.Conn) error {
		return amqpclient.CallEach[*amqpwire.QueueUnbindOk](c, declareChannels, bindings, func(i int) amqpwire.Method {
			return &amqpwire.QueueUnbind{Queue: objects.queues[0], Exchange: objects.exchange, RoutingKey: objects.bindings[i].pattern}
		})
	})
}

// growConnections opens them, each with a consumer on an exclusive queue, and then closes them.
func growConnections(run *scenarioRun, connections int) error {
	conns := make([]*amqpclient.Conn, connections)
	for i := range conns {
		c, err := run.dial(run.ctx, 1, smallBuffer)
		if err != nil {
			return err
		}
		_, declareErr := amqpclient.Call[*amqpwire.QueueDeclareOk](c, &amqpwire.QueueDeclare{Exclusive: true})
		_, bindErr := amqpclient.Call[*amqpwire.QueueBindOk](c, &amqpwire.QueueBind{Exchange: "amq.fanout"})
		_, consumeErr := amqpclient.Call[*amqpwire.BasicConsumeOk](c, &amqpwire.BasicConsume{})
		if err := errors.Join(declareErr, bindErr, consumeErr); err != nil {
			return err
		}
		conns[i] = c
	}
	for _, c := range conns {
		if err := c.Close(stallTimeout); err != nil {
			return err
		}
	}
	return nil
}

// growConsumers subscribes them to one queue, sends each ten messages, and cancels them.
func growConsumers(run *scenarioRun, consumers int) error {
	f, err := run.openFill(directTopology(durableQueue, 1), backlogLoad, 1)
	if err != nil {
		return err
	}
	return run.withConnection(run.ctx, declareChannels, func(c *amqpclient.Conn) error {
		if err := amqpclient.CallEach[*amqpwire.BasicConsumeOk](c, declareChannels, consumers, func(i int) amqpwire.Method {
			return &amqpwire.BasicConsume{Queue: run.topology.queues[0], ConsumerTag: fmt.Sprint(i), NoAck: true}
		}); err != nil {
			return err
		}
		if _, err := f.finish(publishGoal{messages: uint64(10 * consumers)}); err != nil {
			return err
		}
		if err := skipDeliveries(c, 10*consumers); err != nil {
			return err
		}
		return amqpclient.CallEach[*amqpwire.BasicCancelOk](c, declareChannels, consumers, func(i int) amqpwire.Method {
			return &amqpwire.BasicCancel{ConsumerTag: fmt.Sprint(i)}
		})
	})
}

func skipDeliveries(c *amqpclient.Conn, count int) (err error) {
	for count > 0 && err == nil {
		err = readFrames(c, stallTimeout, func(frame amqpwire.Frame) error {
			if frame.Type == amqpwire.FrameBody {
				count--
			} else if frame.Type == amqpwire.FrameMethod && methodOf(frame) != amqpwire.IDBasicDeliver {
				return unexpected(frame)
			}
			return nil
		})
	}
	return err
}

// growUnacked has one consumer hold them all and go away, and another ack them one by one in any order.
func growUnacked(run *scenarioRun, messages int) error {
	run.Messages = messages
	if _, _, err := run.fillBacklog(); err != nil {
		return err
	}
	takeAll := func(c *amqpclient.Conn) error {
		if err := writeFrames(c, (&amqpwire.BasicConsume{Queue: run.topology.queues[0], NoWait: true}).Append(nil, 1)); err != nil {
			return err
		}
		return skipDeliveries(c, messages)
	}
	if err := run.withConnection(run.ctx, 1, takeAll); err != nil {
		return err
	}
	return run.withConnection(run.ctx, 1, func(c *amqpclient.Conn) error {
		var acks []byte
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(messages) {
			acks = (&amqpwire.BasicAck{DeliveryTag: uint64(i + 1)}).Append(acks, 1)
		}
		return errors.Join(takeAll(c), writeFrames(c, acks))
	})
}

// growMessage publishes four, and then gets each.
func growMessage(run *scenarioRun, kibibytes int) error {
	if err := run.declare(directTopology(durableQueue, 1)); err != nil {
		return err
	}
	client, err := run.openLibraryConn()
	if err != nil {
		return err
	}
	body := bytes.Repeat([]byte("12345678"), kibibytes*kib/8)
	for range 4 {
		if err := client.channel.Publish("", client.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}); err != nil {
			return err
		}
	}
	for range 4 {
		if d, _, err := client.channel.Get(client.queue, true); err != nil || !bytes.Equal(d.Body, body) {
			return errors.Join(fmt.Errorf("%d bytes came back, and not those that were sent", len(d.Body)), err)
		}
	}
	return client.connection.Close()
}
