package httpapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const toDead = `"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`

// kill rejects a queue's first messages, and waits until the queue "dead" has so many in all.
func (s site) kill(ch *amqp.Channel, queue string, n, dead int) {
	s.Helper()
	for range n {
		must(s, take(s, ch, queue).Reject(false))
	}
	s.await("GET queues/%2F/dead", fmt.Sprintf(`{"messages_ready":%d}`, dead))
}

func TestReplaySendsEachDeadLetterToItsOwnQueueAlone(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("dead", "")
	for _, name := range []string{"mail", "bill", "audit"} {
		s.queue(name, toDead+`,"x-message-deduplication":true`)
		s.prepare(`POST bindings/%2F/e/amq.topic/q/` + name + ` {"routing_key":"#"}`)
	}
	for _, body := range []string{"1", "2"} {
		send(t, ch, "amq.topic", "order."+body, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-deduplication-header": body}})
	}
	s.kill(ch, "mail", 2, 2)
	s.kill(ch, "bill", 1, 3)
	forged := amqp.Table{"x-death": []any{amqp.Table{"queue": "audit"}}}
	send(t, ch, "", "dead", amqp.Publishing{Body: []byte("forged"), Headers: forged})

	const outcome = `"count":3,"scanned":4,"total":4,"done":true,"targets":[{"queue":"bill","count":1},{"queue":"mail","count":2}],"skipped":[{"count":1}]}`
	s.call(`POST usagi/queues/%2F/dead/replay {"all":true,"dry_run":true}`).has(`{"dry_run":true,` + outcome)
	s.holds("dead", "1", "2", "1", "forged")
	s.call(`POST usagi/queues/%2F/dead/replay {"all":true}`).has(`{"dry_run":false,` + outcome)
	s.holds("dead", "forged")
	s.holds("bill", "2", "1")
	s.holds("audit", "1", "2")
	s.call("GET usagi/queues/%2F/mail/messages").has(`{"messages":[
		{"payload":"1","exchange":"amq.topic","routing_key":"order.1","redelivered":false},{"payload":"2","routing_key":"order.2"}]}`)

	s.kill(ch, "mail", 1, 2)
	s.call("GET usagi/queues/%2F/dead/messages?grep=order").has(`{"messages":[{"death":{"queue":"mail","reason":"rejected","count":2}}]}`)
	s.prepare("DELETE queues/%2F/mail")
	s.call(`POST usagi/queues/%2F/dead/replay {"grep":"order"}`).has(`{"count":0,"skipped":[{"reason":"no queue 'mail' in vhost '/'"}]}`)
	s.holds("dead", "forged", "1")
}

func TestReplayEndsThoughItsMessagesDieAgain(t *testing.T) {
	s := start(t)
	s.queue("dead", "")
	s.queue("brief", toDead+`,"x-message-ttl":0`)
	s.publish("brief", "a", "b", "c")
	for range 3 {
		s.await("GET queues/%2F/dead", `{"messages_ready":3}`)
		s.call(`POST usagi/queues/%2F/dead/replay {"all":true}`).has(`{"count":3}`)
	}
	s.await("GET usagi/queues/%2F/dead/messages", `{"messages":[{"payload":"a","death":{"count":4}},{"payload":"b"},{"payload":"c"}]}`)
}

func TestAMovedDeadLetterIsNoCycleAndCanStillBeReplayed(t *testing.T) {
	s := start(t)
	s.queue("dead", "")
	s.queue("parked", "")
	s.queue("second", toDead+`,"x-message-ttl":0`)
	s.queue("first", `"x-message-ttl":0,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"second"`)
	s.publish("first", "m")
	for _, to := range []string{"first", "parked"} {
		s.await("GET queues/%2F/dead", `{"messages_ready":1}`)
		s.call(`POST usagi/queues/%2F/dead/move {"all":true,"to":"` + to + `"}`).has(`{"count":1}`)
	}
	s.call(`POST usagi/queues/%2F/parked/replay {"all":true}`).has(`{"targets":[{"queue":"second","count":1}]}`)
	s.await("GET queues/%2F/dead", `{"messages_ready":1}`)
	s.call("GET usagi/drops").equals(`[]`)
}

func TestAFullQueueTakesNoMoreAndDropsNothing(t *testing.T) {
	for _, target := range []string{
		`{"durable":true,"arguments":{"x-max-length":3}}`, `{"arguments":{"x-max-length-bytes":3}}`,
		`{"durable":true,"arguments":{"x-max-length":3,"x-overflow":"reject-publish"}}`,
	} {
		s := start(t)
		_, ch := s.dial("/")
		s.queue("from", "")
		s.prepare("PUT queues/%2F/to " + target)
		s.publish("to", "0")
		s.publish("from", "1", "2", "3", "4")
		for _, dry := range []string{"true", "false"} {
			s.call(`POST usagi/queues/%2F/from/move {"all":true,"to":"to","dry_run":` + dry + `}`).has(
				`{"count":2,"skipped":[{"count":2,"reason":"queue 'to' in vhost '/' is full"}]}`)
		}
		s.holds("to", "0", "1", "2")
		s.holds("from", "3", "4")
		if d := take(t, ch, "from"); string(d.Body) != "3" || d.Redelivered {
			t.Errorf("what stayed comes as %s, redelivered: %v", d.Body, d.Redelivered)
		}
	}
}

func TestOnlyTheChosenMessagesGo(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("q", "")
	s.queue("to", "")
	s.publish("q", "held", "x1", "y1", "x2", "x3", "y2")
	send(t, ch, "", "q", amqp.Publishing{Body: []byte("x4"), Headers: amqp.Table{"x-deliver-at": int64(4102444800000)}})
	ready := s.peek("q", "").Messages
	held := take(t, ch, "q")

	s.call(`POST usagi/queues/%2F/q/delete {"grep":"x","limit":2}`).has(`{"count":2}`)
	s.call(fmt.Sprintf(`POST usagi/queues/%%2F/q/delete {"all":true,"before":%d,"dry_run":true}`, ready[0].Arrived-1)).has(`{"count":0}`)
	s.call(fmt.Sprintf(`POST usagi/queues/%%2F/q/move {"to":"to","ids":[%q,%q,%q,%[1]q]}`, ready[5].ID, ready[0].ID, ready[1].ID)).has(
		`{"count":1,"skipped":[{"count":2,"reason":"no longer waiting in the queue"}]}`)
	s.call(`POST usagi/queues/%2F/q/move {"to":"to","all":true,"state":"scheduled"}`).has(`{"count":1}`)
	must(t, held.Reject(true))
	s.await("GET queues/%2F/q", `{"messages_ready":3,"messages":3,"message_bytes":8}`)
	s.holds("q", "held", "y1", "x3")
	s.holds("to", "y2")
	s.call("GET usagi/queues/%2F/to/messages?state=scheduled").has(`{"messages":[{"payload":"x4","due_at":4102444800000}]}`)

	s.prepare("DELETE queues/%2F/q")
	s.queue("q", "")
	s.publish("q", "stranger")
	_, position, _ := strings.Cut(ready[0].ID, "-")
	stale := "1-" + position // at another time
	s.call(`POST usagi/queues/%2F/q/delete {"ids":["` + stale + `"]}`).has(`{"count":0}`)
}

func TestADoubtfulTransferIsRefused(t *testing.T) {
	s := start(t)
	s.queue("q", "")
	s.queue("log", `"x-queue-type":"stream"`)
	s.publish("q", "kept")
	for call, cause := range map[string]string{
		`q/delete {}`: "no message is chosen", `q/delete {"all":true,"dryrun":true}`: "dryrun is unknown",
		`q/delete?dry_run=true {"all":true}`: "in the body", `q/delete {"all":true,"ids":[]}`: "ids is empty",
		`q/delete {"all":true,"limit":0}`: "1 or more", `q/delete {"all":true,"state":"unacked"}`: "its consumer's",
		`q/delete {"all":true,"to":"log"}`: "only a move", `q/delete {"ids":["7"]}`: "not the id", `q/move {"all":true}`: "needs the queue",
		`q/move {"all":true,"to":"q"}`: "already", `log/delete {"all":true}`: "is a stream",
		`q/delete {"ids":[` + strings.Repeat(`"1-0-0",`, 1000) + `"1-0-0"]}`: "at most 1000",
	} {
		s.call("POST usagi/queues/%2F/" + call).is(400).says(cause)
	}
	s.call(`POST usagi/queues/%2F/q/move {"all":true,"to":"absent"}`).is(404).says("no queue 'absent'")
	s.broker.Alarms().SetMemoryWatermark(1)
	s.call(`POST usagi/queues/%2F/q/move {"all":true,"to":"log"}`).is(503).says("low on memory")
	s.holds("q", "kept")

	lines := strings.Split(strings.TrimSpace(s.call(`POST usagi/queues/%2F/q/delete?progress=true {"all":true}`).is(200).text), "\n")
	var last apitypes.Transfer
	must(t, json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	if !last.Done || last.Count != 1 {
		t.Errorf("during an alarm, a deletion ends with %+v", last)
	}
}

// A consumer with no prefetch limit seems to have room for any number, but its socket has not.
func TestAConsumerIsNoRoomInAQueueThatDropsItsHead(t *testing.T) {
	const total = 200
	s := start(t)
	_, ch := s.dial("/")
	s.queue("from", "")
	s.queue("to", `"x-max-length":3`)
	for range total {
		send(t, ch, "", "from", amqp.Publishing{Body: make([]byte, 32<<10), DeliveryMode: amqp.Persistent})
	}
	deliveries, err := ch.Consume("to", "", true, false, false, false, nil)
	must(t, err)
	report := decoded[apitypes.Transfer](s.call(`POST usagi/queues/%2F/from/move {"all":true,"to":"to"}`))
	s.call("GET usagi/drops").equals(`[]`)
	if t.Failed() || report.Count <= 3 {
		t.Fatalf("the move gives %+v", report)
	}
	for range report.Count {
		receive(t, deliveries)
	}
	s.call("GET queues/%2F/from").has(fmt.Sprintf(`{"messages_ready":%d}`, total-report.Count))
}

func TestGrepSeesWhatPeekShowsAndNotHowItIsStored(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("q", "")
	afterItsLength := "711" + strings.Repeat("-", '4'-3)
	s.prepare(`POST bindings/%2F/e/amq.fanout/q/q {}`)
	send(t, ch, "amq.fanout", afterItsLength, amqp.Publishing{Body: []byte("key")})
	for body, m := range map[string]amqp.Publishing{
		"property": {MessageId: afterItsLength}, "header": {Headers: amqp.Table{"h": afterItsLength}},
		"bits":  {Headers: amqp.Table{"h": int32('4'<<24 | '7'<<16 | '1'<<8 | '1')}},
		"part":  {Headers: amqp.Table{"h": 47110}},
		"whole": {Headers: amqp.Table{"h": 4711}}, "id": {CorrelationId: "a4711"}, "name": {Headers: amqp.Table{"h4711": true}},
		"nested": {Headers: amqp.Table{"h": []any{amqp.Table{"i": "4711b"}}}},
	} {
		m.Body = []byte(body)
		send(t, ch, "", "q", m)
	}
	s.call(`POST usagi/queues/%2F/q/delete {"grep":"4711"}`).has(`{"count":4}`)
	left := strings.Fields(payloadsOf(s.peek("q", "")))
	slices.Sort(left)
	if strings.Join(left, " ") != "bits header key part property" {
		t.Errorf("it leaves %q", left)
	}
}

func TestATransferEndsWithTheRightToRead(t *testing.T) {
	s := start(t)
	s.queue("q", "")
	s.publish("q", "kept")
	s.addUser("ann", "management", "%2F")
	ann, err := s.broker.Connect(catalog.InternalUser("ann"), "/", func() {})
	must(t, err)
	planned, err := transfer.Plan(ann, transfer.Delete, "q", apitypes.Selection{All: true})
	must(t, err)
	s.prepare(`PUT permissions/%2F/ann {"configure":"","write":"","read":""}`)
	if report, err := planned.Run(t.Context(), func(apitypes.Transfer) {}); err == nil || !strings.Contains(report.Error, "read access") {
		t.Errorf("it ends with %+v", report)
	}
	s.holds("q", "kept")
}

func TestTheDoctorSeesAMoveIntoAQueueThatIsNotDurable(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("q", "")
	s.prepare("PUT queues/%2F/brief {}")
	send(t, ch, "", "q", amqp.Publishing{DeliveryMode: amqp.Persistent})
	s.call(`POST usagi/queues/%2F/q/move {"all":true,"to":"brief"}`).has(`{"count":1}`)
	s.call("GET usagi/doctor").says("persistent_in_non_durable_queue")
}
