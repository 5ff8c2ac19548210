package httpapi

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func decoded[T any](a reply) (value T) {
	a.Helper()
	must(a, json.Unmarshal([]byte(a.is(200).text), &value))
	return value
}

// await repeats a call until its reply covers what is wanted.
func (s site) await(line, wanted string) {
	s.Helper()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if covers(parse(s, s.call(line).text), parse(s, wanted)) {
			return
		}
	}
	s.call(line).has(wanted)
}

func (s site) queue(name, arguments string) {
	s.Helper()
	s.prepare(`PUT queues/%2F/` + name + ` {"durable":true,"arguments":{` + arguments + `}}`)
}

func (s site) peek(queue, query string) apitypes.Page {
	s.Helper()
	return decoded[apitypes.Page](s.call("GET usagi/queues/%2F/" + queue + "/messages?" + query))
}

// holds wants a queue's ready messages to have these payloads.
func (s site) holds(queue string, payloads ...string) {
	s.Helper()
	if got := payloadsOf(s.peek(queue, "")); got != strings.Join(payloads, " ") {
		s.Errorf("%s holds %q, want %q", queue, got, payloads)
	}
}

func payloadsOf(page apitypes.Page) string {
	var payloads []string
	for _, m := range page.Messages {
		payloads = append(payloads, m.Payload)
	}
	return strings.Join(payloads, " ")
}

func send(t testing.TB, ch *amqp.Channel, exchange, key string, m amqp.Publishing) {
	t.Helper()
	must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	must(t, err)
	receive(t, confirm.Done())
}

func take(t testing.TB, ch *amqp.Channel, queue string) amqp.Delivery {
	t.Helper()
	d, found, err := ch.Get(queue, false)
	must(t, err)
	if !found {
		t.Fatalf("%s is empty", queue)
	}
	return d
}

func TestExplainTakesHeadersAndPublishesNothing(t *testing.T) {
	s := start(t)
	s.queue("pdfs", "")
	s.prepare(`POST bindings/%2F/e/amq.headers/q/pdfs {"arguments":{"format":"pdf"}}`)
	s.call(`POST usagi/explain/%2F/amq.headers {"properties":{"headers":{"format":"pdf"}}}`).has(
		`{"queues":["pdfs"],"hops":[{"exchange":"amq.headers","matches":[{"destination":"pdfs","arguments":{"format":"pdf"}}]}],"nearest":[]}`)
	s.call(`POST usagi/explain/%2F/amq.headers {}`).has(`{"queues":[],"nearest":[{"reason":"the header 'format' is missing"}]}`)
	s.call(`POST usagi/explain/%2F/amq.default {"routing_key":"pdfs"}`).has(`{"queues":["pdfs"]}`)
	s.call(`POST usagi/explain/%2F/amq.default {"properties":{"headers":{"CC":"pdfs"}}}`).is(400).says("unacceptable_type_in_header")
	s.call(`POST usagi/explain/%2F/amq.topic {"routing_key":"` + strings.Repeat("k", 256) + `"}`).is(400).says("255 bytes")
	s.holds("pdfs")
	s.call("GET usagi/drops").equals(`[]`)
}

func TestEveryDiscardedMessageIsCountedOnce(t *testing.T) {
	s := start(t)
	conn, ch := s.dial("/")
	for name, arguments := range map[string]string{
		"brief": `"x-message-ttl":0`, "short": `"x-max-length":0`, "strict": `"x-max-length":0,"x-overflow":"reject-publish"`,
		"plain": ``, "once": `"x-delivery-limit":0`, "unique": `"x-message-deduplication":true`, "doomed": ``, "swept": ``,
		"typo":    `"x-message-ttl":0,"x-dead-letter-exchange":"absent"`,
		"unbound": `"x-message-ttl":0,"x-dead-letter-exchange":"amq.direct"`,
		"round":   `"x-message-ttl":0,"x-dead-letter-exchange":""`,
		"feeder":  `"x-message-ttl":0,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"strict"`,
		"saved":   `"x-message-ttl":0,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"swept"`,
	} {
		s.queue(name, arguments)
	}
	s.prepare(`PUT exchanges/%2F/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}`)
	for key := range strings.FieldsSeq("brief short strict plain once unique unique doomed typo unbound round feeder saved nowhere") {
		send(t, ch, "", key, amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": "same"}})
	}
	send(t, ch, "later", "late", amqp.Publishing{Headers: amqp.Table{"x-delay": 1}})
	must(t, take(t, ch, "plain").Reject(false))
	must(t, take(t, ch, "once").Reject(true))
	s.await("GET queues/%2F/swept", `{"messages_ready":1}`)
	s.prepare("DELETE queues/%2F/doomed", "DELETE queues/%2F/swept/contents", `POST usagi/queues/%2F/unique/delete {"all":true}`)

	publisher := fmt.Sprintf(`{"user":"guest","client":"of guest","connection":"%s -> %s"}`, conn.LocalAddr(), conn.RemoteAddr())
	sample := func(exchange, key string) string {
		return fmt.Sprintf(`{"exchange":%q,"routing_key":%q,"publisher":%s}`, exchange, key, publisher)
	}
	wanted := [][4]string{
		{"exchange", "", "unroutable", sample("", "nowhere")}, {"exchange", "later", "unroutable", sample("later", "late")},
		{"queue", "brief", "expired", sample("", "brief")}, {"queue", "short", "overflow", sample("", "short")},
		{"queue", "strict", "overflow", sample("", "strict")},
		{"queue", "plain", "rejected", sample("", "plain")}, {"queue", "once", "delivery_limit", sample("", "once")},
		{"queue", "unique", "duplicate", sample("", "unique")}, {"queue", "unique", "deleted", sample("", "unique")},
		{"queue", "typo", "dead_letter_target_missing", sample("", "typo")}, {"queue", "unbound", "dead_letter_target_missing", sample("", "unbound")},
		{"queue", "round", "dead_letter_cycle", sample("", "round")}, {"queue", "doomed", "queue_deleted", ""}, {"queue", "swept", "purged", ""},
	}
	must(t, conn.Close()) // its name is remembered
	for _, w := range wanted {
		s.await(fmt.Sprintf("GET usagi/drops/%%2F?kind=%s&name=%s&cause=%s", w[0], w[1], w[2]),
			fmt.Sprintf(`[{"vhost":"/","count":%d,"recent":[%s]}]`, 1+strings.Count(w[1], "strict"), w[3]))
	}
	if all := decoded[[]apitypes.Drops](s.call("GET usagi/drops")); len(all) != len(wanted) {
		t.Errorf("there are %d tallies, want %d: %+v", len(all), len(wanted), all)
	}
	if page := decoded[[]apitypes.Drops](s.call(fmt.Sprint("GET usagi/drops?limit=5&offset=", len(wanted)-2))); len(page) != 2 {
		t.Errorf("the last page has %d tallies", len(page))
	}
	s.call("GET /metrics").says(`usagi_messages_discarded_total{cause="overflow"} 3`)
	s.call("GET usagi/drops?cause=lost").is(400).says("unroutable, expired")
}

func TestATransactionDropsOnlyWhenItCommits(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	must(t, ch.Tx())
	for key, end := range map[string]func() error{"undone": ch.TxRollback, "done": ch.TxCommit} {
		must(t, ch.Publish("amq.direct", key, false, false, amqp.Publishing{}))
		must(t, end())
	}
	s.call("GET usagi/drops").has(`[{"count":1,"recent":[{"routing_key":"done"}]}]`)
}

func TestPeekShowsEachStateAndChangesNothing(t *testing.T) {
	s := start(t)
	conn, ch := s.dial("/")
	s.queue("q", `"x-queue-type":"quorum","x-delivery-limit":1`)
	s.publish("q", "held", "got", "back", "fresh")
	send(t, ch, "", "q", amqp.Publishing{Body: []byte("urgent"), Priority: 9, Headers: amqp.Table{"x-deliver-at": int64(4102444800000)}})
	send(t, ch, "", "q", amqp.Publishing{Body: []byte("sooner"), Headers: amqp.Table{"x-deliver-after": 600_000}})
	must(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("q", "worker", false, false, false, false, nil)
	must(t, err)
	receive(t, deliveries)
	take(t, ch, "q")
	must(t, take(t, ch, "q").Reject(true))
	s.await("GET queues/%2F/q", `{"messages_ready":2}`)

	holder := fmt.Sprintf(`"user":"guest","client":"of guest","channel":1,"connection":"%s -> %s"`, conn.LocalAddr(), conn.RemoteAddr())
	for range 3 {
		s.call("GET usagi/queues/%2F/q/messages").has(`{"total":2,"messages":[
			{"payload":"back","state":"ready","redelivered":true,"returns":1,"persistent":true,"publisher":{"user":"guest"}},
			{"payload":"fresh","redelivered":false,"returns":0}]}`)
		s.call("GET usagi/queues/%2F/q/messages?state=scheduled").has(`{"total":2,"messages":[{"payload":"sooner","held_for":"delay"},
			{"payload":"urgent","due_at":4102444800000,"readable_properties":[{"value":"9"},{"name":"x-deliver-at","value":"2100-01-01T00:00:00Z"}]}]}`)
		s.call("GET usagi/queues/%2F/q/messages?state=unacked").has(`{"total":2,"messages":[
			{"payload":"held","holder":{"consumer_tag":"worker",` + holder + `}},{"payload":"got","holder":{` + holder + `}}]}`)
	}
	held := s.peek("q", "state=unacked").Messages[0]
	if since := time.UnixMilli(held.Holder.Since); time.Since(since) > time.Minute || held.Holder.Since < held.Arrived {
		t.Errorf("it arrived at %d, and is held since %d", held.Arrived, held.Holder.Since)
	}
	s.call("GET usagi/queues/%2F/q/messages?id=" + held.ID).has(`{"messages":[{"payload":"held","state":"unacked"}]}`)
	s.call("GET queues/%2F/q").has(fmt.Sprintf(`{"oldest_ready_at":%d}`, s.peek("q", "").Messages[0].Arrived))
	if d := take(t, ch, "q"); string(d.Body) != "back" || d.Headers["x-delivery-count"] != int64(1) {
		t.Errorf("got %s with %v", d.Body, d.Headers)
	}
	if d := take(t, ch, "q"); string(d.Body) != "fresh" || d.Redelivered || d.Headers["x-delivery-count"] != nil {
		t.Errorf("got %s, redelivered: %v, with %v", d.Body, d.Redelivered, d.Headers)
	}
}

func TestPeekPagesSearchesAndCuts(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("q", `"x-max-priority":3`)
	s.queue("log", `"x-queue-type":"stream"`)
	s.publish("log", "0", "1", "2")
	s.publish("q", "a1", "b1", "a2")
	send(t, ch, "", "q", amqp.Publishing{Body: []byte("éé"), Priority: 2, MessageId: "a3"})
	send(t, ch, "", "q", amqp.Publishing{Body: []byte{0, 1, 2}})

	var pages []string
	for page := (apitypes.Page{Next: "-"}); page.Next != ""; pages = append(pages, payloadsOf(page)) {
		page = s.peek("q", "grep=a&limit=2&after="+strings.TrimPrefix(page.Next, "-"))
	}
	if got := strings.Join(pages, "|"); got != "éé a1|a2" {
		t.Errorf("the pages are %q", got)
	}
	s.call("GET usagi/queues/%2F/q/messages?limit=1&truncate=3").has(`{"messages":[{"payload":"é","payload_bytes":4,"truncated":true}]}`)
	s.call("GET usagi/queues/%2F/q/messages?grep=" + url.QueryEscape("\x01\x02")).has(`{"scanned":5,"messages":[{"payload":"AAEC","payload_encoding":"base64"}]}`)
	s.call("GET usagi/queues/%2F/log/messages?offset=1").has(`{"total":3,"messages":[{"offset":1,"payload":"1"},{"offset":2}]}`)

	s.prepare(`PUT exchanges/%2F/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}`)
	send(t, ch, "later", "k", amqp.Publishing{Headers: amqp.Table{"x-delay": 600_000}})
	s.call("GET usagi/exchanges/%2F/later/messages").has(`{"messages":[{"routing_key":"k","state":"scheduled"}]}`)
	s.call("GET usagi/exchanges/%2F/amq.topic/messages").is(400).says("holds no messages")

	for query, cause := range map[string]string{
		"state=gone": "ready, scheduled, unacked or parked", "limit=1001": "from 1 to 1000", "after=1-2-3x": "not a place", "offset=0": "no stream",
	} {
		s.call("GET usagi/queues/%2F/q/messages?" + query).is(400).says(cause)
	}
	s.call("GET usagi/queues/%2F/q/messages?id=1-0-0").is(404).says("no longer")
}

func TestRepliesKeepToTheCallersRights(t *testing.T) {
	s := start(t)
	s.prepare("PUT vhosts/other", `PUT queues/other/secret {"arguments":{"x-dead-letter-exchange":"absent"}}`,
		`POST exchanges/other/amq.direct/publish {"routing_key":"k","properties":{},"payload":"","payload_encoding":"string"}`)
	s.queue("mine.dead", "")
	s.queue("mine.parked", "")
	s.queue("theirs", `"x-message-ttl":0,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"mine.dead"`)
	s.publish("theirs", "m")
	s.await("GET queues/%2F/mine.dead", `{"messages_ready":1}`)
	ann := s.addUser("ann", "monitoring")
	s.prepare(`PUT permissions/%2F/ann {"configure":"","write":"^mine","read":"^mine"}`)

	ann.call("GET usagi/drops").equals(`[]`)
	ann.call("GET usagi/doctor").has(`{"findings":[{"check":"no_consumer","vhost":"/"}]}`)
	for _, line := range []string{
		"GET usagi/drops/other", "GET usagi/doctor/other", "POST usagi/explain/other/amq.direct", "GET usagi/queues/other/secret/messages",
		"GET usagi/queues/%2F/theirs/messages", "GET usagi/exchanges/%2F/amq.topic/messages", `POST usagi/queues/%2F/theirs/delete {"all":true}`,
		`POST usagi/queues/%2F/theirs/replay {"all":true,"dry_run":true}`, `POST usagi/queues/%2F/theirs/move {"all":true,"to":"mine.dead"}`,
		`POST usagi/queues/%2F/mine.dead/move {"all":true,"to":"theirs"}`,
	} {
		ann.call(line).is(401)
	}
	ann.call(`POST usagi/queues/%2F/mine.dead/replay {"all":true}`).has(`{"count":0,"skipped":[{"queue":"theirs","count":1}]}`).says("write access")
	ann.call(`POST usagi/queues/%2F/mine.dead/move {"all":true,"to":"mine.parked"}`).has(`{"count":1}`)

	s.call("GET usagi/drops").has(`[{"vhost":"other"}]`)
	s.prepare("DELETE vhosts/other", "PUT vhosts/other")
	s.call("GET usagi/drops").equals(`[]`)
}

func TestACycleIsADropOnlyIfNoQueueIsLeft(t *testing.T) {
	s := start(t)
	s.queue("dead", "")
	s.queue("round", `"x-message-ttl":0,"x-dead-letter-exchange":"amq.fanout"`)
	s.prepare(`POST bindings/%2F/e/amq.fanout/q/dead {}`, `POST bindings/%2F/e/amq.fanout/q/round {}`)
	s.publish("round", "m")
	s.await("GET queues/%2F/dead", `{"messages_ready":1}`)
	s.call("GET usagi/drops").equals(`[]`)
}

func TestANewVhostInheritsNoDrops(t *testing.T) {
	s := start(t)
	s.prepare("PUT vhosts/other", `PUT queues/other/secret {"durable":true}`, `PUT queues/other/brief {}`,
		`POST bindings/other/e/amq.fanout/q/secret {}`, `POST bindings/other/e/amq.fanout/q/brief {}`,
		`POST exchanges/other/amq.fanout/publish {"routing_key":"","properties":{},"payload":"","payload_encoding":"string"}`,
		"DELETE vhosts/other", "PUT vhosts/other")
	s.call("GET usagi/drops").equals(`[]`)
}
