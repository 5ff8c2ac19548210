package blackbox

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const replyTo = "amq.rabbitmq.reply-to"

// request starts a reply consumer and sends a request, and returns the address that its server sees.
func (c *channel) request() (replies consumer, address string) {
	c.t.Helper()
	queue := c.queue(durable, "")
	replies = c.consumeAutoAck(replyTo)
	c.publish("", queue, amqp.Publishing{ReplyTo: replyTo})
	address = c.sibling().get(queue).ReplyTo
	if !strings.HasPrefix(address, replyTo+".") {
		c.t.Fatalf("reply_to arrived as %q", address)
	}
	return replies, address
}

func TestRepliesReachTheChannelThatAsked(t *testing.T) {
	t.Parallel()
	client, server := connect(t), connect(t)
	first, firstAddress := client.request()
	second, secondAddress := client.sibling().request()
	server.put(secondAddress, "two")
	server.put(firstAddress, "one more")
	second.expect("two")
	reply := first.expect("one more")
	equal(t, "route", [2]string{reply.Exchange, reply.RoutingKey}, [2]string{"", firstAddress})
	equal(t, "delivery tag", reply.DeliveryTag, 2)
	equal(t, "returned", server.returned(), "")
}

func TestRepliesTravelOnlyThroughTheDefaultExchange(t *testing.T) {
	t.Parallel()
	server := connect(t)
	replies, address := connect(t).request()
	server.publish("amq.direct", address, persistent("astray"))
	server.publish("", uniqueName(), withHeaders("copied", amqp.Table{"CC": []any{address}}))
	replies.expect("copied")
	equal(t, "returned", server.returned(), "astray")
}

func TestReplyAddressLivesAsLongAsItsConsumer(t *testing.T) {
	each(t, map[string]func(consumer) error{
		"cancelled":          func(c consumer) error { return c.on.Cancel(c.tag, false) },
		"channel closed":     func(c consumer) error { return c.on.Close() },
		"connection dropped": func(c consumer) error { return c.on.tcp.Close() },
	}, func(t *testing.T, end func(consumer) error) {
		server := connect(t)
		replies, address := connect(t).request()
		equal(t, "address", server.inspect(address), amqp.Queue{Name: address, Consumers: 1})
		must(t, end(replies))
		eventually(t, "address exists", func() bool { return server.hasQueue(address) }, false)
		server.put(address, "late") // still confirmed
	})
}

func TestNewReplyConsumerGetsNoOldReplies(t *testing.T) {
	t.Parallel()
	client, server := connect(t), connect(t)
	old, oldAddress := client.request()
	old.cancel()
	replies, address := client.request()
	server.put(oldAddress, "stale")
	server.put(address, "fresh")
	replies.expect("fresh")
}

func TestReplyInATransactionWaitsForCommit(t *testing.T) {
	t.Parallel()
	server := connect(t).transactional()
	replies, address := connect(t).request()
	server.put(address, "withdrawn")
	must(t, server.TxRollback())
	server.put(address, "final")
	must(t, server.TxCommit())
	replies.expect("final")
}

func TestReplyToIsNoRealQueue(t *testing.T) {
	t.Parallel()
	s, declared := open(t), &amqpwire.QueueDeclareOk{Queue: replyTo, ConsumerCount: 1}
	equal[amqpwire.Method](t, "reply", s.call(1, &amqpwire.QueueDeclare{Queue: replyTo}), declared)
	equal[amqpwire.Method](t, "reply", s.call(1, &amqpwire.QueueDeclare{Queue: replyTo, Passive: true}), declared)
	s.call(1, &amqpwire.QueueDelete{Queue: replyTo})
	expectRefusals(t, allRefused(amqpwire.NotFound, "no "+described(t, "queue", replyTo), []amqpwire.Method{
		&amqpwire.BasicGet{Queue: replyTo}, &amqpwire.QueuePurge{Queue: replyTo}, &amqpwire.QueueBind{Queue: replyTo, Exchange: "amq.direct"},
	})...)

	ch := connect(t)
	ch.put(replyTo, "bare")
	ch.put(replyTo+".junk", "invented")
	equal(t, "returned", ch.returned(), "bare invented")
}

func TestInventedReplyAddressIsNotFound(t *testing.T) {
	t.Parallel()
	onlyUsagi(t, "RabbitMQ's channel crashes, with 541")
	equal(t, "address exists", connect(t).hasQueue(replyTo+".junk"), false)
}

func TestChannelHasOneReplyConsumerThatNeverAcks(t *testing.T) {
	t.Parallel()
	expectRefusals(t, refusal{&amqpwire.BasicConsume{Queue: replyTo}, amqpwire.PreconditionFailed, "reply consumer cannot acknowledge"})
	s, consume := open(t), &amqpwire.BasicConsume{Queue: replyTo, NoAck: true}
	s.call(1, consume)
	s.send(1, consume)
	s.expectChannelClose(1, amqpwire.PreconditionFailed, "reply consumer already set", amqpwire.IDBasicConsume)
}

func TestRequestNeedsAReplyConsumerOnItsChannel(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	ch.consumeAutoAck(replyTo)
	cancelled := ch.unconfirmed()
	cancelled.consumeAutoAck(replyTo).cancel()
	for _, client := range []*channel{ch.unconfirmed(), ch.transactional(), cancelled} {
		client.publish("", uniqueName(), amqp.Publishing{ReplyTo: replyTo})
		client.expectRefusal(amqpwire.PreconditionFailed, "fast reply consumer does not exist")
	}
}
