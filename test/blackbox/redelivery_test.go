package blackbox

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const (
	deliveryLimit   = "x-delivery-limit"
	deliveryCount   = "x-delivery-count"
	consumerTimeout = "x-consumer-timeout"
)

var noLimit = onClassic("RabbitMQ's classic queues refuse x-delivery-limit")

// returns are the ways in which a channel gives back the one delivery that it holds.
var returns = map[string]func(*channel, amqp.Delivery) error{
	"nack":    func(_ *channel, d amqp.Delivery) error { return d.Nack(false, true) },
	"reject":  func(_ *channel, d amqp.Delivery) error { return d.Reject(true) },
	"recover": func(c *channel, _ amqp.Delivery) error { return c.recoverAll() },
	"close":   func(c *channel, _ amqp.Delivery) error { return c.Close() },
	"drop":    func(c *channel, _ amqp.Delivery) error { return c.tcp.Close() },
}

// expectReturns checks x-delivery-count, which a first delivery lacks.
func expectReturns(t *testing.T, delivery amqp.Delivery, count int) {
	t.Helper()
	var want any
	if count > 0 {
		want = int64(count)
	}
	equal(t, deliveryCount, delivery.Headers[deliveryCount], want)
	equal(t, "redelivered", delivery.Redelivered, count > 0)
}

func TestEveryReturnCountsOnceTowardsTheLimit(t *testing.T) {
	eachKind(t, noLimit, func(t *testing.T, ch *channel, k kind) {
		queue, dead := ch.withDeadLetters(k.with(deliveryLimit, len(returns)-1), "")
		ch.send(queue, carrying(persistent("poison"), "tenant", "acme"))
		count := 0
		for _, way := range []string{"close", "nack", "drop", "reject", "recover"} {
			worker := connect(t)
			delivery := worker.get(queue)
			expectReturns(t, delivery, count)
			equal(t, "own header", delivery.Headers["tenant"], "acme")
			must(t, returns[way](worker, delivery))
			count++
		}
		letter := ch.get(dead)
		equal(t, "deaths", deaths(letter), []death{{queue, "delivery_limit", 1}})
		expectReturns(t, letter, 0)
		ch.expectQueue(queue, "")
	})
}

func TestCancelAndCloseAfterANackAddNothingToTheCount(t *testing.T) {
	eachKind(t, noLimit, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(deliveryLimit, 5), "job")
		worker := ch.sibling().consume(queue, nil)
		job := worker.next()
		worker.cancel()
		must(t, job.Nack(true, true))
		must(t, worker.on.recoverAll())
		must(t, worker.on.Close())
		expectReturns(t, ch.get(queue), 1)
	})
}

func TestPoisonMessageMakesWayForTheNext(t *testing.T) {
	eachKind(t, noLimit, func(t *testing.T, ch *channel, k kind) {
		queue := ch.queue(k.with(deliveryLimit, 0), "poison next")
		ch.prefetch(1)
		worker := ch.consume(queue, nil)
		must(t, worker.expect("poison").Reject(true))
		expectReturns(t, worker.expect("next"), 0)
		ch.expectQueue(queue, "")
	})
}

func TestOnlyQuorumQueuesHaveADefaultLimit(t *testing.T) {
	type outcome struct {
		kind    kind
		counted bool
		left    string
		dead    string
	}
	each(t, map[string]outcome{
		"quorum":    {quorum, true, "", "job"},
		"unlimited": {quorum.with(deliveryLimit, -1), true, "job'", ""},
		"classic":   {durable, false, "job'", ""},
	}, func(t *testing.T, want outcome) {
		ch := connect(t)
		queue, dead := ch.withDeadLetters(want.kind, "job")
		for count := range 21 {
			job := ch.get(queue)
			if want.counted {
				expectReturns(t, job, count)
			} else {
				equal(t, deliveryCount, job.Headers[deliveryCount], nil)
			}
			must(t, job.Nack(false, true))
		}
		ch.expectQueue(dead, want.dead)
		ch.expectQueue(queue, want.left)
	})
}

func TestCountBelongsToTheQueue(t *testing.T) {
	eachKind(t, noLimit, func(t *testing.T, ch *channel, k kind) {
		k = k.with(deliveryLimit, 5)
		exchange, one, other := exchangeName(t), ch.queue(k, ""), ch.queue(k, "")
		ch.connectFanout(exchange, one, other)
		ch.publish(exchange, "", persistent("shared"))
		must(t, ch.get(one).Reject(true))
		expectReturns(t, ch.get(one), 1)
		expectReturns(t, ch.get(other), 0)
	})
}

var slowToTimeOut = onAll("RabbitMQ looks for overdue deliveries once a minute, and ignores the consumer's argument")

func timedOut(channel int, limit time.Duration) string {
	return fmt.Sprintf("delivery acknowledgement on channel %d timed out. Timeout value used: %d ms.*", channel, limit.Milliseconds())
}

func TestOverdueDeliveryClosesItsChannel(t *testing.T) {
	type timeout struct {
		queue time.Duration
		take  func(*channel, string)
	}
	for name, c := range map[string]timeout{
		"get":     {brief, func(c *channel, queue string) { c.get(queue) }},
		"consume": {brief, func(c *channel, queue string) { c.consume(queue, nil) }},
		"consumer's own": {distant, func(c *channel, queue string) {
			c.consume(queue, amqp.Table{consumerTimeout: brief.Milliseconds()})
		}},
		"after one with longer": {brief, func(c *channel, queue string) {
			c.get(c.queue(durable.withTime(consumerTimeout, distant), "patient"))
			c.get(queue)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, slowToTimeOut, func(t *testing.T, ch *channel, k kind) {
				queue := ch.queue(k.withTime(consumerTimeout, c.queue).with(deliveryLimit, 5), "job")
				worker, start := connect(t), thisMillisecond()
				c.take(worker, queue)
				worker.expectRefusal(amqpwire.PreconditionFailed, timedOut(1, brief))
				notBefore(t, "timeout", start.Add(brief))
				expectReturns(t, ch.consumeAutoAck(queue).next(), 1)
			})
		})
	}
}

func TestTimeoutSparesThoseWhoOweNothingYet(t *testing.T) {
	eachKind(t, slowToTimeOut, func(t *testing.T, ch *channel, k kind) {
		k = k.withTime(consumerTimeout, brief)
		ch.consumeAutoAck(ch.queue(k, "settled")).expect("settled")
		ch.consume(ch.queue(k, ""), nil)
		slow := ch.consume(ch.queue(k, "slow"), amqp.Table{consumerTimeout: distant.Milliseconds()}).expect("slow")
		time.Sleep(3 * brief)
		must(t, slow.Ack(false))
		ch.sync()
	})
}

func TestTimeoutRunsFromTheOldestUnsettledDelivery(t *testing.T) {
	eachKind(t, slowToTimeOut, func(t *testing.T, ch *channel, k kind) {
		queue, s := ch.queue(k.withTime(consumerTimeout, 4*brief), "acked held"), open(t)
		get := method(1, &amqpwire.BasicGet{Queue: queue})
		s.write(get, method(1, &amqpwire.BasicAck{DeliveryTag: 1}))
		time.Sleep(brief)
		start := thisMillisecond()
		s.write(get)
		for range 2 {
			expect[*amqpwire.BasicGetOk](s, 1)
			s.content()
		}
		s.expectChannelClose(1, amqpwire.PreconditionFailed, timedOut(1, 4*brief), noMethod)
		notBefore(t, "timeout", start.Add(4*brief))
	})
}
