package blackbox

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const consistentHash = "x-consistent-hash"

// spread publishes a message for each of count subjects, and says which queue each one reached.
func (c *channel) spread(count int, publish func(publisher *channel, subject int), queues ...string) map[string]string {
	c.t.Helper()
	tx := c.transactional()
	for subject := range count {
		publish(tx, subject)
	}
	must(c.t, tx.TxCommit())
	homes, copies := map[string]string{}, 0
	for _, queue := range queues {
		waiting := c.inspect(queue).Messages
		reader := c.consumeAutoAck(queue)
		for range waiting {
			homes[shown(reader.next())] = queue
		}
		reader.cancel()
		copies += waiting
	}
	equal(c.t, "subjects and copies", [2]int{len(homes), copies}, [2]int{count, count})
	return homes
}

func byKey(exchange string) func(*channel, int) {
	return func(c *channel, subject int) { c.publishKeys(exchange, strconv.Itoa(subject)) }
}

func shares(homes map[string]string) map[string]int {
	counts := map[string]int{}
	for _, queue := range homes {
		counts[queue]++
	}
	return counts
}

func TestHashSharesKeysByWeight(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange(consistentHash, nil)
	light, heavy := ch.bound(exchange, "10", nil), ch.bound(exchange, "30", nil)
	homes := ch.spread(2000, byKey(exchange), light, heavy)
	if share := shares(homes)[light]; share < 350 || share > 650 {
		t.Errorf("a quarter of the weight drew %d of 2000 keys", share)
	}
	equal(t, "homes the second time", ch.spread(2000, byKey(exchange), light, heavy), homes)
}

func TestKeysMoveOnlyToANewQueueAndBackAgain(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange := ch.exchange(consistentHash, nil)
	a, b := ch.bound(exchange, "1", nil), ch.bound(exchange, "1", nil)
	before := ch.spread(300, byKey(exchange), a, b)
	added := ch.bound(exchange, "1", nil)
	after := ch.spread(300, byKey(exchange), a, b, added)
	equal(t, "queues in use", len(shares(after)), 3)
	for key, home := range after {
		if home != added {
			equal(t, "home of key "+key, home, before[key])
		}
	}
	must(t, ch.QueueUnbind(added, "1", exchange, nil))
	equal(t, "homes after the unbind", ch.spread(300, byKey(exchange), a, b), before)
	_, err := ch.QueueDelete(a, false, false, false)
	must(t, err)
	ch.spread(300, byKey(exchange), b)
}

func TestHashOfAHeaderOrProperty(t *testing.T) {
	type source struct {
		argument, name string
		set            func(*amqp.Publishing, int)
	}
	each(t, map[string]source{
		"header":         {"hash-header", "user", func(m *amqp.Publishing, n int) { m.Headers = amqp.Table{"user": strconv.Itoa(n)} }},
		"integer header": {"hash-header", "user", func(m *amqp.Publishing, n int) { m.Headers = amqp.Table{"user": n} }},
		"message id":     {"hash-property", "message_id", func(m *amqp.Publishing, n int) { m.MessageId = strconv.Itoa(n) }},
		"correlation id": {"hash-property", "correlation_id", func(m *amqp.Publishing, n int) { m.CorrelationId = strconv.Itoa(n) }},
		"timestamp":      {"hash-property", "timestamp", func(m *amqp.Publishing, n int) { m.Timestamp = time.Unix(int64(1e9+n), 0) }},
	}, func(t *testing.T, s source) {
		ch := connect(t)
		exchange := ch.exchange(consistentHash, amqp.Table{s.argument: s.name})
		a, b := ch.bound(exchange, "1", nil), ch.bound(exchange, "1", nil)
		withRandomKeys := func(c *channel, subject int) {
			message := persistent(strconv.Itoa(subject))
			s.set(&message, subject)
			c.publish(exchange, uniqueName(), message)
		}
		homes := ch.spread(100, withRandomKeys, a, b)
		equal(t, "queues in use", len(shares(homes)), 2)
		equal(t, "homes under other keys", ch.spread(100, withRandomKeys, a, b), homes)
		equal(t, "queues for messages without it", len(shares(ch.spread(100, byKey(exchange), a, b))), 1)
	})
}

func TestHashWithoutQueuesReturns(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	ch.publishKeys(ch.exchange(consistentHash, nil), "stray")
	equal(t, "returned", ch.returned(), "stray")
}

func TestInvalidHashDeclarations(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	exchange, queue, name := ch.exchange(consistentHash, nil), ch.queue(durable, ""), exchangeName(t)
	bind := func(weight string) amqpwire.Method {
		return &amqpwire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: weight}
	}
	declare := func(args fieldtable.Table) amqpwire.Method {
		return &amqpwire.ExchangeDeclare{Exchange: name, Type: consistentHash, Arguments: args}
	}
	expectRefusals(t, allRefused(amqpwire.PreconditionFailed, "*", []amqpwire.Method{
		bind(""), bind("heavy"), bind("1.5"), bind("0"), bind("-1"),
		declare(fieldtable.Table{}.With("hash-property", fieldtable.Text("app_id"))),
		declare(fieldtable.Table{}.With("hash-property", fieldtable.Text("message_id")).With("hash-header", fieldtable.Text("user"))),
	})...)
}
