package blackbox

import (
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const (
	deliverAfter = "x-deliver-after"
	deliverAt    = "x-deliver-at"
	year         = 365 * 24 * time.Hour
	ignoresDelay = "RabbitMQ delivers at once"
)

var noDelay = onAll(ignoresDelay)

func delayed(message amqp.Publishing, by time.Duration) amqp.Publishing {
	return carrying(message, deliverAfter, by.Milliseconds())
}

func TestDelayTakesAnyKindOfNumber(t *testing.T) {
	ms := brief.Milliseconds()
	each(t, map[string]any{
		"short": int16(ms), "int": int32(ms), "long": ms, "float": float32(ms), "double": float64(ms), "text": strconv.FormatInt(ms, 10),
	}, func(t *testing.T, delay any) {
		onlyUsagi(t, ignoresDelay)
		ch := connect(t)
		queue, headers := ch.queue(durable, ""), amqp.Table{deliverAfter: delay, "tenant": "acme"}
		worker, start := ch.consume(queue, nil), time.Now()
		ch.send(queue, withHeaders("later", headers))
		equal(t, "headers", worker.expect("later").Headers, headers)
		notBefore(t, "delivery", start.Add(brief))
	})
}

func TestDeliverAtIsNeverEarly(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		const count = 60
		queue, publisher, first := ch.queue(k, ""), ch.unconfirmed(), time.Now().Add(brief).UnixMilli()
		worker, due := ch.consumeAutoAck(queue), map[string]int64{}
		for n := range count {
			at := first + int64(n*37%count*3)
			due[strconv.Itoa(n)] = at
			forms := []any{at, float64(at), strconv.FormatInt(at, 10)}
			publisher.send(queue, carrying(persistent(strconv.Itoa(n)), deliverAt, forms[n%len(forms)]))
		}
		for range count {
			body := shown(worker.next())
			at, owed := due[body]
			equal(t, "message "+body+" is owed", owed, true)
			notBefore(t, "delivery", time.UnixMilli(at))
			delete(due, body)
		}
	})
}

func TestDelayThatIsOverMeansNow(t *testing.T) {
	eachKind(t, nil, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k, "")
		ch.send(queue, delayed(persistent("zero"), 0), delayed(persistent("negative"), -distant),
			carrying(persistent("past"), deliverAt, time.Now().Add(-distant).UnixMilli()), carrying(persistent("epoch"), deliverAt, 0))
		ch.put(queue, "plain")
		ch.expectQueue(queue, "zero negative past epoch plain")
	})
}

func TestInvalidDelayIsRefused(t *testing.T) {
	each(t, map[string]amqp.Table{
		"words":        {deliverAfter: "soon"},
		"boolean":      {deliverAfter: true},
		"array":        {deliverAt: []any{int64(1)}},
		"both":         {deliverAfter: 1, deliverAt: 1},
		"too long":     {deliverAfter: (101 * year).Milliseconds()},
		"huge":         {deliverAfter: 1e300},
		"not a number": {deliverAfter: "NaN"},
		"largest":      {deliverAfter: int64(1<<63 - 1)},
		"microseconds": {deliverAt: time.Now().UnixMicro()},
	}, func(t *testing.T, headers amqp.Table) {
		onlyUsagi(t, ignoresDelay)
		ch := connect(t)
		queue, publisher := ch.queue(durable, ""), ch.unconfirmed()
		publisher.send(queue, persistent("earlier"), withHeaders("refused", headers))
		var names []string
		for name := range headers {
			names = append(names, name)
		}
		publisher.expectMentions(names...)
		ch.expectQueue(queue, "earlier")
		equal(t, "messages held", ch.purge(queue), 0)
	})
}

func TestShortDelayNeverWaitsBehindALongOne(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k, "")
		worker := ch.consume(queue, nil)
		ch.send(queue, delayed(persistent("decades"), 99*year), delayed(persistent("hour"), distant), persistent("now"))
		worker.expect("now")
		for range 2 {
			ch.send(queue, delayed(persistent("soon"), brief))
			worker.expect("soon")
		}
		equal(t, "messages held", ch.purge(queue), 2)
	})
}

func TestEqualDelaysKeepTheirOrder(t *testing.T) {
	eachKind(t, noDelay, func(_ *testing.T, ch *channel, k kind) {
		queue, publisher := ch.queue(k, ""), ch.unconfirmed()
		var bodies []string
		for n := range 300 {
			bodies = append(bodies, strconv.Itoa(n))
			publisher.send(queue, delayed(amqp.Publishing{DeliveryMode: uint8(1 + n%2), Body: []byte(bodies[n])}, brief))
		}
		ch.consumeAutoAck(queue).expect(strings.Join(bodies, " "))
	})
}

func TestHeldMessageIsUnseenButNotForgotten(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		queue, held := ch.queue(k, ""), delayed(persistent("held"), distant)
		ch.send(queue, held)
		ch.expectQueue(queue, "")
		expectRefusals(t, refusal{&amqpwire.QueueDelete{Queue: queue, IfEmpty: true}, amqpwire.PreconditionFailed, described(t, "queue", queue) + " not empty"})
		ch.put(queue, "ready")
		equal(t, "messages purged", ch.purge(queue), 2)
		ch.send(queue, held, held, persistent("ready"))
		count, err := ch.QueueDelete(queue, false, false, false)
		must(t, err)
		equal(t, "messages deleted", count, 3)
	})
}

func TestRemovedMessageNeverFallsDue(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k, "")
		ch.send(queue, delayed(persistent("deleted"), brief))
		_, err := ch.QueueDelete(queue, false, false, false)
		must(t, err)
		ch.declare(queue, k)
		ch.send(queue, delayed(persistent("purged"), brief))
		equal(t, "messages purged", ch.purge(queue), 1)
		ch.send(queue, delayed(persistent("last"), brief))
		ch.hold(queue, "last")
		ch.expectQueue(queue, "")
	})
}

func TestDelayedMessageIsRoutedAtOnceToEachQueue(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		exchange, unbound, purged := exchangeName(t), ch.queue(k, ""), ch.queue(k, "")
		ch.connectFanout(exchange)
		ch.publish(exchange, "", delayed(persistent("unroutable"), brief))
		equal(t, "returned", ch.returned(), "unroutable")
		ch.connectFanout(exchange, unbound, purged)
		ch.publish(exchange, "key", delayed(persistent("routed"), brief))
		must(t, ch.QueueUnbind(unbound, "", exchange, nil))
		ch.purge(purged)
		latecomer, got := ch.bound(exchange, "", nil), ch.get(unbound)
		equal(t, "route", []string{shown(got), got.Exchange, got.RoutingKey}, []string{"routed", exchange, "key"})
		ch.expectQueue(latecomer, "")
		ch.expectQueue(purged, "")
	})
}

func TestTTLStartsWhenTheMessageIsDue(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.withTime(messageTTL, 2*brief), "")
		for ttl, message := range map[time.Duration]amqp.Publishing{2 * brief: persistent("m"), brief: expiring(persistent("m"), brief)} {
			start := thisMillisecond()
			ch.send(queue, delayed(message, brief))
			equal(t, "deaths", deaths(ch.get(dead)), []death{{queue, "expired", 1}})
			notBefore(t, "expiry", start.Add(brief+ttl))
		}
	})
}

func TestMessageIsDelayedOnlyOnce(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "")
		ch.send(queue, delayed(persistent("job"), brief))
		must(t, ch.get(queue).Reject(true))
		ch.put(queue, "behind")
		ch.discard(queue, "job' behind")
		letter := ch.get(dead)
		equal(t, "first dead letter", shown(letter), "job")
		equal[any](t, deliverAfter, letter.Headers[deliverAfter], brief.Milliseconds())
	})
}

func TestDueMessageTakesItsPriority(t *testing.T) {
	eachKind(t, noDelay, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(maxPriority, 9), "")
		ch.send(queue, ranked("backlog", 5), delayed(ranked("low", 1), brief), delayed(ranked("equal", 5), brief), delayed(ranked("urgent", 9), brief))
		ch.expectQueue(queue, "urgent backlog equal low")
	})
}

func TestHeldMessagesCountTowardsRejectPublish(t *testing.T) {
	for _, limit := range []string{"x-max-length", "x-max-length-bytes"} {
		t.Run(limit, func(t *testing.T) {
			eachKind(t, noDelay, func(_ *testing.T, ch *channel, k kind) {
				queue := ch.queue(k.with(limit, 2).with("x-overflow", "reject-publish"), "")
				ch.send(queue, delayed(persistent("a"), distant), delayed(persistent("b"), brief))
				ch.expectNack("", queue, persistent("x"))
				ch.expectNack("", queue, delayed(persistent("y"), distant))
				ch.expectQueue(queue, "b")
				ch.put(queue, "c")
				ch.expectNack("", queue, persistent("z"))
				ch.purge(queue)
				ch.put(queue, "d e")
			})
		})
	}
}

func TestDueMessagePushesOutTheHead(t *testing.T) {
	eachKind(t, noDelay, func(_ *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with("x-max-length", 1), "old")
		ch.send(queue, delayed(persistent("due"), brief))
		ch.expectQueue(dead, "old")
		ch.expectQueue(queue, "due")
	})
}

func TestOnlyACommittedMessageFallsDue(t *testing.T) {
	eachKind(t, noDelay, func(t *testing.T, ch *channel, k kind) {
		queue, tx := ch.queue(k, ""), ch.transactional()
		worker, start := ch.consume(queue, nil), time.Now()
		tx.send(queue, delayed(persistent("abandoned"), brief))
		must(t, tx.TxRollback())
		tx.send(queue, delayed(persistent("committed"), brief))
		must(t, tx.TxCommit())
		worker.expect("committed")
		notBefore(t, "delivery", start.Add(brief))
	})
}
