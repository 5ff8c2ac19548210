package httpapi

import (
	"regexp"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

// pass sets the clock forward for the rest of a test.
func pass(t *testing.T, span time.Duration) {
	clock.Jump(span)
	t.Cleanup(func() { clock.Jump(-span) })
}

func TestMessagesAreOnlyThoseThatConsumersCouldWorkOn(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"durable":true,"arguments":{"x-queue-type":"quorum"}}`)
	_, ch := s.dial("/")
	s.publish("q", "parked")
	for range 21 {
		d, _, err := ch.Get("q", false)
		must(t, err)
		must(t, d.Reject(true))
	}
	s.prepare(`POST exchanges/%2F/amq.default/publish {"routing_key":"q","payload":"tomorrow","payload_encoding":"string","properties":{"headers":{"x-deliver-after":86400000}}}`)

	const counts = `{"messages":0,"messages_ready":0,"messages_unacknowledged":0,"messages_delayed":1,"messages_parked":1}`
	s.await("GET queues/%2F/q", counts)
	s.call("GET queues/%2F/q?disable_stats=true&enable_queue_totals=true").has(counts)
	s.call("GET vhosts/%2F").has(counts)
	s.call("GET overview").has(`{"queue_totals":` + counts + `,"churn_rates":{"queue_declared":1}}`)
	if q, err := ch.QueueDeclarePassive("q", true, false, false, false, nil); err != nil || q.Messages != 0 {
		t.Errorf("a passive declare gave %d messages, and %v", q.Messages, err)
	}
	s.call("DELETE queues/%2F/q?if-empty=true").says("not empty")
	s.call("DELETE usagi/preview/queues/%2F/q").has(`{"discarded":2}`)

	s.publish("q", "abc")
	s.call("GET queues/%2F/q").has(`{"messages":1,"message_bytes":3,"message_bytes_ready":3,"message_bytes_delayed":8,"message_bytes_parked":6}`)
}

func TestUtilisationFallsWhileMessagesWaitForBusyConsumers(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {}`)
	settlesAt := func(share string) {
		t.Helper()
		pass(t, time.Minute)
		s.call("GET queues").has(`[{"consumer_utilisation":` + share + `,"consumer_capacity":` + share + `}]`)
	}
	settlesAt("0")
	_, ch := s.dial("/")
	must(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("q", "c", false, false, false, false, nil)
	must(t, err)
	settlesAt("1")
	s.publish("q", "taken")
	settlesAt("1")
	s.publish("q", "waits")
	settlesAt("0")
	must(t, receive(t, deliveries).Ack(false))
	receive(t, deliveries)
	settlesAt("1")
	s.publish("q", "waits")
	settlesAt("0")
	s.prepare("DELETE queues/%2F/q/contents")
	settlesAt("1")
	must(t, ch.Cancel("c", false))
	settlesAt("0")
}

func TestAQueueIsIdleSinceItWasLastUsed(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {}`)
	_, ch := s.dial("/")
	var taken amqp.Delivery
	for _, use := range []struct {
		name string
		do   func()
	}{
		{"a publish", func() { s.publish("q", "m") }},
		{"a get", func() { taken, _, _ = ch.Get("q", false) }},
		{"an ack", func() { must(t, taken.Ack(false)); s.await("GET queues/%2F/q", `{"messages":0}`) }},
		{"a consume", func() { _, _ = ch.Consume("q", "c", true, false, false, false, nil) }},
		{"a cancel", func() { must(t, ch.Cancel("c", false)) }},
	} {
		before := clock.Now()
		use.do()
		if text := s.call("GET queues/%2F/q?columns=idle_since").text; clock.Now()-before < idleAfter && regexp.MustCompile("idle").MatchString(text) {
			t.Errorf("right after %s: %s", use.name, text)
		}
		after := clock.Now()
		pass(t, time.Hour)
		text := s.call("GET queues?columns=idle_since").text
		since, err := time.Parse(time.RFC3339, regexp.MustCompile(`[-\d]{10}T[:\d]{8}\.\d{3}[-+]\d\d:\d\d`).FindString(text))
		if err != nil || since.UnixMilli() < before || since.UnixMilli() > after {
			t.Errorf("an hour after %s at %d: %s", use.name, before, text)
		}
	}
}

func TestTheHeadsTimestampIsThatOfTheFirstMessageUntilItIsAcked(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/durable {"durable":true}`, `PUT queues/%2F/fleeting {}`)
	_, ch := s.dial("/")
	for _, queue := range []string{"durable", "fleeting"} {
		is := func(timestamp string) {
			t.Helper()
			s.await("GET queues/%2F/"+queue, `{"head_message_timestamp":`+timestamp+`}`)
		}
		is("null")
		for _, timestamp := range []time.Time{time.Unix(1000, 0), time.Unix(2000, 0), {}} {
			must(t, ch.Publish("", queue, false, false, amqp.Publishing{Timestamp: timestamp, DeliveryMode: amqp.Persistent}))
		}
		for _, timestamp := range []string{"1000", "2000"} {
			is(timestamp)
			d, _, err := ch.Get(queue, false)
			must(t, err)
			is(timestamp)
			must(t, d.Ack(false))
		}
		is("null")
	}
}
