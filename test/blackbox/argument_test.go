package blackbox

import (
	"fmt"
	"path"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// An invalid argument is a value, and a word of the text that says what is allowed in its place.
type invalid struct {
	name    string
	value   any
	allowed string
}

func (i invalid) expectRefused(t *testing.T, ch *channel, queue string, err error) {
	t.Helper()
	equal(t, "accepted", err == nil, false)
	refusal := receive(t, "channel.close", ch.closed)
	prefix := fmt.Sprintf("%v - invalid arg '%s' for %s", amqpwire.PreconditionFailed, i.name, described(t, "queue", queue))
	if i.name == deadLetterExchange { // RabbitMQ checks it elsewhere, in other words
		prefix = fmt.Sprintf("%v - invalid type 'signedint' for arg '%s' in %s", amqpwire.PreconditionFailed, i.name, described(t, "queue", queue))
	}
	checkText(t, refusal.Reason, prefix+"*")
	if detail := refusal.Reason[len(prefix):]; isUsagi(ch) && !containsAll(detail, []string{fmt.Sprint(i.value), i.allowed}) {
		t.Errorf("%q does not name both the value %v and %q", refusal.Reason, i.value, i.allowed)
	}
}

func expectInvalid(t *testing.T, rabbit differences, cases ...invalid) {
	eachKind(t, rabbit, func(t *testing.T, ch *channel, k kind) {
		queue := queueName(t)
		for _, c := range cases {
			declarer := ch.unconfirmed()
			_, err := declarer.QueueDeclare(queue, k.durable, false, false, false, k.with(c.name, c.value).args)
			c.expectRefused(t, declarer, queue, err)
		}
		equal(t, "queue exists", ch.hasQueue(queue), false)
	})
}

func TestInvalidQueueArguments(t *testing.T) {
	expectInvalid(t, nil,
		invalid{messageTTL, -7, "whole number"},
		invalid{messageTTL, "soon", "whole number"},
		invalid{"x-expires", 0, "whole number"},
		invalid{"x-max-length", -7, "whole number"},
		invalid{"x-max-length-bytes", 1.5, "whole number"},
		invalid{"x-overflow", "drop-tail", "reject-publish-dlx"},
		invalid{maxPriority, 256, "255"},
		invalid{"x-dead-letter-routing-key", "orphan", deadLetterExchange},
		invalid{"x-dead-letter-strategy", "exactly-once", "at-least-once"},
		invalid{singleActive, "yes", "true"},
	)
}

func TestInvalidQueueArgumentsWhereRabbitMQDiffers(t *testing.T) {
	expectInvalid(t, onAll("RabbitMQ 4.2 lets them pass, or words its refusal otherwise"),
		invalid{deadLetterExchange, 42, "string"},
		invalid{deliveryLimit, "few", "whole number"},
		invalid{consumerTimeout, 0, "whole number"},
		invalid{consumerTimeout, "soon", "whole number"},
		invalid{retryType, "sometimes", "returned"},
		invalid{retryMin, -7, "whole number"},
		invalid{retryMax, "long", "whole number"},
		invalid{"x-message-deduplication", "perhaps", "true"},
		invalid{"x-cache-size", -7, "whole number"},
		invalid{"x-cache-ttl", "long", "whole number"},
	)
}

func TestInvalidConsumerArguments(t *testing.T) {
	each(t, map[string]invalid{
		"priority":         {"x-priority", "high", "whole number"},
		"negative timeout": {consumerTimeout, -7, "whole number"},
		"timeout in words": {consumerTimeout, "soon", "whole number"},
	}, func(t *testing.T, c invalid) {
		if c.name == consumerTimeout {
			onlyUsagi(t, "RabbitMQ 4.2 ignores it")
		}
		ch := connect(t)
		queue := ch.queue(durable, "")
		_, err := ch.Consume(queue, "", false, false, false, false, amqp.Table{c.name: c.value})
		c.expectRefused(t, ch, queue, err)
	})
}

func TestRedeclareComparesArgumentsByValue(t *testing.T) {
	type values struct{ declared, same, other any }
	number := values{int32(30_000), int64(30_000), 30_001}
	t.Parallel()
	for name, v := range map[string]values{
		messageTTL: number, "x-max-length": number, "x-max-length-bytes": number,
		"x-expires":        {int32(3_600_000), int64(3_600_000), 3_600_001},
		maxPriority:        {int8(5), int64(5), 6},
		"x-overflow":       {"reject-publish", "reject-publish", "drop-head"},
		deadLetterExchange: {"a", "a", "b"},
	} {
		ch := connect(t)
		queue := ch.queue(durable.with(name, v.declared), "")
		ch.declare(queue, durable.with(name, v.same))
		for _, args := range []amqp.Table{{name: v.other}, nil} {
			declarer := ch.unconfirmed()
			_, err := declarer.QueueDeclare(queue, true, false, false, false, args)
			equal(t, name+" accepted", err == nil, false)
			declarer.expectRefusal(amqpwire.PreconditionFailed, "inequivalent arg '"+name+"' for "+described(t, "queue", queue)+": *")
		}
	}
}

func TestNearMissIsAcceptedWithAWarning(t *testing.T) {
	each(t, map[string]string{
		"x-mesage-ttl": messageTTL, "x-maxlength": "x-max-length", "x_message_ttl": messageTTL,
	}, func(t *testing.T, likely string) {
		ch, typed := connect(t), path.Base(t.Name())
		queue := ch.queue(durable.with(typed, 0), "kept")
		ch.expectQueue(queue, "kept")
		expectLogged(t, "WARN", queue, typed, likely)
	})
}
