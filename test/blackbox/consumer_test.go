package blackbox

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const singleActive = "x-single-active-consumer"

func priority(n any) amqp.Table { return amqp.Table{"x-priority": n} }

func TestRoundRobin(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "")
		workers := []consumer{ch.consume(queue, nil), ch.sibling().consume(queue, nil), connect(t).consume(queue, nil)}
		eventually(t, "consumers", func() int { return ch.inspect(queue).Consumers }, len(workers))
		ch.put(queue, "1 1 1 2 2 2 3 3 3")
		for _, worker := range workers {
			worker.expect("1 2 3")
		}
	})
}

func TestFullConsumerIsPassedOver(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch, slow := connect(t), connect(t)
		queue := ch.queue(k, "a")
		slow.prefetch(1)
		slow.consume(queue, nil).expect("a")
		fast := ch.consume(queue, nil)
		ch.put(queue, "b c d")
		fast.expect("b c d")
	})
}

func TestConsumerTags(t *testing.T) {
	t.Parallel()
	s, queue := open(t), connect(t).queue(durable, "")
	first, second := s.call(1, &amqpwire.BasicConsume{Queue: queue}), s.call(1, &amqpwire.BasicConsume{Queue: queue})
	tag := first.(*amqpwire.BasicConsumeOk).ConsumerTag
	if !strings.HasPrefix(tag, "amq.ctag-") || tag == second.(*amqpwire.BasicConsumeOk).ConsumerTag {
		t.Fatalf("the server chose the tags %+v and %+v", first, second)
	}
	equal[amqpwire.Method](t, "reply", s.call(1, &amqpwire.BasicCancel{ConsumerTag: "unknown"}), &amqpwire.BasicCancelOk{ConsumerTag: "unknown"})

	mine := &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "mine"}
	s.call(1, mine)
	s.call(2, &amqpwire.ChannelOpen{})
	s.call(2, mine)
	s.call(1, &amqpwire.BasicCancel{ConsumerTag: "mine"})
	s.call(1, mine)
	s.send(1, mine)
	s.expectClose(amqpwire.NotAllowed, "attempt to reuse consumer tag 'mine'", amqpwire.IDBasicConsume)
}

func TestNoLocalIsIgnored(t *testing.T) {
	t.Parallel()
	s, queue := open(t), connect(t).queue(durable, "")
	s.call(1, &amqpwire.BasicConsume{Queue: queue, NoLocal: true})
	s.write(s.message(1, queue, noProperties, []byte("own")))
	_, body := s.delivery()
	equal(t, "body", string(body), "own")
}

func TestCancelledConsumerMayStillSettle(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "a b")
		worker := ch.consume(queue, nil)
		worker.expect("a b")
		worker.cancel()
		ch.put(queue, "c")
		ch.expectQueue(queue, "c")
		must(t, ch.Ack(1, false))
		must(t, ch.Reject(2, true))
		ch.expectQueue(queue, "b'")
	})
}

func TestDeletingAQueueNotifiesItsConsumers(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch, s := connect(t), dial(t).logIn("consumer_cancel_notify").tune(defaultTuning).open()
		queue := ch.queue(k, "")
		s.call(1, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "c"})
		_, err := ch.QueueDelete(queue, false, false, false)
		must(t, err)
		equal(t, "notice", *expect[*amqpwire.BasicCancel](s, 1), amqpwire.BasicCancel{ConsumerTag: "c", NoWait: true})
		s.call(1, &amqpwire.BasicConsume{Queue: ch.queue(k, ""), ConsumerTag: "c"})
	})
}

func TestCancelNoticeNeedsTheCapability(t *testing.T) {
	t.Parallel()
	s, queue := open(t), connect(t).queue(durable, "")
	s.call(1, &amqpwire.BasicConsume{Queue: queue})
	s.call(1, &amqpwire.QueueDelete{Queue: queue})
	s.sync(1)
}

func TestExclusiveConsumer(t *testing.T) {
	each(t, classicKinds, func(t *testing.T, k kind) {
		s, queue := open(t), connect(t).queue(k, "")
		inUse := described(t, "queue", queue) + " in exclusive use"
		shared, sole := &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "c"}, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "c", Exclusive: true}

		s.call(1, sole)
		expectRefusals(t, refusal{shared, amqpwire.AccessRefused, inUse}, refusal{sole, amqpwire.AccessRefused, inUse})
		s.call(1, &amqpwire.BasicCancel{ConsumerTag: "c"})
		s.call(1, shared)
		expectRefusals(t, refusal{sole, amqpwire.AccessRefused, inUse})
	})
}

func TestConsumerPriority(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "")
		ch.prefetch(2)
		low, high, usual := ch.consume(queue, priority(int8(-1))), ch.consume(queue, priority(int64(5))), ch.consume(queue, nil)
		ch.put(queue, "a b c d e f g")
		held := high.expect("a b")
		usual.expect("c d")
		low.expect("e f")
		must(t, held.Ack(false))
		high.expect("g")
	})
}

func TestSingleActiveConsumerHandsOverInOrder(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k.with(singleActive, true), "a")
		first := ch.consume(queue, nil)
		first.expect("a")
		second := connect(t).consume(queue, nil)
		second.on.put(queue, "b") // once this is confirmed, the second is surely in line
		third := ch.consume(queue, nil)
		ch.put(queue, "c")
		first.expect("b c")

		// What the first holds stays with it, and does not hold up the second.
		first.cancel()
		ch.put(queue, "d e")
		second.expect("d e")

		must(t, second.on.tcp.Close())
		third.expect("d' e'")
	})
}

func TestWaitingConsumersGetNothingWhileTheActiveOneIsFull(t *testing.T) {
	each(t, classicKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k.with(singleActive, true), "a b c")
		ch.prefetch(1)
		active := ch.consume(queue, nil)
		ch.consume(queue, priority(int32(9))) // on a classic queue, priority displaces no one
		equal(t, "consumers", ch.inspect(queue).Consumers, 2)
		must(t, active.expect("a").Ack(false))
		active.expect("b")
		ch.expectQueue(queue, "c")
	})
}

func TestConsumersThatLeaveTogetherHandNothingToEachOther(t *testing.T) {
	onlyUsagi(t, "RabbitMQ closes a connection's channels one by one")
	for _, closing := range []string{"channel", "connection"} {
		t.Run(closing, func(t *testing.T) {
			each(t, allKinds, func(t *testing.T, k kind) {
				ch, leaver := connect(t), connect(t)
				queue := ch.queue(k.with(singleActive, true), "a b")
				leaver.prefetch(1)
				leaver.consume(queue, nil).expect("a")
				next, leave := func() *channel { return leaver }, leaver.Close
				if closing == "connection" {
					next, leave = leaver.sibling, leaver.conn.Close
				}
				for range 20 { // since they are cancelled in no order
					next().consumeAutoAck(queue)
				}
				must(t, leave())
				ch.expectQueue(queue, "a' b")
			})
		})
	}
}

func TestHigherPriorityTakesOverAQuorumQueueOnceAllIsSettled(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(quorum.with(singleActive, true), "a")
	held := ch.consume(queue, nil).expect("a")
	high := ch.consume(queue, priority(int32(9)))
	ch.put(queue, "b")
	ch.expectReady(queue, 1)
	must(t, held.Ack(false))
	high.expect("b")
}

func TestSingleActiveConsumerCannotBeExclusive(t *testing.T) {
	t.Parallel()
	queue := connect(t).queue(durable.with(singleActive, true), "")
	expectRefusals(t, refusal{&amqpwire.BasicConsume{Queue: queue, Exclusive: true}, amqpwire.AccessRefused,
		described(t, "queue", queue) + " in exclusive use"})
}
