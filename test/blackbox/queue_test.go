package blackbox

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// methodsOn are the methods that need a queue to be there and within reach.
func methodsOn(queue string) []amqpwire.Method {
	return []amqpwire.Method{
		&amqpwire.BasicGet{Queue: queue},
		&amqpwire.BasicConsume{Queue: queue},
		&amqpwire.QueuePurge{Queue: queue},
		&amqpwire.QueueBind{Queue: queue, Exchange: "amq.direct"},
	}
}

func allRefused(code amqpwire.Code, text string, methods []amqpwire.Method) (refusals []refusal) {
	for _, m := range methods {
		refusals = append(refusals, refusal{m, code, text})
	}
	return refusals
}

func TestAbsentQueue(t *testing.T) {
	t.Parallel()
	absent := uniqueName()
	methods := append(methodsOn(absent), &amqpwire.QueueDeclare{Queue: absent, Passive: true})
	expectRefusals(t, allRefused(amqpwire.NotFound, "no "+described(t, "queue", absent), methods)...)
	equal[amqpwire.Method](t, "reply", open(t).call(1, &amqpwire.QueueDelete{Queue: absent}), &amqpwire.QueueDeleteOk{})
}

func TestEmptyNameNeedsAnEarlierDeclare(t *testing.T) {
	t.Parallel()
	methods := append(methodsOn(""), &amqpwire.QueueDelete{}, &amqpwire.QueueUnbind{Exchange: "amq.direct"})
	expectRefusals(t, allRefused(amqpwire.NotFound, "no previously declared queue", methods)...)
	expectRefusals(t, refusal{&amqpwire.QueueDeclare{Passive: true}, amqpwire.NotFound, "no " + described(t, "queue", "")})
}

func TestEmptyNameIsTheChannelsLatestQueue(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange("direct", nil)
	ch.queue(durable, "earlier")
	latest := ch.queue(durable, "")
	ch.sibling().queue(durable, "elsewhere")
	must(t, ch.QueueBind("", "", exchange, false, nil))
	ch.publish(exchange, latest, persistent("latest"))
	ch.hold("", "latest")
}

func TestServerNamedQueues(t *testing.T) {
	t.Parallel()
	ch, seen := connect(t), map[string]bool{}
	for range 3 {
		queue, err := ch.QueueDeclare("", false, false, true, false, nil)
		must(t, err)
		if !strings.HasPrefix(queue.Name, "amq.gen-") || seen[queue.Name] {
			t.Fatalf("got the name %q after %v", queue.Name, seen)
		}
		seen[queue.Name] = true
		ch.put(queue.Name, "hello")
		ch.expectQueue(queue.Name, "hello")
	}
}

func TestQueueNamesAreText(t *testing.T) {
	each(t, map[string]string{
		"path": "/../..\\x", "spaces and quotes": ` a "b" 'c' %s `, "Japanese": "注文", "longest": strings.Repeat("n", 255-len(uniqueName())),
	}, func(t *testing.T, suffix string) {
		ch, name := connect(t), uniqueName()+suffix
		queue, err := ch.QueueDeclare(name, true, false, false, false, nil)
		must(t, err)
		equal(t, "name", queue.Name, name)
		ch.put(name, "kept")
		count, err := ch.QueueDelete(name, false, false, false)
		must(t, err)
		equal(t, "messages deleted", count, 1)
	})
}

func TestQueueEquivalence(t *testing.T) {
	t.Parallel()
	name := connect(t).queue(durable, "kept")
	s, same := open(t), &amqpwire.QueueDeclareOk{Queue: name, MessageCount: 1}
	for _, declare := range []*amqpwire.QueueDeclare{
		{Queue: name, Durable: true},
		{Queue: name, Durable: true, Arguments: fieldtable.Table{}.With("x-queue-type", fieldtable.Text("classic"))},
		{Queue: name, Durable: true, Arguments: fieldtable.Table{}.With("team", fieldtable.Text("billing"))},
		{Queue: name, AutoDelete: true, Passive: true},
	} {
		equal[amqpwire.Method](t, "reply", s.call(1, declare), same)
	}

	differing := func(declare amqpwire.QueueDeclare, arg, detail string) refusal {
		declare.Queue = name
		text := "inequivalent arg '" + arg + "' for " + described(t, "queue", name) + ": received " + detail
		return refusal{&declare, amqpwire.PreconditionFailed, text}
	}
	expectRefusals(t,
		differing(amqpwire.QueueDeclare{}, "durable", "'false' but current is 'true'"),
		differing(amqpwire.QueueDeclare{Durable: true, AutoDelete: true}, "auto_delete", "'true' but current is 'false'"),
		differing(amqpwire.QueueDeclare{Durable: true, Arguments: fieldtable.Table{}.With("x-queue-type", fieldtable.Text("quorum"))}, "x-queue-type", "*"),
		differing(amqpwire.QueueDeclare{Durable: true, Arguments: fieldtable.Table{}.With(singleActive, fieldtable.Bool(true))},
			singleActive, "the value 'true' of type 'bool' but current is none"),
		refusal{&amqpwire.QueueDeclare{Queue: name, Durable: true, Exclusive: true}, amqpwire.ResourceLocked, "cannot obtain exclusive access *"},
	)
}

func TestInvalidQueueDeclarations(t *testing.T) {
	t.Parallel()
	name := queueName(t)
	queue := described(t, "queue", name)
	asQuorum := fieldtable.Table{}.With("x-queue-type", fieldtable.Text("quorum"))
	expectRefusals(t,
		refusal{&amqpwire.QueueDeclare{Queue: "amq." + name}, amqpwire.AccessRefused, "queue name 'amq." + name + "' contains reserved prefix 'amq.*'"},
		refusal{&amqpwire.QueueDeclare{Queue: name, Arguments: asQuorum}, amqpwire.PreconditionFailed, "invalid property 'non-durable' for " + queue},
		refusal{&amqpwire.QueueDeclare{Queue: name, Durable: true, AutoDelete: true, Arguments: asQuorum},
			amqpwire.PreconditionFailed, "invalid property 'auto-delete' for " + queue},
		refusal{&amqpwire.QueueDeclare{Queue: name, Durable: true, Exclusive: true, Arguments: asQuorum},
			amqpwire.PreconditionFailed, "invalid property 'exclusive-owner' for " + queue},
	)
	equal(t, "queue exists", connect(t).hasQueue(name), false)
}

func TestQueueModeIsStillAccepted(t *testing.T) {
	each(t, map[string]string{"lazy": "lazy", "default": "default"}, func(t *testing.T, mode string) {
		ch := connect(t)
		ch.expectQueue(ch.queue(durable.with("x-queue-mode", mode), "a b"), "a b")
	})
}

func TestPersistentAndTransientMessagesShareOneOrder(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		const bodies = "a b c d e f g h"
		ch := connect(t).unconfirmed()
		queue := ch.queue(k, "")
		for i, body := range strings.Fields(bodies) {
			ch.publish("", queue, amqp.Publishing{DeliveryMode: amqp.Persistent - uint8(i%2), Body: []byte(body)})
		}
		ch.expectQueue(queue, bodies)
	})
}

func TestPurgeSparesUnacknowledgedMessages(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "held b c")
		held := ch.get(queue)
		count, err := ch.QueuePurge(queue, false)
		must(t, err)
		equal(t, "messages purged", count, 2)
		must(t, held.Reject(true))
		ch.expectQueue(queue, "held'")
	})
}

func TestDeletedQueueLeavesNothingToItsSuccessor(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		exchange, queue := ch.exchange("fanout", nil), ch.queue(k, "a b ready")
		must(t, ch.QueueBind(queue, "", exchange, false, nil))
		ch.hold(queue, "a b")
		count, err := ch.QueueDelete(queue, false, false, false)
		must(t, err)
		equal(t, "messages deleted", count, 1)

		successor := ch.sibling()
		_, err = successor.QueueDeclare(queue, k.durable, false, false, false, k.args)
		must(t, err)
		successor.put(queue, "new")
		successor.publishKeys(exchange, "unbound")
		must(t, ch.Ack(1, false))
		must(t, ch.Nack(2, false, true))
		ch.sync()
		successor.expectQueue(queue, "new")
	})
}

func TestAStaleAckSettlesNothingThatIsHeldFromTheSuccessor(t *testing.T) {
	onlyUsagi(t, "on a classic queue RabbitMQ 4.2 takes it for the new message's")
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue, holder := ch.queue(k, "old"), ch.sibling()
		holder.hold(queue, "old")
		_, err := ch.QueueDelete(queue, false, false, false)
		must(t, err)
		_, err = ch.QueueDeclare(queue, k.durable, false, false, false, k.args)
		must(t, err)
		ch.put(queue, "new")
		holder.hold(queue, "new")
		must(t, holder.Ack(1, false))
		must(t, holder.Close())
		ch.expectReady(queue, 1)
	})
}

func TestConditionalDelete(t *testing.T) {
	each(t, classicKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "job")
		expectRefusals(t, refusal{&amqpwire.QueueDelete{Queue: queue, IfEmpty: true}, amqpwire.PreconditionFailed, described(t, "queue", queue) + " not empty"})
		worker := ch.consume(queue, nil)
		worker.expect("job")
		expectRefusals(t, refusal{&amqpwire.QueueDelete{Queue: queue, IfUnused: true}, amqpwire.PreconditionFailed, described(t, "queue", queue) + " in use"})

		// An unacknowledged message makes the queue neither used nor non-empty.
		worker.cancel()
		_, err := ch.QueueDelete(queue, true, true, false)
		must(t, err)
		equal(t, "queue exists", ch.hasQueue(queue), false)
	})
}

func TestExclusiveQueueTakesOnlyPublishesFromOthers(t *testing.T) {
	t.Parallel()
	owner, name := connect(t), uniqueName()
	declarer := owner.sibling()
	_, err := declarer.QueueDeclare(name, false, false, true, false, nil)
	must(t, err)
	must(t, declarer.Close())

	methods := append(methodsOn(name), &amqpwire.QueueDelete{Queue: name},
		&amqpwire.QueueDeclare{Queue: name, Passive: true}, &amqpwire.QueueDeclare{Queue: name, Exclusive: true})
	text := "cannot obtain exclusive access to locked " + described(t, "queue", name) + "*"
	expectRefusals(t, allRefused(amqpwire.ResourceLocked, text, methods)...)
	connect(t).put(name, "letter")
	owner.expectQueue(name, "letter")
}

func TestExclusiveQueueEndsWithItsConnection(t *testing.T) {
	each(t, map[string]func(*channel) error{
		"closed":  func(c *channel) error { return c.conn.Close() },
		"dropped": func(c *channel) error { return c.tcp.Close() },
	}, func(t *testing.T, end func(*channel) error) {
		owner, other, name := connect(t), connect(t), uniqueName()
		_, err := owner.QueueDeclare(name, true, false, true, false, nil)
		must(t, err)
		must(t, end(owner))
		eventually(t, "queue exists", func() bool { return other.hasQueue(name) }, false)
	})
}

func TestAutoDeleteQueueEndsWithItsLastConsumer(t *testing.T) {
	each(t, map[string]func(consumer) error{
		"cancelled":          func(c consumer) error { return c.on.Cancel(c.tag, false) },
		"channel closed":     func(c consumer) error { return c.on.Close() },
		"connection dropped": func(c consumer) error { return c.on.tcp.Close() },
	}, func(t *testing.T, end func(consumer) error) {
		ch, name := connect(t), queueName(t)
		getter := ch.sibling()
		_, err := getter.QueueDeclare(name, true, true, false, false, nil)
		must(t, err)
		getter.expectQueue(name, "")
		must(t, getter.Close())

		first, last := ch.consume(name, nil), connect(t).consume(name, nil)
		first.cancel()
		equal(t, "consumers", ch.inspect(name).Consumers, 1)
		must(t, end(last))
		eventually(t, "queue exists", func() bool { return ch.hasQueue(name) }, false)
	})
}
