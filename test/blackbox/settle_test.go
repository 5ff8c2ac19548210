package blackbox

import (
	"fmt"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

func TestGetTellsTagAndRemainder(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "a b c")
		first, _, err := ch.Get(queue, true)
		must(t, err)
		second, elsewhere := ch.get(queue), ch.sibling().get(queue)
		equal(t, "tags", []uint64{first.DeliveryTag, second.DeliveryTag, elsewhere.DeliveryTag}, []uint64{1, 2, 1})
		equal(t, "remainders", []uint32{first.MessageCount, second.MessageCount, elsewhere.MessageCount}, []uint32{2, 1, 0})
		must(t, ch.Close())
		connect(t).expectQueue(queue, "b'")
	})
}

func TestSettling(t *testing.T) {
	type settlement struct {
		settle func(*channel) error
		// What is ready once the holder of a, b and c has settled, and what more once it has closed.
		ready, afterClose string
	}
	cases := map[string]settlement{
		"ack":              {func(c *channel) error { return c.Ack(2, false) }, "", "a' c'"},
		"ack multiple":     {func(c *channel) error { return c.Ack(2, true) }, "", "c'"},
		"ack all":          {func(c *channel) error { return c.Ack(0, true) }, "", ""},
		"reject":           {func(c *channel) error { return c.Reject(2, false) }, "", "a' c'"},
		"reject, requeue":  {func(c *channel) error { return c.Reject(2, true) }, "b'", "a' c'"},
		"nack multiple":    {func(c *channel) error { return c.Nack(2, true, false) }, "", "c'"},
		"requeue multiple": {func(c *channel) error { return c.Nack(2, true, true) }, "a' b'", "c'"},
		"requeue all":      {func(c *channel) error { return c.Nack(0, true, true) }, "a' b' c'", ""},
		"recover":          {func(c *channel) error { return c.recoverAll() }, "a' b' c'", ""},
	}
	each(t, classicKinds, func(t *testing.T, k kind) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				ch := connect(t)
				queue, holder := ch.queue(k, "a b c"), ch.sibling()
				holder.hold(queue, "a b c")
				must(t, c.settle(holder))
				holder.expectQueue(queue, c.ready)
				must(t, holder.Close())
				ch.expectQueue(queue, c.afterClose)
			})
		}
	})
}

func TestMultipleSpansQueuesAndGaps(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	one, two, holder := ch.queue(durable, "a b"), ch.queue(transient, "x y z"), ch.sibling()
	holder.hold(one, "a")
	holder.hold(two, "x y")
	holder.hold(one, "b")
	holder.hold(two, "z")
	must(t, holder.Reject(2, true))
	must(t, holder.Ack(4, true))
	must(t, holder.Close())
	ch.expectQueue(one, "")
	ch.expectQueue(two, "x' z'")
}

func TestRequeuedMessagesKeepTheirPlaces(t *testing.T) {
	each(t, classicKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "a b c d e")
		ch.hold(queue, "a b c d")
		for _, tag := range []uint64{4, 1, 3} {
			must(t, ch.Reject(tag, true))
		}
		ch.expectQueue(queue, "a' c' d' e")
	})
}

func TestOneWayRecover(t *testing.T) {
	t.Parallel()
	s, queue := open(t), connect(t).queue(durable, "job")
	s.call(1, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "c"})
	s.delivery()
	s.send(1, &amqpwire.BasicRecoverAsync{Requeue: true})
	equal(t, "redelivery", *expect[*amqpwire.BasicDeliver](s, 1),
		amqpwire.BasicDeliver{ConsumerTag: "c", DeliveryTag: 2, Redelivered: true, RoutingKey: queue})
}

func TestSettlingATagThatIsNotOutstanding(t *testing.T) {
	type mistake struct {
		method amqpwire.Method
		tag    int
	}
	// Tags 2 and 4 are outstanding; 1 and 3 are settled.
	each(t, map[string]mistake{
		"ack, settled":          {&amqpwire.BasicAck{DeliveryTag: 3}, 3},
		"ack, future":           {&amqpwire.BasicAck{DeliveryTag: 5}, 5},
		"ack, zero":             {&amqpwire.BasicAck{}, 0},
		"ack multiple, settled": {&amqpwire.BasicAck{DeliveryTag: 3, Multiple: true}, 3},
		"ack multiple, past":    {&amqpwire.BasicAck{DeliveryTag: 1, Multiple: true}, 1},
		"ack multiple, future":  {&amqpwire.BasicAck{DeliveryTag: 5, Multiple: true}, 5},
		"nack, zero":            {&amqpwire.BasicNack{}, 0},
		"nack multiple, future": {&amqpwire.BasicNack{DeliveryTag: 5, Multiple: true}, 5},
		"reject, zero":          {&amqpwire.BasicReject{}, 0},
		"reject, already acked": {&amqpwire.BasicReject{DeliveryTag: 1, Requeue: true}, 1},
	}, func(t *testing.T, c mistake) {
		ch, s := connect(t), open(t)
		queue := ch.queue(durable, "a b c d")
		s.call(1, &amqpwire.BasicConsume{Queue: queue})
		for range 4 {
			s.delivery()
		}
		s.write(method(1, &amqpwire.BasicAck{DeliveryTag: 1}), method(1, &amqpwire.BasicAck{DeliveryTag: 3}), method(1, c.method))
		s.expectChannelClose(1, amqpwire.PreconditionFailed, fmt.Sprint("unknown delivery tag ", c.tag), c.method.ID())
		s.send(1, &amqpwire.ChannelCloseOk{})
		ch.expectQueue(queue, "b' d'")
	})
}

func TestAutoAckedDeliveryIsGoneAtOnce(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue, worker := ch.queue(k, "a b c"), ch.sibling()
		worker.prefetch(1)
		must(t, worker.consumeAutoAck(queue).expect("a b c").Ack(false))
		worker.expectRefusal(amqpwire.PreconditionFailed, "unknown delivery tag 3")
		eventually(t, "consumers", func() int { return ch.inspect(queue).Consumers }, 0)
		ch.expectQueue(queue, "")
	})
}

func TestDroppedConnectionGivesBackWhatItHeld(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch, worker := connect(t), connect(t)
		queue := ch.queue(k, "a b c d")
		worker.prefetch(3)
		worker.consume(queue, nil).expect("a b c")
		must(t, worker.tcp.Close())
		ch.expectQueue(queue, "a' b' c' d")
	})
}

func TestQuorumQueueCountsDeliveries(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue, holder := ch.queue(quorum, "job"), ch.sibling()
	expectCount := func(got map[string]any, want any) {
		t.Helper()
		equal(t, "x-delivery-count", got["x-delivery-count"], want)
	}
	expectCount(holder.get(queue).Headers, nil)
	must(t, holder.Nack(1, false, true))
	expectCount(holder.get(queue).Headers, int64(1))
	must(t, holder.Reject(2, true))
	worker := holder.consume(queue, nil)
	expectCount(worker.next().Headers, int64(2))
	must(t, holder.recoverAll())
	expectCount(worker.next().Headers, int64(3))
	must(t, holder.Close())
	expectCount(ch.get(queue).Headers, int64(4))
}

func TestClassicQueueAddsNoHeaderToARedelivery(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "job")
	must(t, ch.get(queue).Reject(true))
	equal(t, "headers", len(ch.get(queue).Headers), 0)
}
