package catalog

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

const (
	deadLetterExchange = "x-dead-letter-exchange"
	deadLetterKey      = "x-dead-letter-routing-key"
	queueTypeArgument  = "x-queue-type"
	retryMin           = "x-delayed-retry-min"
)

// queueArgument is all that the catalog knows about one argument of a queue. Validation, redeclares, policies, spelling hints
// and the import check all follow from its entry in queueArguments.
type queueArgument struct {
	name string
	// check validates a value. If it is nil, any value will do.
	check check
	// same compares the argument for a redeclare. If it is nil, both must lack it or be equal.
	same func(subject resource, name string, received, current fieldtable.Table) error
	// set puts the argument's value into a queue's settings. If it is nil, the argument is accepted and has no effect.
	set func(*settingsBuilder, fieldtable.Value)
	// suits says whether it is for queues, for streams or for both.
	suits suitability
	// policy says whether policies may set it, under its name without the x-, and which value wins if the queue has its own
	// too.
	policy precedence
	// operator says that operator policies may set it too.
	operator bool
}

type suitability uint8

const (
	forQueues suitability = iota
	forStreams
	forBoth
)

func (s suitability) fits(stream bool) bool { return s == forBoth || (s == forStreams) == stream }

type precedence uint8

const (
	noPolicy precedence = iota
	argumentWins
	lowerWins
	policyWins
	policyWinsOnQuorum // and the argument elsewhere
	policyWinsOnStream // and the lower elsewhere
)

// queueArguments is in the order in which RabbitMQ reports faults, and an argument that implies
// defaults comes before those that override them. Whereas RabbitMQ ties some arguments to classic
// or quorum queues, here each suits both. An argument that is not listed is accepted and stored, and a
// redeclare ignores it.
var queueArguments = []queueArgument{
	{name: "x-expires", check: milliseconds(1), policy: lowerWins, operator: true,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.Expires = integerOf(v) }},
	{name: "x-message-ttl", check: milliseconds(0), policy: lowerWins, operator: true,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.MessageTTL = integerOf(v) }},
	{name: deadLetterExchange, check: checkShortText, policy: argumentWins, set: (*settingsBuilder).setDeadLetterExchange},
	{name: deadLetterKey, check: checkDeadLetterKey, policy: argumentWins, set: (*settingsBuilder).setDeadLetterKey},
	{name: "x-dead-letter-strategy", check: oneOf("at-most-once", "at-least-once"), policy: argumentWins,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.deadLetter.AtLeastOnce = is(v, "at-least-once") }},
	{name: "x-max-length", check: atLeast(0, "messages"), policy: lowerWins, operator: true,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.MaxLength = integerOf(v) }},
	{name: "x-max-length-bytes", check: atLeast(0, "bytes"), suits: forBoth, policy: policyWinsOnStream, operator: true,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.MaxBytes = integerOf(v) }},
	{name: "x-max-in-memory-length", check: atLeast(0, "messages"), policy: lowerWins, operator: true},
	{name: "x-max-in-memory-bytes", check: atLeast(0, "bytes"), policy: lowerWins, operator: true},
	{name: "x-max-priority", check: integer(0, math.MaxUint8, "a whole number from 0 to 255"),
		set: func(d *settingsBuilder, v fieldtable.Value) { d.MaxPriority = uint8(integerOf(v)) }},
	{name: "x-overflow", check: oneOf("drop-head", "reject-publish", "reject-publish-dlx"), policy: policyWinsOnQuorum, operator: true,
		set: (*settingsBuilder).setOverflow},
	{name: "x-queue-mode", check: oneOf("default", "lazy"), policy: argumentWins},
	{name: "x-queue-version", check: integer(1, 2, "1 or 2"), policy: argumentWins, operator: true},
	{name: "x-single-active-consumer", check: checkBool, set: func(d *settingsBuilder, v fieldtable.Value) { d.SingleActiveConsumer, _ = v.Bool() }},
	{name: queueTypeArgument, check: checkQueueType, same: sameQueueType, suits: forBoth, set: (*settingsBuilder).setQueueType},
	{name: "x-quorum-initial-group-size", check: atLeast(1, "replicas")},
	{name: maxAgeArgument, check: checkAge, suits: forStreams, policy: policyWins,
		set: func(d *settingsBuilder, v fieldtable.Value) {
			d.retention.MaxAge, _ = backlog.ParseInterval(string(v.Data))
		}},
	{name: "x-stream-max-segment-size-bytes", check: between(1, maxSegmentBytes, "bytes"), suits: forStreams, policy: policyWins,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.retention.SegmentBytes = integerOf(v) }},
	{name: "x-stream-filter-size-bytes", check: between(16, math.MaxUint8, "bytes"), suits: forStreams, policy: policyWins},
	{name: "x-initial-cluster-size", check: atLeast(1, "replicas"), suits: forStreams, policy: policyWins},
	{name: "x-queue-leader-locator", check: oneOf("client-local", "balanced", "random", "least-leaders"), suits: forBoth, policy: argumentWins},
	{name: "x-queue-master-locator", policy: argumentWins},
	{name: AsOnRabbitMQ3, check: checkBool, same: neverCompared, set: (*settingsBuilder).setRabbitMQ3},
	{name: deliveryLimit, check: integer(math.MinInt64, math.MaxInt64, "a whole number, negative for no limit"),
		policy: lowerWins, operator: true,
		set: func(d *settingsBuilder, v fieldtable.Value) {
			d.DeliveryLimit, d.Parks = max(integerOf(v), backlog.Unlimited), false
		}},
	// Applications give a huge timeout to mean none, so it is cut down rather than refused.
	{name: "x-consumer-timeout", check: atLeast(1, "milliseconds"), same: neverCompared, suits: forBoth, policy: lowerWins,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.ConsumerTimeout = min(integerOf(v), maxMilliseconds) }},
	{name: retryMin, check: milliseconds(1), policy: argumentWins, set: (*settingsBuilder).setRetryMin},
	{name: "x-delayed-retry-max", check: checkRetryMax, policy: argumentWins, set: func(d *settingsBuilder, v fieldtable.Value) { d.Retry.Max = integerOf(v) }},
	{name: "x-delayed-retry-type", check: checkRetryType, policy: argumentWins, set: (*settingsBuilder).setRetryType},
	{name: "x-message-deduplication", check: checkBool, policy: argumentWins,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.deduplicates, _ = v.Bool() }},
	{name: "x-cache-ttl", check: milliseconds(1), policy: argumentWins,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.deduplication.TTL = integerOf(v) }},
	{name: "x-cache-size", check: between(1, maxCacheSize, "ids"), policy: argumentWins,
		set: func(d *settingsBuilder, v fieldtable.Value) { d.deduplication.Size = integerOf(v) }},
	configArgument("cleanup.policy"),
	configArgument("min.compaction.lag.ms"),
	configArgument("max.compaction.lag.ms"),
	configArgument("min.cleanable.dirty.ratio"),
	configArgument("delete.retention.ms"),
	configArgument("segment.ms"),
	configArgument(MaxMessageBytesConfig),
	configArgument("compression.type"),
	configArgument("message.timestamp.type"),
	{name: ConfigsArgument, check: checkConfigsArgument, same: neverCompared, suits: forStreams, set: (*settingsBuilder).setConfigs},
}

func (a *queueArgument) policyKey() string { return a.name[len("x-"):] }

// CheckQueueArguments validates the arguments of a queue that is to be declared later, perhaps on another broker.
func CheckQueueArguments(vhost, name string, arguments fieldtable.Table) error {
	return checkArguments(resource{"queue", vhost, name}, arguments)
}

func checkArguments(subject resource, arguments fieldtable.Table) error {
	stream := typeOf(arguments) == Stream
	for _, a := range queueArguments {
		var problem string
		switch value, given := arguments.Get(a.name); {
		case !given:
		case !a.suits.fits(stream) && stream:
			problem = wrongValue(value, "left out: it does not apply to streams")
		case !a.suits.fits(stream):
			problem = wrongValue(value, "left out: it applies only to streams")
		case a.check != nil:
			problem = a.check(value, arguments)
		}
		if problem != "" {
			return invalidArgument(subject, a.name, problem)
		}
	}
	return nil
}

func sameQueueArguments(subject resource, received, current fieldtable.Table) error {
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

// The types of queue.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = "stream"
)

// namedType is the type that x-queue-type asks for, if any. RabbitMQ's definition exports spell the
// default as "undefined", which is also how a missing value prints.
func namedType(arguments fieldtable.Table) (name string, given bool) {
	value, given := arguments.Get(queueTypeArgument)
	if !given {
		return "", false
	}
	name = value.String()
	return name, name != "undefined"
}

func typeOf(arguments fieldtable.Table) string {
	if name, given := namedType(arguments); given {
		return name
	}
	return Classic
}

func sameQueueType(subject resource, name string, received, current fieldtable.Table) error {
	return sameProperty(subject, name, typeOf(received), typeOf(current))
}

func neverCompared(resource, string, fieldtable.Table, fieldtable.Table) error { return nil }
