package catalog

import (
	"fmt"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/wire"
)

// Settings are what a queue's arguments ask of the broker.
type Settings struct {
	Quorum               bool // every message is persistent
	SingleActiveConsumer bool
}

const (
	deadLetterExchange = "x-dead-letter-exchange"
	// maxMilliseconds is ten years, RabbitMQ's limit for a time to live.
	maxMilliseconds = 10 * 365 * 24 * 60 * 60 * 1000
)

// queueArgument is all that the catalog knows about one argument of a queue.
type queueArgument struct {
	name string
	// check says what is wrong with a value, or nothing. If it is nil, any value will do.
	check check
	// same compares the argument for a redeclare. If it is nil, both must lack it or be equal.
	same func(subject resource, name string, received, current wire.Table) error
	// set takes the argument's value into a queue's settings.
	set func(*Settings, wire.Value)
	// inert marks an argument that is stored without effect, and whose absence a user would notice.
	inert bool
}

type check func(value wire.Value, all wire.Table) (problem string)

// queueArguments is in the order in which RabbitMQ reports faults. Whereas RabbitMQ ties some
// arguments to one type of queue, here each suits all. An argument that is not listed is accepted
// and stored, and a redeclare ignores it.
var queueArguments = []queueArgument{
	{name: "x-expires", check: integer(1, maxMilliseconds, "value_too_large"), inert: true},
	{name: "x-message-ttl", check: integer(0, maxMilliseconds, "value_too_large"), inert: true},
	{name: deadLetterExchange, inert: true}, // checkForwarding checks it, with its permissions
	{name: "x-dead-letter-routing-key", check: checkDeadLetterKey, inert: true},
	{name: "x-dead-letter-strategy", check: oneOf("invalid_dlx_strategy", "at-most-once", "at-least-once"), inert: true},
	{name: "x-max-length", check: atLeast(0), inert: true},
	{name: "x-max-length-bytes", check: atLeast(0), inert: true},
	{name: "x-max-in-memory-length", check: atLeast(0)},
	{name: "x-max-in-memory-bytes", check: atLeast(0)},
	{name: "x-max-priority", check: integer(0, math.MaxUint8, "max_value_exceeded"), inert: true},
	{name: "x-overflow", check: oneOf("invalid_overflow", "drop-head", "reject-publish", "reject-publish-dlx"), inert: true},
	{name: "x-queue-mode", check: supported("mode", "default", "lazy")},
	{name: "x-queue-version", check: checkQueueVersion},
	{name: "x-single-active-consumer", check: checkBool, set: func(s *Settings, v wire.Value) { s.SingleActiveConsumer, _ = v.Bool() }},
	{name: "x-queue-type", check: checkQueueType, same: sameQueueType, set: func(s *Settings, v wire.Value) { s.Quorum = queueType(v) == "quorum" }},
	{name: "x-quorum-initial-group-size", check: atLeast(1)},
	{name: "x-max-age", check: streamsOnly},
	{name: "x-stream-max-segment-size-bytes", check: streamsOnly},
	{name: "x-initial-cluster-size", check: streamsOnly},
	{name: "x-queue-leader-locator", check: oneOf("invalid_queue_locator_arg", "client-local", "balanced", "random", "least-leaders")},
	{name: "x-queue-master-locator"},
	{name: "x-delivery-limit", check: checkInteger, inert: true}, // a negative one means no limit
	{name: "x-consumer-timeout", same: neverCompared, inert: true},
}

func checkArguments(subject resource, arguments wire.Table) error {
	for _, a := range queueArguments {
		if value, given := arguments.Get(a.name); given && a.check != nil {
			if problem := a.check(value, arguments); problem != "" {
				return refusal.New(refusal.Precondition, "invalid arg '%s' for %s: %s", a.name, subject, problem)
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

func settingsOf(arguments wire.Table) (settings Settings) {
	for _, a := range queueArguments {
		if value, given := arguments.Get(a.name); given && a.set != nil {
			a.set(&settings, value)
		}
	}
	return settings
}

func inertArguments(arguments wire.Table) (names []string) {
	for _, a := range queueArguments {
		if _, given := arguments.Get(a.name); given && a.inert {
			names = append(names, a.name)
		}
	}
	return names
}

// The problems below are worded as RabbitMQ words them, which is as Erlang terms.

func unacceptableType(value wire.Value) string {
	return "{unacceptable_type," + value.TypeName() + "}"
}

func checkBool(value wire.Value, _ wire.Table) string {
	if _, ok := value.Bool(); !ok {
		return unacceptableType(value)
	}
	return ""
}

func checkInteger(value wire.Value, _ wire.Table) string {
	if _, ok := value.Int(); !ok {
		return `"expected integer, got ` + value.TypeName() + `"`
	}
	return ""
}

// integer accepts least, which is 0 or 1, up to most.
func integer(least, most int64, tooLarge string) check {
	return func(value wire.Value, all wire.Table) string {
		switch n, ok := value.Int(); {
		case !ok:
			return checkInteger(value, all)
		case n < 0:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n < least:
			return "{value_zero,0}"
		case n > most:
			return fmt.Sprintf("{%s,%d}", tooLarge, n)
		}
		return ""
	}
}

func atLeast(least int64) check { return integer(least, math.MaxInt64, "") }

func oneOf(problem string, choices ...string) check {
	return func(value wire.Value, _ wire.Table) string {
		switch text, ok := value.Text(); {
		case !ok:
			return unacceptableType(value)
		case !slices.Contains(choices, string(text)):
			return problem
		}
		return ""
	}
}

func supported(what string, choices ...string) check {
	return func(value wire.Value, all wire.Table) string {
		return oneOf(unsupported(what, value), choices...)(value, all)
	}
}

func unsupported(what string, value wire.Value) string {
	return fmt.Sprintf(`"unsupported queue %s '%s'"`, what, value)
}

func checkDeadLetterKey(value wire.Value, all wire.Table) string {
	if _, ok := value.Text(); !ok {
		return unacceptableType(value)
	}
	if _, ok := all.Get(deadLetterExchange); !ok {
		return "routing_key_but_no_dlx_defined"
	}
	return ""
}

func checkQueueVersion(value wire.Value, all wire.Table) string {
	if n, ok := value.Int(); ok && (n == 0 || n > 2) {
		return unsupported("version", value)
	}
	return atLeast(1)(value, all)
}

func checkQueueType(value wire.Value, all wire.Table) string {
	if queueType(value) == "stream" {
		return "this release has no streams; use 'classic' or 'quorum'"
	}
	return supported("type", "classic", "quorum", "undefined")(value, all)
}

func streamsOnly(wire.Value, wire.Table) string { return "it applies only to streams" }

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
