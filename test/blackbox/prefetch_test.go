package blackbox

import (
	"testing"
)

// These tests show that a consumer got no more than its share by finding the rest in the queue.

func TestEverySettlementFreesItsPlaceInTheWindow(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "a b c d e f g")
		ch.prefetch(2)
		worker := ch.consume(queue, nil)
		must(t, worker.expect("a b").Ack(false))
		must(t, worker.expect("c").Reject(false))
		must(t, worker.expect("d").Ack(true))
		worker.expect("e f")
		ch.expectQueue(queue, "g")
	})
}

func TestPrefetchIsFixedWhenAConsumerStarts(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "a b c d e f")
		ch.prefetch(1)
		early := ch.consume(queue, nil)
		first := early.expect("a")
		ch.prefetch(3)
		ch.consume(queue, nil).expect("b c d")
		must(t, first.Ack(false))
		early.expect("e")
		ch.expectQueue(queue, "f")
	})
}

func TestGlobalPrefetchSpansQueues(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		if k.args != nil {
			onlyUsagi(t, "RabbitMQ refuses global prefetch on quorum queues")
		}
		ch := connect(t)
		one, two := ch.queue(k, "a b"), ch.queue(durable, "x y z")
		ch.globalPrefetch(3)
		held := ch.consume(one, nil).expect("a b")
		second := ch.consume(two, nil)
		second.expect("x")
		must(t, held.Ack(false))
		second.expect("y")
		ch.expectQueue(two, "z")
	})
}

func TestGlobalPrefetchChangesAtOnce(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "a")
	worker := ch.consume(queue, nil)
	worker.expect("a")

	ch.globalPrefetch(2)
	ch.put(queue, "b c d e f g")
	worker.expect("b")
	ch.hold(queue, "c") // a get is neither limited nor counted

	ch.globalPrefetch(3)
	worker.expect("d")
	ch.hold(queue, "e")

	ch.globalPrefetch(0)
	worker.expect("f g")
}

func TestAckOfAGetFreesNoGlobalPrefetch(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "a b c")
	ch.globalPrefetch(1)
	ch.consume(queue, nil).expect("a")
	must(t, ch.get(queue).Ack(false))
	ch.expectQueue(queue, "c")
}

func TestGlobalPrefetchAddsToAnEarlierConsumerPrefetch(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "a b c d e")
	ch.prefetch(2)
	ch.globalPrefetch(3)
	ch.consume(queue, nil).expect("a b")
	ch.consume(queue, nil).expect("c")
	ch.expectQueue(queue, "d e")
}

func TestConsumerPrefetchReplacesAnEarlierGlobalPrefetch(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "a b c d e")
	ch.globalPrefetch(3)
	ch.prefetch(2)
	ch.consume(queue, nil).expect("a b")
	ch.consume(queue, nil).expect("c d")
	ch.expectQueue(queue, "e")
}

func TestAckForADeletedQueueFreesGlobalPrefetch(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	doomed, other := ch.queue(durable, "a"), ch.queue(durable, "x")
	ch.globalPrefetch(1)
	held := ch.consume(doomed, nil).expect("a")
	waiting := ch.consume(other, nil)
	_, err := ch.QueueDelete(doomed, false, false, false)
	must(t, err)
	must(t, held.Ack(false))
	waiting.expect("x")
}
