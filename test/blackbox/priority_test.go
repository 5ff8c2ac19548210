package blackbox

import (
	"strconv"
	"testing"
	"time"
)

const maxPriority = "x-max-priority"

var noLevels = onQuorum("RabbitMQ's quorum queues refuse x-max-priority")

func TestHigherPriorityGoesFirst(t *testing.T) {
	eachKind(t, noLevels, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(maxPriority, 5), "none")
		ch.send(queue, ranked("low", 1), ranked("top", 5), ranked("beyond", 200), ranked("mid", 3), ranked("top2", 5), ranked("low2", 1))
		ch.hold(queue, "top")
		equal(t, "priority beyond the maximum", ch.get(queue).Priority, 200)
		ch.expectQueue(queue, "top2 mid low low2 none")
	})
}

func TestPrioritiesAreDistinctUpTo255(t *testing.T) {
	eachKind(t, noLevels, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(maxPriority, 255), "")
		for _, level := range []uint8{63, 254, 0, 128, 255, 64, 127} {
			ch.send(queue, ranked(strconv.Itoa(int(level)), level))
		}
		ch.consumeAutoAck(queue).expect("255 254 128 127 64 63 0")
	})
}

func TestPriorityMeansNothingToAPlainQueue(t *testing.T) {
	each(t, map[string]kind{"absent": durable, "zero": durable.with(maxPriority, 0)}, func(t *testing.T, k kind) {
		if k.args != nil {
			onlyUsagi(t, "RabbitMQ gives x-max-priority 0 two levels")
		}
		ch := connect(t)
		queue := ch.queue(k, "first")
		ch.send(queue, ranked("second", 9))
		ch.expectQueue(queue, "first second")
	})
}

func TestQuorumQueueServesTwoHighToOneNormal(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(quorum, "n1")
	ch.send(queue, ranked("n2", 4), ranked("n3", 0), ranked("h1", 5), ranked("h2", 200), ranked("h3", 5), ranked("h4", 9), ranked("h5", 5))
	ch.expectQueue(queue, "h1 h2 n1 h3 h4 n2 h5 n3")
}

func TestFullQuorumQueueDropsTwoHighToOneNormal(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(quorum.with("x-max-length", 1), "n1")
	ch.send(queue, ranked("h1", 5), ranked("h2", 5), ranked("h3", 5))
	ch.expectQueue(queue, "h3")
}

func TestUrgentMessageOvertakesTheBacklogOfABusyConsumer(t *testing.T) {
	eachKind(t, noLevels, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(maxPriority, 9), "a b")
		ch.prefetch(1)
		worker := ch.consume(queue, nil)
		busy := worker.expect("a")
		ch.send(queue, ranked("urgent", 9))
		must(t, busy.Ack(false))
		must(t, worker.expect("urgent").Ack(false))
		must(t, worker.expect("b").Ack(false))
		ch.send(queue, ranked("later", 4))
		worker.expect("later")
	})
}

func TestRequeuedMessageKeepsItsPlaceInItsPriority(t *testing.T) {
	eachKind(t, noLevels, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(maxPriority, 9), "low")
		ch.send(queue, ranked("a", 5), ranked("b", 5), ranked("c", 5))
		a, b := ch.get(queue), ch.get(queue)
		ch.send(queue, ranked("urgent", 9))
		must(t, b.Reject(true))
		must(t, a.Reject(true))
		ch.expectQueue(queue, "urgent a' b' c low")
	})
}

func TestOverflowDropsWhatWouldBeDeliveredNext(t *testing.T) {
	eachKind(t, noLevels, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with(maxPriority, 9).with("x-max-length", 2), "")
		ch.send(queue, ranked("three", 3), ranked("seven", 7), ranked("four", 4), ranked("zero", 0))
		ch.expectQueue(dead, "seven four")
		ch.expectQueue(queue, "three zero")
	})
}

func TestTTLIsCheckedAtTheHeadOfEveryPriority(t *testing.T) {
	eachKind(t, onAll("RabbitMQ looks only at the next message to be delivered"), func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with(maxPriority, 9), "")
		ch.send(queue, ranked("lasting", 5))
		for _, level := range []uint8{1, 9} {
			start := thisMillisecond()
			ch.send(queue, expiring(ranked("stale", level), brief))
			equal(t, "priority of the dead letter", ch.get(dead).Priority, level)
			notBefore(t, "expiry", start.Add(brief))
		}
		ch.expectQueue(queue, "lasting")
	})
}

func TestExpiredMessageOfALowerPriorityIsNeverDelivered(t *testing.T) {
	eachKind(t, noLevels, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with(maxPriority, 9), "")
		ch.send(queue, ranked("high", 9), expiring(ranked("stale", 5), time.Millisecond), ranked("low", 1))
		time.Sleep(brief)
		ch.consume(queue, nil).expect("high low")
		ch.expectQueue(dead, "stale")
	})
}

func TestPurgeEmptiesEveryPriority(t *testing.T) {
	eachKind(t, noLevels, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(maxPriority, 3), "none")
		ch.send(queue, ranked("held", 3), ranked("high", 3), ranked("low", 1))
		held := ch.get(queue)
		equal(t, "messages purged", ch.purge(queue), 3)
		ch.send(queue, ranked("new", 2))
		must(t, held.Reject(true))
		ch.expectQueue(queue, "held' new")
	})
}
