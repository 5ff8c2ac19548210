package blackbox

import (
	"testing"
	"time"
)

// An obstacle keeps dead letters that are sent to an exchange from reaching a queue, until it is cleared.
type obstacle func(c *channel, exchange, target string) (unblock func())

// obstacles are named for the cause that the broker logs.
var obstacles = map[string]obstacle{
	"dead-letter exchange does not exist": func(c *channel, exchange, target string) func() {
		c.declare(target, durable)
		return func() { c.connectFanout(exchange, target) }
	},
	"no route": func(c *channel, exchange, target string) func() {
		c.declare(target, durable)
		c.connectFanout(exchange)
		return func() { c.connectFanout(exchange, target) }
	},
	"queue is full": func(c *channel, exchange, target string) func() {
		c.declare(target, durable.refusingPast(2))
		c.connectFanout(exchange, target)
		c.put(target, "x y")
		return func() { c.purge(target) }
	},
}

func (c *channel) connectFanout(exchange string, queues ...string) {
	c.t.Helper()
	must(c.t, c.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	for _, queue := range queues {
		must(c.t, c.QueueBind(queue, "", exchange, false, nil))
	}
}

func TestObstructedDeadLetterIsDroppedAndLogged(t *testing.T) {
	t.Parallel()
	for cause, obstruct := range obstacles {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			ch, exchange, target := connect(t), exchangeName(t), queueName(t)
			unblock := obstruct(ch, exchange, target)
			queue := ch.queue(durable.with(deadLetterExchange, exchange), "dropped kept")
			ch.discard(queue, "dropped")
			expectLogged(t, queue, cause) // nothing else says that the move has been tried
			ch.expectReady(queue, 1)
			unblock()
			ch.discard(queue, "kept")
			ch.expectQueue(target, "kept")
		})
	}
}

const slowToRetry = "RabbitMQ has at-least-once only on quorum queues, and tries again after minutes"

func (k kind) atLeastOnce(exchange string) kind {
	return k.with(deadLetterExchange, exchange).with("x-dead-letter-strategy", "at-least-once")
}

func TestAtLeastOnceWaitsOutAnObstacle(t *testing.T) {
	t.Parallel()
	for cause, obstruct := range obstacles {
		t.Run(cause, func(t *testing.T) {
			eachKind(t, onAll(slowToRetry), func(t *testing.T, ch *channel, k kind) {
				exchange, target := exchangeName(t), queueName(t)
				unblock := obstruct(ch, exchange, target)
				queue := ch.queue(k.atLeastOnce(exchange), "rejected")
				ch.discard(queue, "rejected")
				ch.send(queue, expiring(persistent("expired"), 0), persistent("alive"))
				ch.expectQueue(queue, "alive")
				unblock()
				got := map[string][]death{}
				for range 2 {
					letter := ch.get(target)
					got[shown(letter)] = deaths(letter)
				}
				equal(t, "dead letters", got, map[string][]death{"rejected": {{queue, "rejected", 1}}, "expired": {{queue, "expired", 1}}})
				ch.expectQueue(target, "")
				ch.expectQueue(queue, "")
			})
		})
	}
}

func TestAtLeastOnceGivesEachTargetOneCopy(t *testing.T) {
	eachKind(t, onAll(slowToRetry), func(t *testing.T, ch *channel, k kind) {
		exchange, full, roomy := exchangeName(t), ch.queue(durable.refusingPast(1), "resident"), ch.queue(durable, "")
		ch.connectFanout(exchange, full, roomy)
		queue := ch.queue(k.atLeastOnce(exchange), "job")
		ch.discard(queue, "job")
		ch.expectQueue(queue, "")
		ch.hold(full, "resident job")
		time.Sleep(1200 * time.Millisecond) // for one more attempt, which must not be made
		ch.expectQueue(roomy, "job")
		ch.expectQueue(full, "")
	})
}
