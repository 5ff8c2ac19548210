package catalog

import (
	"math"

	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/wire"
)

const (
	deadLetterExchange = "x-dead-letter-exchange"
	retryMin           = "x-delayed-retry-min"
)

// queueArgument is all that the catalog knows about one argument of a queue.
type queueArgument struct {
	name string
	// check says what is wrong with a value, or nothing. If it is nil, any value will do.
	check check
	// same compares the argument for a redeclare. If it is nil, both must lack it or be equal.
	same func(subject resource, name string, received, current wire.Table) error
	// set takes the argument's value into a queue's settings.
	set func(*draft, wire.Value)
}

// queueArguments is in the order in which RabbitMQ reports faults, and an argument that implies
// defaults comes before those that override them. Whereas RabbitMQ ties some arguments to one type
// of queue, here each suits all. An argument that is not listed is accepted and stored, and a
// redeclare ignores it.
var queueArguments = []queueArgument{
	{name: "x-expires", check: milliseconds(1), set: func(d *draft, v wire.Value) { d.Expires = integerOf(v) }},
	{name: "x-message-ttl", check: milliseconds(0), set: func(d *draft, v wire.Value) { d.MessageTTL = integerOf(v) }},
	{name: deadLetterExchange, set: (*draft).setDeadLetterExchange}, // checkForwarding checks it, with its permissions
	{name: "x-dead-letter-routing-key", check: checkDeadLetterKey, set: (*draft).setDeadLetterKey},
	{name: "x-dead-letter-strategy", check: oneOf("at-most-once", "at-least-once"),
		set: func(d *draft, v wire.Value) { d.deadLetter.AtLeastOnce = is(v, "at-least-once") }},
	{name: "x-max-length", check: atLeast(0, "messages"), set: func(d *draft, v wire.Value) { d.MaxLength = integerOf(v) }},
	{name: "x-max-length-bytes", check: atLeast(0, "bytes"), set: func(d *draft, v wire.Value) { d.MaxBytes = integerOf(v) }},
	{name: "x-max-in-memory-length", check: atLeast(0, "messages")},
	{name: "x-max-in-memory-bytes", check: atLeast(0, "bytes")},
	{name: "x-max-priority", check: integer(0, math.MaxUint8, "a whole number from 0 to 255"),
		set: func(d *draft, v wire.Value) { d.MaxPriority = uint8(integerOf(v)) }},
	{name: "x-overflow", check: oneOf("drop-head", "reject-publish", "reject-publish-dlx"), set: (*draft).setOverflow},
	{name: "x-queue-mode", check: oneOf("default", "lazy")},
	{name: "x-queue-version", check: integer(1, 2, "1 or 2")},
	{name: "x-single-active-consumer", check: checkBool, set: func(d *draft, v wire.Value) { d.SingleActiveConsumer, _ = v.Bool() }},
	{name: "x-queue-type", check: checkQueueType, same: sameQueueType, set: (*draft).setQueueType},
	{name: "x-quorum-initial-group-size", check: atLeast(1, "replicas")},
	{name: "x-max-age", check: streamsOnly},
	{name: "x-stream-max-segment-size-bytes", check: streamsOnly},
	{name: "x-initial-cluster-size", check: streamsOnly},
	{name: "x-queue-leader-locator", check: oneOf("client-local", "balanced", "random", "least-leaders")},
	{name: "x-queue-master-locator"},
	{name: "x-delivery-limit", check: integer(math.MinInt64, math.MaxInt64, "a whole number, negative for no limit"),
		set: func(d *draft, v wire.Value) { d.DeliveryLimit = max(integerOf(v), queue.Unlimited) }},
	// Applications give a huge timeout to mean none, so it is cut down rather than refused.
	{name: "x-consumer-timeout", check: atLeast(1, "milliseconds"), same: neverCompared,
		set: func(d *draft, v wire.Value) { d.ConsumerTimeout = min(integerOf(v), maxMilliseconds) }},
	{name: retryMin, check: milliseconds(1), set: (*draft).setRetryMin},
	{name: "x-delayed-retry-max", check: checkRetryMax, set: func(d *draft, v wire.Value) { d.Retry.Max = integerOf(v) }},
	{name: "x-delayed-retry-type", check: checkRetryType, set: (*draft).setRetryType},
	{name: "x-message-deduplication", check: checkBool, set: func(d *draft, v wire.Value) { d.deduplicates, _ = v.Bool() }},
	{name: "x-cache-ttl", check: milliseconds(1), set: func(d *draft, v wire.Value) { d.deduplication.TTL = integerOf(v) }},
	{name: "x-cache-size", check: between(1, maxCacheSize, "ids"), set: func(d *draft, v wire.Value) { d.deduplication.Size = integerOf(v) }},
}

func checkArguments(subject resource, arguments wire.Table) error {
	for _, a := range queueArguments {
		if value, given := arguments.Get(a.name); given && a.check != nil {
			if problem := a.check(value, arguments); problem != "" {
				return invalidArgument(subject, a.name, problem)
			}
		}
	}
	return nil
}

func sameQueueArguments(subject resource, received, current wire.Table) error {
	for _, a := range queueArguments {
		same := a.same
		if same == nil {
			same = sameArgument
		}
		if err := same(subject, a.name, received, current); err != nil {
			return err
		}
	}
	return nil
}

// queueType is the type that x-queue-type asks for. RabbitMQ's definition exports spell the
// default as "undefined", which is also how a missing value prints.
func queueType(value wire.Value) string {
	if name := value.String(); name != "undefined" {
		return name
	}
	return "classic"
}

func sameQueueType(subject resource, name string, received, current wire.Table) error {
	a, _ := received.Get(name)
	b, _ := current.Get(name)
	return sameProperty(subject, name, queueType(a), queueType(b))
}

func neverCompared(resource, string, wire.Table, wire.Table) error { return nil }
