package blackbox

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const deduplicationHeader = "x-deduplication-header"

var noDeduplication = onAll(needsPlugin)

func (k kind) deduplicating() kind { return k.with("x-message-deduplication", true) }

func identified(body string, id any) amqp.Publishing {
	return carrying(persistent(body), deduplicationHeader, id)
}

func TestDuplicateIsConfirmedAndDropped(t *testing.T) {
	eachKind(t, noDeduplication, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.deduplicating(), "anonymous anonymous")
		ch.send(queue, identified("first", "a"), identified("again", "a"), identified("other", "b"))
		ch.expectQueue(queue, "anonymous anonymous first other")
		ch.send(queue, identified("consumed", "a"))
		equal(t, "returned", ch.returned(), "")
		ch.expectQueue(queue, "")
		ch.expectQueue(dead, "")
	})
}

func TestIdsCompareByValue(t *testing.T) {
	eachKind(t, noDeduplication, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.deduplicating(), "")
		ch.send(queue, identified("number", int8(7)), identified("wider", int64(7)), identified("text", "7"), identified("next", int32(8)))
		ch.expectQueue(queue, "number text next")
	})
}

func TestEachQueueRemembersForItself(t *testing.T) {
	eachKind(t, noDeduplication, func(t *testing.T, ch *channel, k kind) {
		exchange, knowing, fresh := exchangeName(t), ch.queue(k.deduplicating(), ""), ch.queue(k.deduplicating(), "")
		plain := ch.queue(k.with("x-message-deduplication", false), "")
		ch.connectFanout(exchange, knowing, fresh, plain)
		ch.send(knowing, identified("first", "a"))
		ch.publish(exchange, "", identified("second", "a"))
		ch.publish(exchange, "", identified("third", "a"))
		ch.expectQueue(knowing, "first")
		ch.expectQueue(fresh, "second")
		ch.expectQueue(plain, "second third")

		_, err := ch.QueueDelete(knowing, false, false, false)
		must(t, err)
		ch.declare(knowing, k.deduplicating())
		ch.send(knowing, identified("successor", "a"))
		ch.expectQueue(knowing, "successor")
	})
}

func TestCacheSizeForgetsTheOldestId(t *testing.T) {
	eachKind(t, noDeduplication, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.deduplicating().with("x-cache-size", 2), "")
		for _, id := range []string{"a", "b", "c", "b", "c", "a"} {
			ch.send(queue, identified(id, id))
		}
		ch.expectQueue(queue, "a b c a")
	})
}

func TestCacheTTLForgetsAnId(t *testing.T) {
	eachKind(t, noDeduplication, func(_ *testing.T, ch *channel, k kind) {
		var queue string
		var window time.Duration
		inTime(func(ttl time.Duration) {
			queue, window = ch.queue(k.deduplicating().withTime("x-cache-ttl", ttl), ""), ttl
			ch.send(queue, identified("first", "a"), identified("within", "a"))
		})
		time.Sleep(window + 2*time.Millisecond)
		ch.send(queue, identified("after", "a"))
		ch.expectQueue(queue, "first after")
	})
}

func TestDuplicatesInOneWrite(t *testing.T) {
	eachKind(t, noDeduplication, func(t *testing.T, ch *channel, k kind) {
		queue, s := ch.queue(k.deduplicating(), ""), open(t)
		message := func(body, id string) []byte {
			return s.message(1, queue, headerProperties(fieldtable.Table{}.With(deduplicationHeader, fieldtable.Text(id))), []byte(body))
		}
		s.write(message("first", "a"), message("again", "a"), message("last", "b"))
		ch.consume(queue, nil).expect("first last")
	})
}

func TestRacingPublishersLeaveOneOfEach(t *testing.T) {
	eachKind(t, noDeduplication, func(t *testing.T, ch *channel, k kind) {
		const ids = 200
		queue := ch.queue(k.deduplicating(), "")
		var racers errgroup.Group
		for range 4 {
			racer := connect(t).unconfirmed()
			racers.Go(func() error {
				for id := range ids {
					if err := racer.Publish("", queue, false, false, identified("m", id)); err != nil {
						return err
					}
				}
				return racer.Close()
			})
		}
		must(t, racers.Wait())
		equal(t, "messages", ch.purge(queue), ids)
	})
}

func TestOnlyACommittedIdIsRemembered(t *testing.T) {
	eachKind(t, noDeduplication, func(t *testing.T, ch *channel, k kind) {
		queue, full := ch.queue(k.deduplicating(), ""), ch.queue(durable.refusingPast(0), "")
		refused, tx := ch.transactional(), ch.transactional()
		refused.send(queue, identified("refused", "a"))
		refused.put(full, "excess")
		equal(t, "committed", refused.TxCommit() == nil, false)

		tx.send(queue, identified("abandoned", "a"))
		must(t, tx.TxRollback())
		tx.send(queue, identified("committed", "a"), identified("again", "a"), identified("overtaken", "b"))
		tx.sync()
		ch.send(queue, identified("outsider", "b"))
		must(t, tx.TxCommit())
		ch.expectQueue(queue, "outsider committed")
	})
}

func TestFullQueueConfirmsADuplicateAndForgetsWhatItRefused(t *testing.T) {
	eachKind(t, noDeduplication, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.deduplicating().refusingPast(1), "")
		ch.send(queue, identified("first", "a"), identified("again", "a"))
		ch.expectNack("", queue, identified("refused", "b"))
		ch.expectQueue(queue, "first")
		ch.send(queue, identified("resent", "b"))
		ch.expectQueue(queue, "resent")
	})
}

func TestDuplicatePushesNothingOut(t *testing.T) {
	eachKind(t, noDeduplication, func(_ *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.deduplicating().with("x-max-length", 1), "")
		ch.send(queue, identified("first", "a"), identified("again", "a"))
		ch.expectQueue(queue, "first")
	})
}

func TestMessageIsNoDuplicateOfItself(t *testing.T) {
	eachKind(t, noDeduplication, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.deduplicating().with(deadLetterExchange, "").with(retryMin, 1), "")
		ch.send(queue, delayed(identified("job", "a"), brief), identified("again", "a"))
		must(t, ch.get(queue).Reject(true))
		ch.discard(queue, "job'")
		letter := ch.get(queue)
		equal(t, "deaths", deaths(letter), []death{{queue, "rejected", 1}})
		equal(t, "id", letter.Headers[deduplicationHeader], "a")
		ch.expectQueue(queue, "")
	})
}
