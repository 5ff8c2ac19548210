package migrate

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const quorum = `"x-queue-type": "quorum"`

func with(t *testing.T, m message.Portable, properties fieldtable.Table) message.Portable {
	var err error
	m.Properties, err = message.FromNamed(properties)
	must(t, err)
	return m
}

func header(name string, value fieldtable.Value) fieldtable.Table {
	return fieldtable.Table{}.With("headers", fieldtable.Nested(fieldtable.Table{}.With(name, value)))
}

// requeue has a queue's first messages delivered once more.
func (s *site) requeue(name string, n int) {
	l, before := s.connect(), s.depth(name)
	must(s.t, l.get(name, n, func(*delivery) {}))
	must(s.t, l.CloseChannel())
	s.awaitDepth(name, before)
}

func (s *site) awaitDepth(name string, want int) {
	s.t.Helper()
	for began := time.Now(); s.depth(name) != want; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > statisticsLag {
			s.t.Fatalf("%s has %d messages, not %d", name, s.depth(name), want)
		}
	}
}

func TestMessagesKeepTheirBytesAndAreNotRoutedAgain(t *testing.T) {
	from, to := pair(t)
	var headers fieldtable.Table // sorted, as RabbitMQ would
	for _, kind := range "BDFSTVbdfilstux" {
		width := map[rune]int{'B': 1, 'D': 5, 'S': 3, 'T': 8, 'b': 1, 'd': 8, 'f': 4, 'i': 4, 'l': 8, 's': 2, 't': 1, 'u': 2, 'x': 3}[kind]
		headers = headers.With("a"+string(kind), fieldtable.Value{Type: byte(kind), Data: slices.Repeat([]byte{1}, width)})
	}
	headers = fieldtable.Table{}.With("CC", fieldtable.Array(fieldtable.Text("copy"))).With("a", fieldtable.Nested(headers)).
		With("x-deduplication-header", fieldtable.Int32(1)).With("x-delay", fieldtable.Int32(60_000))
	rich := with(t, message.Portable{Exchange: []byte("amq.direct"), Key: []byte("k"), Body: slices.Repeat([]byte{0xCE}, 300_000)}, fieldtable.Table{}.
		With("headers", fieldtable.Nested(headers)).With("user_id", fieldtable.Text("guest")).With("expiration", fieldtable.Text("600000")).
		With("content_type", fieldtable.Text("")).With("timestamp", fieldtable.Int64(1)).With("delivery_mode", fieldtable.Int32(1)))
	names := []string{"classic", "quorum \"é\"/..?#"}
	from.declare(names[0], "")
	from.declare(names[1], quorum)
	for _, name := range names {
		from.do(http.MethodPost, `{"routing_key": "k"}`, "bindings", from.vhost, "e", "amq.direct", "q", name)
	}
	empty := message.Portable{Exchange: rich.Exchange, Key: rich.Key, Properties: []byte{0, 0}, Body: []byte{}}
	sent := []message.Portable{empty, rich, rich, with(t, empty, header(deliveryCount, fieldtable.Text("the publisher's")))}
	from.publish(sent...)
	from.requeue(names[1], 2)
	from.declare("copy", "")
	from.do(http.MethodPost, `{"routing_key": "copy"}`, "bindings", from.vhost, "e", "amq.direct", "q", "copy")
	to.define(`{"vhosts": [{"name": "VHOST"}], "queues": [{"vhost": "VHOST", "name": "classic", "arguments": {"x-message-deduplication": true}}]}`)

	report := to.migrateFrom(from)
	to.restart() // none of them is persistent
	for _, name := range names {
		report.has(t, name, len(sent), 0, "")
		equal(t, name, to.drain(name), sent)
		equal(t, "left in "+name, from.depth(name), 0)
	}
	equal(t, "copies", to.depth("copy"), 0)
	equal(t, "unfinished", report.Unfinished(), 0)
}

func TestPrioritiesKeepTheirOrder(t *testing.T) {
	from, to := pair(t)
	from.declare("q", `"x-max-priority": 3`)
	var lanes [3][]message.Portable
	var sent []message.Portable
	for i, m := range numbered("q", 0, 45) {
		m = with(t, m, fieldtable.Table{}.With("priority", fieldtable.Int32(int32(i%3))))
		sent, lanes[i%3] = append(sent, m), append(lanes[i%3], m)
	}
	from.publish(sent...)
	to.migrateFrom(from)
	urgent := with(t, plain("q", "new"), fieldtable.Table{}.With("priority", fieldtable.Int32(1)))
	to.publish(urgent)
	equal(t, "the order", to.drain("q"), slices.Concat(lanes[2], lanes[1], []message.Portable{urgent}, lanes[0]))
}

func TestADeadLetterCanStillBeReplayed(t *testing.T) {
	from, to := pair(t)
	from.declare("work", `"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"`)
	from.declare("dead", "")
	reject := func(s *site) {
		conn := s.connect()
		must(t, conn.get("work", 1, func(*delivery) {}))
		must(t, conn.Send(&amqpwire.BasicReject{DeliveryTag: 1}))
		s.awaitDepth("dead", 1)
	}
	from.publish(plain("work", "job"))
	reject(from)
	to.migrateFrom(from)
	to.do(http.MethodPost, `{"all": true}`, "usagi", "queues", to.vhost, "dead", "replay")
	reject(to)
	equal(t, "deaths", message.LastDeath(message.Headers(to.drain("dead")[0].Properties)).Count, 2)
}

func TestAnInterruptionCostsNoDelivery(t *testing.T) {
	from, to := pair(t)
	from.declare("q", quorum+`, "x-delivery-limit": 0`)
	sent := numbered("q", 0, 35)
	from.publish(sent...)
	to.migrateFrom(from).has(t, "q", 0, 35, "--risk-limit-zero")
	for _, moved := range []int{1, 11} {
		ctx, interrupt := context.WithCancel(t.Context())
		o := from.options()
		o.RiskLimitZero, o.Progress = true, func(p Progress) {
			if p.Moved >= moved {
				interrupt()
			}
		}
		report, err := Run(ctx, to.api, o)
		interrupt()
		equal(t, "it was interrupted", errors.Is(err, context.Canceled), true)
		equal(t, "moved", report.of("q").Moved, moved)
	}
	to.migrateFrom(from, func(o *Options) { o.RiskLimitZero = true }).has(t, "q", 23, 0, "")
	equal(t, "messages", to.drain("q"), sent)
}

func TestNoLimitHereCostsAMessage(t *testing.T) {
	from, to := pair(t, "max_message_size = 100")
	to.define(`{"vhosts": [{"name": "VHOST"}]}`)
	limits := map[string]string{
		"length": `"x-max-length": 13`, "bytes": `"x-max-length-bytes": 16`, "rejects": `"x-max-length": 1, "x-overflow": "reject-publish"`,
		"large": "", "ttl": `"x-message-ttl": 0`, "stream": `"x-queue-type": "stream"`,
	}
	for name, arguments := range limits {
		from.declare(name, "")
		to.declare(name, arguments)
		from.publish(numbered(name, 0, 25)...)
	}
	from.declare("fleeting", "")
	to.do(http.MethodPut, `{"durable": false}`, "queues", to.vhost, "fleeting")
	large := plain("large", strings.Repeat("x", 101))
	from.publish(large, plain("large", "behind"), plain("fleeting", ""))

	report := to.migrateFrom(from)
	report.has(t, "rejects", 25, 0, "")
	report.has(t, "ttl", 0, 25, "TTL of 0")
	report.has(t, "stream", 0, 25, "a stream on one side")
	report.has(t, "fleeting", 0, 1, "durable there")
	report.has(t, "large", 27, 0, "")
	equal(t, "past max_message_size", to.drain("large")[25:], []message.Portable{large, plain("large", "behind")})
	for _, name := range []string{"length", "bytes"} {
		report.has(t, name, 13, 12, "full here")
		equal(t, name, slices.Concat(to.drain(name), from.drain(name)), numbered(name, 0, 25))
	}
	says(t, report.Notes, "declared otherwise here", "queue 'ttl'")
}

func TestTheSourcesOwnClientsAreRespected(t *testing.T) {
	from, to := pair(t)
	from.do(http.MethodPut, `{"auto_delete": true}`, "queues", from.vhost, "auto")
	from.declare("single", `"x-single-active-consumer": true`)
	from.declare("shared", "")
	from.declare("sole", "")
	other := from.connect()
	_, err := amqpclient.Call[*amqpwire.QueueDeclareOk](other.Conn, &amqpwire.QueueDeclare{Queue: "private", Exclusive: true})
	must(t, err)
	for _, name := range []string{"auto", "single", "shared", "sole"} {
		from.publish(numbered(name, 0, 25)...)
	}
	for _, name := range []string{"single", "shared", "sole"} {
		conn := from.connect()
		_, err := amqpclient.Call[*amqpwire.BasicQosOk](conn.Conn, &amqpwire.BasicQos{PrefetchCount: 1})
		must(t, err)
		_, err = amqpclient.Call[*amqpwire.BasicConsumeOk](conn.Conn, &amqpwire.BasicConsume{Queue: name, Exclusive: name == "sole"})
		must(t, err)
		from.awaitDepth(name, 24)
	}

	report := to.migrateFrom(from)
	report.has(t, "auto", 25, 0, "")
	equal(t, "the auto-delete queue, which is still there", from.depth("auto"), 0)
	equal(t, "moved", to.drain("auto"), numbered("auto", 0, 25))
	report.has(t, "single", 0, 25, "single active consumer")
	report.has(t, "sole", 0, 25, "exclusive use")
	report.has(t, "shared", 24, 1, "not acked")
	says(t, report.Notes, "Exclusive queues", "queue 'private'", "not durable", "still attached")
}

func TestARunEndsThoughPublishersGoOn(t *testing.T) {
	from, to := pair(t)
	from.declare("q", "")
	from.publish(numbered("q", 0, 10)...)
	sent := 10
	report := to.migrateFrom(from, func(o *Options) {
		o.Progress = func(p Progress) {
			if p.Moved == sent {
				from.declare("late", "")
				from.publish(numbered("q", sent, sent+10)...)
				sent += 10
			}
		}
	})
	report.has(t, "q", 20, 10, "stop its publishers")
	report.has(t, "late", 0, 0, "declared during the run")
	equal(t, "unfinished after another", to.migrateFrom(from).Unfinished(), 0)
	equal(t, "messages", to.drain("q"), numbered("q", 0, 30))
}

func TestABatchWaitsOutAnAlarm(t *testing.T) {
	from, to := pair(t)
	from.declare("q", "")
	from.publish(numbered("q", 0, 25)...)
	var waited string
	limit := func(bytes string) { to.do(http.MethodPut, `{"absolute": `+bytes+`}`, "usagi", "disk-free-limit") }
	to.migrateFrom(from, func(o *Options) {
		o.Wait, o.Progress = time.Minute, func(p Progress) {
			if p.Waiting != "" {
				waited = p.Waiting
				limit("1")
			} else if p.Moved == 11 {
				limit("1000000000000000")
			}
		}
	})
	says(t, waited, "disk")
	equal(t, "messages", to.drain("q"), numbered("q", 0, 25))
}
