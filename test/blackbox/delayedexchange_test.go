package blackbox

import (
	"fmt"
	"path"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	delayedMessage = "x-delayed-message"
	needsPlugin    = "RabbitMQ needs a plugin"
)

func (c *channel) delayedExchange(routing string) string {
	c.t.Helper()
	return c.exchange(delayedMessage, amqp.Table{"x-delayed-type": routing})
}

func postponed(body string, by time.Duration) amqp.Publishing {
	return carrying(persistent(body), "x-delay", by.Milliseconds())
}

func TestDelayedExchangeRoutesAsItsTypeWhenDue(t *testing.T) {
	type binding struct {
		match, miss string
		args        amqp.Table
	}
	each(t, map[string]binding{
		"direct":  {match: "eu.paid", miss: "eu.*"},
		"topic":   {match: "*.paid", miss: "us.#"},
		"headers": {args: amqp.Table{"tenant": "acme"}},
	}, func(t *testing.T, b binding) {
		onlyUsagi(t, needsPlugin)
		ch := connect(t)
		exchange := ch.delayedExchange(path.Base(t.Name()))
		worker := ch.consume(ch.bound(exchange, b.match, b.args), nil)
		other := ch.bound(exchange, b.miss, amqp.Table{"tenant": "other"})
		ch.publish(exchange, "eu.paid", carrying(postponed("hour", distant), "tenant", "acme"))
		start := time.Now()
		ch.publish(exchange, "eu.paid", carrying(postponed("soon", brief), "tenant", "acme"))
		got := worker.expect("soon")
		notBefore(t, "delivery", start.Add(brief))
		equal(t, "route", got.Exchange+" "+got.RoutingKey, exchange+" eu.paid")
		equal(t, "headers", fmt.Sprint(got.Headers), fmt.Sprint(amqp.Table{"tenant": "acme", "x-delay": -brief.Milliseconds()}))
		equal(t, "returned", ch.returned(), "")
		ch.expectQueue(other, "")
	})
}

func TestDelayedExchangeRoutesTheRestAtOnce(t *testing.T) {
	eachKind(t, onAll(needsPlugin), func(t *testing.T, ch *channel, k kind) {
		exchange, queue := ch.delayedExchange("direct"), ch.queue(k, "")
		must(t, ch.QueueBind(queue, "key", exchange, false, nil))
		for _, message := range []amqp.Publishing{postponed("zero", 0), postponed("negative", -distant), persistent("plain")} {
			ch.publish(exchange, "key", message)
		}
		ch.publish(exchange, "other", persistent("unroutable"))
		equal(t, "returned", ch.returned(), "unroutable")
		ch.send(queue, postponed("elsewhere", distant))
		ch.expectQueue(queue, "zero negative plain elsewhere")
	})
}

func TestDelayedExchangeUsesTheBindingsOfTheDueMoment(t *testing.T) {
	eachKind(t, onAll(needsPlugin), func(t *testing.T, ch *channel, k kind) {
		var before, after string
		inTime(func(delay time.Duration) {
			exchange := ch.delayedExchange("fanout")
			before, after = ch.bound(exchange, "", nil), ch.queue(k, "")
			ch.publish(exchange, "", postponed("job", delay))
			must(t, ch.QueueUnbind(before, "", exchange, nil))
			must(t, ch.QueueBind(after, "", exchange, false, nil))
		})
		ch.expectQueue(after, "job")
		ch.expectQueue(before, "")
	})
}

func TestDeletedExchangeDropsWhatItHolds(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, needsPlugin)
	ch := connect(t)
	exchange, queue := ch.delayedExchange("fanout"), ch.queue(durable, "")
	ch.publish(exchange, "", postponed("dropped", brief))
	equal(t, "returned", ch.returned(), "")
	must(t, ch.ExchangeDelete(exchange, false, false))
	must(t, ch.ExchangeDeclare(exchange, delayedMessage, true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, ch.QueueBind(queue, "", exchange, false, nil))
	ch.publish(exchange, "", postponed("new", brief))
	ch.hold(queue, "new")
	ch.expectQueue(queue, "")
}

func TestDueMessageMeetsItsQueuesRules(t *testing.T) {
	eachKind(t, onAll(needsPlugin), func(t *testing.T, ch *channel, k kind) {
		exchange := ch.delayedExchange("fanout")
		queue, dead := ch.withDeadLetters(k, "")
		must(t, ch.QueueBind(queue, "", exchange, false, nil))
		start := thisMillisecond()
		ch.publish(exchange, "", expiring(postponed("job", brief), brief))
		letter := ch.get(dead)
		notBefore(t, "expiry", start.Add(2*brief))
		equal(t, "deaths", deaths(letter), []death{{queue, "expired", 1}})
		equal[any](t, "exchange", letter.Headers["x-first-death-exchange"], exchange)
	})
}

func TestDelayedExchangeNeedsAType(t *testing.T) {
	each(t, map[string]amqp.Table{
		"absent": nil, "number": {"x-delayed-type": 1}, "itself": {"x-delayed-type": delayedMessage},
	}, func(t *testing.T, args amqp.Table) {
		onlyUsagi(t, needsPlugin)
		ch, name := connect(t), exchangeName(t)
		equal(t, "declared", ch.ExchangeDeclare(name, delayedMessage, true, false, false, false, args) == nil, false)
		ch.expectMentions("x-delayed-type")
		equal(t, "exchange exists", ch.hasExchange(name), false)
	})
}
