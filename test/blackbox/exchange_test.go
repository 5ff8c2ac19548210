package blackbox

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// refusal is a method and the channel error that it must draw.
type refusal struct {
	method amqpwire.Method
	code   amqpwire.Code
	text   string
}

// expectRefusals sends each method on a new channel of one connection.
func expectRefusals(t *testing.T, refusals ...refusal) {
	t.Helper()
	s := open(t)
	for _, r := range refusals {
		s.send(1, r.method)
		s.expectChannelClose(1, r.code, r.text, r.method.ID())
		s.send(1, &amqpwire.ChannelCloseOk{})
		s.call(1, &amqpwire.ChannelOpen{})
	}
}

func TestStandardExchangesRoute(t *testing.T) {
	each(t, map[string]string{
		"direct": "amq.direct", "fanout": "amq.fanout", "topic": "amq.topic", "headers": "amq.headers", "match": "amq.match",
	}, func(t *testing.T, exchange string) {
		ch, key := connect(t), uniqueName()
		queue := ch.bound(exchange, key, amqp.Table{"for": key})
		ch.publish(exchange, key, withHeaders("standard", amqp.Table{"for": key}))
		ch.expectQueue(queue, "standard")
	})
}

func TestStandardExchangesAreProtected(t *testing.T) {
	t.Parallel()
	const onDefault = "operation not permitted on the default exchange"
	queue, reserved := connect(t).queue(durable, ""), "amq."+uniqueName()
	open(t).call(1, &amqpwire.ExchangeDeclare{Exchange: "amq.topic", Type: "topic", Durable: true})
	expectRefusals(t,
		refusal{&amqpwire.ExchangeDeclare{Exchange: reserved, Type: "topic"}, amqpwire.AccessRefused,
			"exchange name '" + reserved + "' contains reserved prefix 'amq.*'"},
		refusal{&amqpwire.ExchangeDelete{Exchange: "amq.topic"}, amqpwire.AccessRefused,
			"deletion of system " + described(t, "exchange", "amq.topic") + " not allowed"},
		refusal{&amqpwire.ExchangeDeclare{Type: "direct", Durable: true}, amqpwire.AccessRefused, onDefault},
		refusal{&amqpwire.ExchangeDelete{}, amqpwire.AccessRefused, onDefault},
		refusal{&amqpwire.QueueBind{Queue: queue, RoutingKey: "k"}, amqpwire.AccessRefused, onDefault},
		refusal{&amqpwire.QueueUnbind{Queue: queue, RoutingKey: queue}, amqpwire.AccessRefused, onDefault},
		refusal{&amqpwire.ExchangeBind{Source: "amq.topic"}, amqpwire.AccessRefused, onDefault},
		refusal{&amqpwire.ExchangeBind{Destination: "amq.topic"}, amqpwire.AccessRefused, onDefault},
	)
}

func TestAbsentExchange(t *testing.T) {
	t.Parallel()
	queue, absent := connect(t).queue(durable, ""), uniqueName()
	text := "no " + described(t, "exchange", absent)
	expectRefusals(t,
		refusal{&amqpwire.ExchangeDeclare{Exchange: absent, Passive: true}, amqpwire.NotFound, text},
		refusal{&amqpwire.QueueBind{Queue: queue, Exchange: absent}, amqpwire.NotFound, text},
		refusal{&amqpwire.ExchangeBind{Source: absent, Destination: "amq.direct"}, amqpwire.NotFound, text},
		refusal{&amqpwire.ExchangeBind{Source: "amq.direct", Destination: absent}, amqpwire.NotFound, text},
	)
	s := open(t)
	s.call(1, &amqpwire.ExchangeDelete{Exchange: absent})
	s.call(1, &amqpwire.QueueUnbind{Queue: queue, Exchange: absent})
}

func TestExchangeEquivalence(t *testing.T) {
	t.Parallel()
	name := connect(t).exchange("topic", nil)
	s := open(t)
	s.call(1, &amqpwire.ExchangeDeclare{Exchange: name, Type: "topic", Durable: true})
	s.call(1, &amqpwire.ExchangeDeclare{Exchange: name, Type: "fanout", Internal: true, Passive: true})

	differing := func(arg, detail string, change func(*amqpwire.ExchangeDeclare)) refusal {
		declare := &amqpwire.ExchangeDeclare{Exchange: name, Type: "topic", Durable: true}
		change(declare)
		text := "inequivalent arg '" + arg + "' for " + described(t, "exchange", name) + ": received " + detail
		return refusal{declare, amqpwire.PreconditionFailed, text}
	}
	expectRefusals(t,
		differing("type", "'fanout' but current is 'topic'", func(d *amqpwire.ExchangeDeclare) { d.Type = "fanout" }),
		differing("durable", "'false' but current is 'true'", func(d *amqpwire.ExchangeDeclare) { d.Durable = false }),
		differing("auto_delete", "'true' but current is 'false'", func(d *amqpwire.ExchangeDeclare) { d.AutoDelete = true }),
		differing("internal", "'true' but current is 'false'", func(d *amqpwire.ExchangeDeclare) { d.Internal = true }),
		differing("alternate-exchange", "the value 'spare' of type 'longstr' but current is none", func(d *amqpwire.ExchangeDeclare) {
			d.Arguments = d.Arguments.With("alternate-exchange", fieldtable.Text("spare"))
		}),
	)
}

func TestInvalidExchangeTypeAndMatchMode(t *testing.T) {
	t.Parallel()
	queue, most := connect(t).queue(durable, ""), fieldtable.Table{}.With("x-match", fieldtable.Text("most"))
	expectRefusals(t,
		refusal{&amqpwire.ExchangeDeclare{Exchange: uniqueName(), Type: "Topic"}, amqpwire.PreconditionFailed, "unknown exchange type 'Topic'"},
		refusal{&amqpwire.QueueBind{Queue: queue, Exchange: "amq.match", Arguments: most}, amqpwire.PreconditionFailed, "Invalid x-match field value *"},
		refusal{&amqpwire.QueueBind{Queue: queue, Exchange: "amq.match", Arguments: most.With("x-match", fieldtable.Text(""))}, amqpwire.PreconditionFailed,
			"Invalid x-match field value <<>>; *"},
	)
}

func TestInternalExchangeTakesNoPublishes(t *testing.T) {
	t.Parallel()
	ch, inner := connect(t), exchangeName(t)
	must(t, ch.ExchangeDeclare(inner, "fanout", false, false, true, false, nil))
	outer, queue := ch.exchange("fanout", nil), ch.bound(inner, "", nil)
	must(t, ch.ExchangeBind(inner, "", outer, false, nil))
	ch.publishKeys(outer, "relayed")
	intruder := ch.unconfirmed()
	intruder.publishKeys(inner, "direct")
	intruder.expectRefusal(amqpwire.AccessRefused, "cannot publish to internal "+described(t, "exchange", inner))
	ch.expectQueue(queue, "relayed")
}

func TestAutoDeleteExchangesFallInAChain(t *testing.T) {
	t.Parallel()
	ch, outer, inner := connect(t), exchangeName(t), exchangeName(t)
	for _, name := range []string{outer, inner} {
		must(t, ch.ExchangeDeclare(name, "fanout", true, true, false, false, nil))
	}
	must(t, ch.ExchangeBind(inner, "", outer, false, nil))
	first, last := ch.bound(inner, "", nil), ch.bound(inner, "", nil)
	must(t, ch.QueueUnbind(first, "", inner, nil))
	equal(t, "exists with one binding left", ch.hasExchange(inner), true)

	_, err := ch.QueueDelete(last, false, false, false)
	must(t, err)
	eventually(t, "either exists", func() bool { return ch.hasExchange(inner) || ch.hasExchange(outer) }, false)
}

func TestExchangeIsInUseOnlyAsASource(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	source, destination := ch.exchange("fanout", nil), ch.exchange("fanout", nil)
	must(t, ch.ExchangeBind(destination, "", source, false, nil))
	expectRefusals(t, refusal{&amqpwire.ExchangeDelete{Exchange: source, IfUnused: true}, amqpwire.PreconditionFailed,
		described(t, "exchange", source) + " in use"})
	must(t, ch.ExchangeDelete(destination, true, false))
	must(t, ch.ExchangeDelete(source, true, false))
	equal(t, "source exists", ch.hasExchange(source), false)
}

func TestRedeclaredExchangeHasNoBindings(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange("fanout", nil)
	queue := ch.bound(exchange, "", nil)
	ch.publishKeys(exchange, "before")
	must(t, ch.ExchangeDelete(exchange, false, false))
	must(t, ch.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	ch.publishKeys(exchange, "after")
	ch.expectQueue(queue, "before")
	equal(t, "returned", ch.returned(), "after")
}
