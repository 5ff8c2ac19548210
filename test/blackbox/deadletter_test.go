package blackbox

import (
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const deadLetterExchange = "x-dead-letter-exchange"

// A death is the gist of an entry of x-death.
type death struct {
	queue, reason string
	count         int64
}

func deathEntries(delivery amqp.Delivery) (entries []amqp.Table) {
	list, _ := delivery.Headers["x-death"].([]any)
	for _, item := range list {
		entry, _ := item.(amqp.Table)
		entries = append(entries, entry)
	}
	return entries
}

// deaths leaves zero whatever has the wrong type.
func deaths(delivery amqp.Delivery) (all []death) {
	for _, entry := range deathEntries(delivery) {
		var d death
		d.queue, _ = entry["queue"].(string)
		d.reason, _ = entry["reason"].(string)
		d.count, _ = entry["count"].(int64)
		all = append(all, d)
	}
	return all
}

func TestDeadLetterKeepsAllButItsExpiration(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		entrance, exit := ch.exchange("fanout", nil), ch.exchange("direct", nil)
		queue, dead := ch.queue(k.with(deadLetterExchange, exit), ""), ch.bound(exit, "order.paid", nil)
		must(t, ch.QueueBind(queue, "", entrance, false, nil))
		own := amqp.Table{"attempt": int16(3), "trace": amqp.Table{"spans": []any{"a", true}}, "zone": []byte{0, 255}}
		start := time.Now().Truncate(time.Second)
		ch.publish(entrance, "order.paid", amqp.Publishing{
			Headers: own, ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3,
			CorrelationId: "call", ReplyTo: "caller", Expiration: "3600000", MessageId: "id", Timestamp: time.Unix(1e9, 0),
			Type: "order", AppId: "shop", Body: noise(300_000),
		})
		want := ch.get(queue)
		must(t, want.Reject(false))
		got := ch.get(dead)

		equal(t, "deaths", deaths(got), []death{{queue, "rejected", 1}})
		died, _ := deathEntries(got)[0]["time"].(time.Time)
		if died.Before(start) || died.After(time.Now()) {
			t.Errorf("it died at %v, in a test that began at %v", died, start)
		}
		headers := amqp.Table{
			"x-death": []any{amqp.Table{
				"count": int64(1), "reason": "rejected", "queue": queue, "time": died,
				"exchange": entrance, "routing-keys": []any{"order.paid"}, "original-expiration": "3600000",
			}},
			"x-first-death-exchange": entrance, "x-first-death-queue": queue, "x-first-death-reason": "rejected",
			"x-last-death-exchange": entrance, "x-last-death-queue": queue, "x-last-death-reason": "rejected",
		}
		maps.Copy(headers, own)
		equal(t, "headers", got.Headers, headers)
		want.Headers, want.Expiration, want.Exchange, want.DeliveryTag = headers, "", exit, got.DeliveryTag
		want.Acknowledger, got.Acknowledger = nil, nil
		equal(t, "dead letter", got, want)
	})
}

func TestMultipleNackDeadLettersInOrder(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "acked a b c purged")
		mourner := connect(t).consumeAutoAck(dead)
		ch.hold(queue, "acked a b c")
		ch.purge(queue)
		must(t, ch.Ack(1, false))
		must(t, ch.Nack(4, true, false))
		mourner.expect("a b c")
		must(t, ch.Close())
		mourner.on.expectQueue(queue, "")
	})
}

func TestRejectDeadLettersOnlyAtCommit(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k, "job")
		tx := ch.transactional()
		tx.discard(queue, "job")
		must(t, tx.TxRollback())
		must(t, tx.Reject(1, false))
		tx.expectQueue(dead, "")
		must(t, tx.TxCommit())
		ch.expectQueue(dead, "job")
	})
}

func TestDeadLetterKeyReplacesEveryOriginalKey(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		exit := ch.exchange("direct", nil)
		copied, blind, renamed := ch.bound(exit, "cc", nil), ch.bound(exit, "bcc", nil), ch.bound(exit, "new", nil)
		k = k.with(deadLetterExchange, exit)
		for body, k := range map[string]kind{"own": k, "replaced": k.with("x-dead-letter-routing-key", "new")} {
			queue := ch.queue(k, "")
			ch.send(queue, withHeaders(body, amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}))
			ch.discard(queue, body)
		}
		letter := ch.get(renamed)
		equal(t, "body and key", shown(letter)+" "+letter.RoutingKey, "replaced new")
		equal[any](t, "recorded keys", deathEntries(letter)[0]["routing-keys"], []any{deaths(letter)[0].queue, "cc"})
		equal(t, "BCC", letter.Headers["BCC"], nil)
		ch.expectQueue(copied, "own")
		ch.expectQueue(blind, "own")
	})
}

func TestRetryLoopThroughAWaitingQueueCountsEachDeath(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		work := queueName(t)
		wait := ch.queue(k.with(messageTTL, 10).dyingInto(work), "")
		ch.declare(work, k.dyingInto(wait))
		worker := ch.consume(work, nil)
		ch.send(work, carrying(persistent("job"), "tenant", "acme"))
		job := worker.next()
		for round := int64(1); round <= 3; round++ {
			must(t, job.Reject(false))
			job = worker.next()
			equal(t, "deaths", deaths(job), []death{{wait, "expired", round}, {work, "rejected", round}})
			for name, want := range map[string]any{
				"tenant": "acme", "x-first-death-queue": work, "x-first-death-reason": "rejected",
				"x-last-death-queue": wait, "x-last-death-reason": "expired",
			} {
				equal(t, name, job.Headers[name], want)
			}
		}
	})
}

func TestPublishersOwnHistoryIsReplacedAtTheFirstDeath(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		dead := ch.queue(durable, "")
		queue := ch.queue(k.with(messageTTL, 0).dyingInto(dead), "")
		ch.send(queue, withHeaders("republished", amqp.Table{
			"x-death":             []any{amqp.Table{"queue": dead, "reason": "expired", "count": int64(7)}},
			"x-first-death-queue": dead,
		}))
		letter := ch.get(dead)
		equal(t, "deaths", deaths(letter), []death{{queue, "expired", 1}})
		equal[any](t, "first queue", letter.Headers["x-first-death-queue"], queue)
	})
}

func TestCycleIsCutOnlyForTheQueueThatClosesIt(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		exit, first := ch.exchange("fanout", nil), queueName(t)
		second, witness := ch.queue(k.with(messageTTL, 1).with(deadLetterExchange, exit), ""), ch.bound(exit, "", nil)
		ch.declare(first, k.with(messageTTL, 1).dyingInto(second))
		must(t, ch.QueueBind(first, "", exit, false, nil))
		ch.put(first, "circling")
		equal(t, "deaths", deaths(ch.get(witness)), []death{{second, "expired", 1}, {first, "expired", 1}})
		time.Sleep(brief)
		ch.expectQueue(witness, "")
	})
}

func TestRejectionIsNoCycle(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(deadLetterExchange, ""), "job")
		for range 3 {
			must(t, ch.get(queue).Reject(false))
		}
		equal(t, "deaths", deaths(ch.get(queue)), []death{{queue, "rejected", 3}})
	})
}

func TestOverflowIntoItselfEnds(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(deadLetterExchange, "").with("x-max-length", 1), "a b")
		ch.expectQueue(queue, "b")
		expectLogged(t, queue, "cycle")
	})
}

func TestDeadLetterObeysItsNewQueue(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, ch *channel, k kind) {
		second, third := ch.withDeadLetters(durable.with(maxPriority, 9).with("x-max-length", 1), "resident")
		first := ch.queue(k.dyingInto(second), "")
		ch.send(first, expiring(ranked("urgent", 9), 0))
		equal(t, "deaths", deaths(ch.get(third)), []death{{second, "maxlen", 1}, {first, "expired", 1}})
		ch.expectQueue(second, "resident")
	})
}
