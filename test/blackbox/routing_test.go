package blackbox

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// publishKeys sends a message for each key, whose body is that key.
func (c *channel) publishKeys(exchange, keys string) {
	c.t.Helper()
	for key := range strings.FieldsSeq(keys) {
		c.publish(exchange, key, persistent(key))
	}
}

func TestDefaultExchangeReachesTheQueueOfThatName(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	named, other := ch.queue(durable, "mine"), ch.queue(durable, "")
	got := ch.get(named)
	equal(t, "route", [2]string{got.Exchange, got.RoutingKey}, [2]string{"", named})
	ch.expectQueue(other, "")
}

func TestDirectExchangeMatchesKeysExactly(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange("direct", nil)
	paid, alsoPaid, star := ch.bound(exchange, "paid", nil), ch.bound(exchange, "paid", nil), ch.bound(exchange, "*", nil)
	must(t, ch.QueueBind(alsoPaid, "sent", exchange, false, nil))
	ch.publishKeys(exchange, "paid Paid sent paid.late *")
	ch.expectQueue(paid, "paid")
	ch.expectQueue(alsoPaid, "paid sent")
	ch.expectQueue(star, "*")
	equal(t, "returned", ch.returned(), "Paid paid.late")
}

func TestFanoutCopiesAreIndependent(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange, queues := ch.exchange("fanout", nil), map[string]string{}
	for name, k := range allKinds {
		queues[name] = ch.queue(k, "")
		must(t, ch.QueueBind(queues[name], name, exchange, false, nil))
	}
	ch.publishKeys(exchange, "a b")
	must(t, ch.get(queues["durable"]).Ack(false))
	must(t, ch.get(queues["transient"]).Reject(true))
	ch.expectQueue(queues["durable"], "b")
	ch.expectQueue(queues["transient"], "a' b")
	ch.expectQueue(queues["quorum"], "a b")
}

func TestTopicPatterns(t *testing.T) {
	const keys = "eu eu.paid eu.fr.paid us.paid paid eu..paid eu. europe"
	type topic struct{ pattern, matches string }
	each(t, map[string]topic{
		"literal":            {"eu.paid", "eu.paid"},
		"star":               {"*", "eu paid europe"},
		"star, last":         {"eu.*", "eu.paid eu."},
		"star, empty word":   {"eu.*.paid", "eu.fr.paid eu..paid"},
		"hash":               {"#", keys},
		"hash, last":         {"eu.#", "eu eu.paid eu.fr.paid eu..paid eu."},
		"hash, first":        {"#.paid", "eu.paid eu.fr.paid us.paid paid eu..paid"},
		"hash, between":      {"eu.#.paid", "eu.paid eu.fr.paid eu..paid"},
		"hashes and stars":   {"#.*.#.*.#.*", "eu.fr.paid eu..paid"},
		"star within a word": {"eu*", ""},
	}, func(t *testing.T, c topic) {
		ch := connect(t)
		exchange := ch.exchange("topic", nil)
		queue := ch.bound(exchange, c.pattern, nil)
		ch.publishKeys(exchange, keys)
		ch.expectQueue(queue, c.matches)
	})
}

func TestEmptyTopicKeyHasNoWords(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange("topic", nil)
	empty, hash, star := ch.bound(exchange, "", nil), ch.bound(exchange, "#", nil), ch.bound(exchange, "*", nil)
	ch.publish(exchange, "", persistent("blank"))
	ch.expectQueue(empty, "blank")
	ch.expectQueue(hash, "blank")
	ch.expectQueue(star, "")
}

func TestHeadersMatching(t *testing.T) {
	type headers struct {
		mode    any
		matches string
	}
	each(t, map[string]headers{
		"by default": {nil, "plain full"},
		"all":        {"all", "plain full"},
		"any":        {"any", "half plain full"},
		"all-with-x": {"all-with-x", "full"},
		"any-with-x": {"any-with-x", "half x plain full"},
	}, func(t *testing.T, c headers) {
		ch := connect(t)
		exchange := ch.exchange("headers", nil)
		binding := amqp.Table{"region": "eu", "rush": true, "x-tier": "gold"}
		if c.mode != nil {
			binding["x-match"] = c.mode
		}
		queue := ch.bound(exchange, "ignored", binding)
		for _, message := range []amqp.Publishing{
			withHeaders("bare", nil),
			withHeaders("wrong", amqp.Table{"region": "us", "rush": false, "x-tier": "tin"}),
			withHeaders("half", amqp.Table{"region": "eu", "rush": false}),
			withHeaders("x", amqp.Table{"x-tier": "gold"}),
			withHeaders("plain", amqp.Table{"region": "eu", "rush": true, "extra": "fine"}),
			withHeaders("full", amqp.Table{"region": "eu", "rush": true, "x-tier": "gold"}),
		} {
			ch.publish(exchange, "", message)
		}
		ch.expectQueue(queue, c.matches)
	})
}

func TestHeadersBindingWithoutValues(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange("headers", nil)
	allOfNone := ch.bound(exchange, "", amqp.Table{"x-match": "all"})
	anyOfNone := ch.bound(exchange, "", amqp.Table{"x-match": "any"})
	present := ch.bound(exchange, "", amqp.Table{"trace": nil})
	ch.publish(exchange, "", withHeaders("bare", nil))
	ch.publish(exchange, "", withHeaders("traced", amqp.Table{"trace": "abc"}))
	ch.expectQueue(allOfNone, "bare traced")
	ch.expectQueue(anyOfNone, "")
	ch.expectQueue(present, "traced")
}

func TestHeaderNumbersMatchWhateverTheirWidth(t *testing.T) {
	type numbers struct{ same, other []any }
	each(t, map[string]numbers{
		"integers":  {[]any{int16(5), int8(5), uint8(5), int32(5), int64(5)}, []any{"5", int64(5 + 1<<32), 5.5}},
		"negative":  {[]any{int8(-1), int64(-1)}, []any{uint8(255)}},
		"fractions": {[]any{float32(2.5), 2.5}, []any{int32(2)}},
	}, func(t *testing.T, c numbers) {
		ch := connect(t)
		exchange := ch.exchange("headers", nil)
		queue := ch.bound(exchange, "", amqp.Table{"n": c.same[0]})
		for _, n := range c.same {
			ch.publish(exchange, "", withHeaders("same", amqp.Table{"n": n}))
		}
		equal(t, "returned", ch.returned(), "")
		for _, n := range c.other {
			ch.publish(exchange, "", withHeaders("other", amqp.Table{"n": n}))
		}
		ch.expectReady(queue, len(c.same))
	})
}

func TestUnbindRemovesOnlyThatBinding(t *testing.T) {
	each(t, map[string]string{"direct": "direct", "topic": "topic", "fanout": "fanout"}, func(t *testing.T, exchangeType string) {
		ch := connect(t)
		exchange, note := ch.exchange(exchangeType, nil), amqp.Table{"note": "second"}
		queue := ch.bound(exchange, "k", nil)
		must(t, ch.QueueBind(queue, "k", exchange, false, nil))
		must(t, ch.QueueBind(queue, "k", exchange, false, note))
		ch.publish(exchange, "k", persistent("both"))
		must(t, ch.QueueUnbind(queue, "k", exchange, nil))
		must(t, ch.QueueUnbind(queue, "never bound", exchange, nil))
		ch.publish(exchange, "k", persistent("one"))
		must(t, ch.QueueUnbind(queue, "k", exchange, note))
		ch.publish(exchange, "k", persistent("none"))
		ch.expectQueue(queue, "both one")
		equal(t, "returned", ch.returned(), "none")
	})
}

func TestExchangeBindingsFilterAtEveryStep(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	front, back := ch.exchange("topic", nil), ch.exchange("topic", nil)
	must(t, ch.ExchangeBind(back, "eu.*", front, false, nil))
	queue := ch.bound(back, "*.paid", nil)
	ch.publishKeys(front, "us.paid eu.sent eu.paid")
	got := ch.get(queue)
	equal(t, "route", [2]string{got.Exchange, got.RoutingKey}, [2]string{front, "eu.paid"})

	must(t, ch.ExchangeUnbind(back, "eu.*", front, false, nil))
	ch.publishKeys(front, "eu.paid")
	equal(t, "returned", ch.returned(), "us.paid eu.sent eu.paid")
}

func TestRingOfExchangesDeliversOneCopy(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	ring := []string{ch.exchange("fanout", nil), ch.exchange("fanout", nil), ch.exchange("fanout", nil)}
	queue := ch.queue(durable, "")
	for i, exchange := range ring {
		must(t, ch.ExchangeBind(ring[(i+1)%len(ring)], "", exchange, false, nil))
		must(t, ch.ExchangeBind(exchange, "", exchange, false, nil))
		must(t, ch.QueueBind(queue, "", exchange, false, nil))
	}
	ch.publishKeys(ring[1], "once")
	ch.expectQueue(queue, "once")
}

func TestAlternateExchangeCatchesWhatNothingMatches(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	spare := ch.exchange("direct", nil)
	front := ch.exchange("direct", amqp.Table{"alternate-exchange": spare})
	known, strays := ch.bound(front, "known", nil), ch.bound(spare, "stray", nil)
	must(t, ch.QueueBind(strays, "known", spare, false, nil))
	ch.publishKeys(front, "known stray lost")
	ch.expectQueue(known, "known")
	equal(t, "exchange", ch.get(strays).Exchange, front)
	ch.expectQueue(strays, "")
	equal(t, "returned", ch.returned(), "lost")
}

func TestAlternateExchangeMayBeAbsentOrCircular(t *testing.T) {
	t.Parallel()
	ch, second := connect(t), exchangeName(t)
	first := ch.exchange("direct", amqp.Table{"alternate-exchange": second})
	ch.publishKeys(first, "absent")
	must(t, ch.ExchangeDeclare(second, "direct", true, false, false, false, amqp.Table{"alternate-exchange": first}))
	queue := ch.bound(second, "caught", nil)
	ch.publishKeys(first, "circular caught")
	equal(t, "returned", ch.returned(), "absent circular")
	ch.expectQueue(queue, "caught")
}

func TestCCAndBCC(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange("direct", nil)
	queues := []string{ch.bound(exchange, "to", nil), ch.bound(exchange, "cc", nil), ch.bound(exchange, "bcc", nil)}
	cc := []any{"to", int32(1), "cc"}
	ch.publish(exchange, "to", withHeaders("memo", amqp.Table{"CC": cc, "BCC": []any{"bcc", "cc"}}))
	for _, queue := range queues {
		got := ch.get(queue)
		equal(t, "routing key", got.RoutingKey, "to")
		equal(t, "headers", got.Headers, amqp.Table{"CC": cc})
		ch.expectQueue(queue, "")
	}
}

func TestBCCNamesQueuesOnTheDefaultExchange(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "")
	ch.publish("", uniqueName(), withHeaders("blind", amqp.Table{"BCC": []any{queue}}))
	equal(t, "headers", len(ch.get(queue).Headers), 0)
	equal(t, "returned", ch.returned(), "")
}

func TestCopyHeadersMustBeArrays(t *testing.T) {
	each(t, map[string]string{"CC": "CC", "BCC": "BCC"}, func(t *testing.T, name string) {
		ch := connect(t).unconfirmed()
		ch.publish("amq.direct", "k", withHeaders("memo", amqp.Table{name: "k"}))
		ch.expectRefusal(amqpwire.PreconditionFailed, "invalid message: *")
	})
}

func TestReturnCarriesTheMessageLessItsBCC(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange, body := ch.exchange("direct", nil), noise(2*defaultFrameMax)
	must(t, ch.Publish(exchange, "k", false, false, persistent("not mandatory")))
	ch.publish(exchange, "k", amqp.Publishing{MessageId: "7", Headers: amqp.Table{"CC": []any{"a"}, "BCC": []any{"b"}}, Body: body})
	equal(t, "return", receive(t, "a return", ch.returns), amqp.Return{
		ReplyCode: uint16(amqpwire.NoRoute), ReplyText: "NO_ROUTE", Exchange: exchange, RoutingKey: "k",
		MessageId: "7", Headers: amqp.Table{"CC": []any{"a"}}, Body: body,
	})
}
