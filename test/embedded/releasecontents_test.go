package embedded

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi"
)

// What is named "pack" had been through a checkpoint when the broker was killed, and what is named
// "log" had not.
var places = []string{"pack", "log"}

var events = []string{"pack 1", "pack 2", "pack 3", strings.Repeat("pack", 300), "log 1", "log 2", "log 3", strings.Repeat("log", 300)}

func (s *session) consume(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	s.t.Helper()
	must(s.t, s.Qos(100, 0, false))
	deliveries, err := s.Consume(queue, "", false, false, false, false, arguments)
	must(s.t, err)
	return deliveries
}

// await is expect for what may be on its way.
func (s *session) await(queue string, want ...string) {
	s.t.Helper()
	deliveries := s.consume(queue, nil)
	for _, body := range want {
		if d := receive(s.t, deliveries); string(d.Body) != body {
			s.t.Errorf("%s gave %q, want %q", queue, d.Body, body)
		}
	}
}

// expectHeld purges a queue that has only messages which are not yet due.
func (s *session) expectHeld(queue string, want int) {
	s.t.Helper()
	ready, err := s.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(s.t, err)
	if held, err := s.QueuePurge(queue, false); ready.Messages != 0 || held != want {
		s.t.Errorf("in %s %d are ready and %d are held (%v)", queue, ready.Messages, held, err)
	}
}

func expectFirstMessages(t *testing.T, s *session) {
	s.expect("orders", events[2:]...)
	s.expect("audit", events...)
	s.expect("ranked", "pack 3", "log 3", "pack 2", "log 2", "pack 1", "log 1")
	s.expect("work")

	s.put("", "history", "new", amqp.Persistent)
	history := s.consume("history", amqp.Table{"x-stream-offset": "first"})
	for offset, body := range slices.Concat(events, []string{"new"}) {
		d := receive(t, history)
		numbered := offset%4 < 3 && body != "new"
		if string(d.Body) != body || d.Headers["x-stream-offset"] != int64(offset) || numbered &&
			(d.Exchange != "events" || d.RoutingKey != "order.paid" || d.ContentType != "text/plain" || d.Headers["n"] != int32(offset%4+1)) {
			t.Errorf("offset %d of the stream has %+v", offset, d)
		}
	}
	dead := s.consume("dead", nil)
	for _, body := range places {
		if d := receive(t, dead); string(d.Body) != body || d.Headers["x-first-death-queue"] != "work" || d.Headers["x-first-death-reason"] != "rejected" {
			t.Errorf("the dead letter %q is %+v", body, d)
		}
	}
	s.await("later", "due")
	s.expectHeld("later", 2)
}

func expectFirstDefinitions(t *testing.T, b *usagi.Broker) {
	s := dial(t, b.AMQPURL())
	s.put("events", "order.new", "routed", amqp.Persistent)
	s.expect("orders", "routed")
	for _, name := range places {
		s.put("", name, "pushed out by the policy", amqp.Persistent)
		s.put("", name, "kept", amqp.Persistent)
		user := dial(t, "amqp://"+name+":"+name+"%20secret@"+b.AMQPAddr())
		user.expect(name, "kept")
		_, _, err := user.Get("orders", true)
		expectCode(t, err, amqp.AccessRefused, "read access to queue 'orders'")
	}
}

func expectEveryFeature(t *testing.T, b *usagi.Broker, site string) {
	var then, now any
	saved, err := os.ReadFile(site + "/definitions.json")
	must(t, err)
	must(t, json.Unmarshal(saved, &then))
	for _, ofTheBinary := range []string{"rabbit_version", "rabbitmq_version", "product_version", "usagi_version"} {
		delete(then.(map[string]any), ofTheBinary)
	}
	get(t, b, "definitions", &now)
	if !within(then, now) {
		t.Errorf("the definitions were\n%v\nand are\n%v", then, now)
	}

	s := dial(t, b.AMQPURL())
	expectFirstMessages(t, s)
	s.await("copied", slices.Concat(events, []string{"new"})...) // so the shovel did not begin again
	expectFirstDefinitions(t, b)
	expectQueues(t, b, s)
	expectStreams(t, b, s)
	expectTopic(t, b)
}

func get(t *testing.T, b *usagi.Broker, path string, into any) {
	t.Helper()
	reply, err := http.Get(b.HTTPURL() + "/api/" + path)
	must(t, err)
	defer reply.Body.Close()
	must(t, json.NewDecoder(reply.Body).Decode(into))
}

// within compares JSON, where objects may have gained fields.
func within(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if !within(value, fields[name]) {
				return false
			}
		}
		return fields != nil
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(part, items, within)
	}
	return part == whole
}

func expectQueues(t *testing.T, b *usagi.Broker, s *session) {
	s.expect("large", strings.Repeat("pack", 100_000), strings.Repeat("log", 100_000))
	s.expectHeld("retried", 2)
	s.await("perished", "stale")

	returned := s.consume("returned", nil)
	for i, count := range []any{int64(2), nil} { // it was the oldest that was taken and rejected, each time
		if d := receive(t, returned); string(d.Body) != places[i] || d.Headers["x-delivery-count"] != count {
			t.Errorf("%q has the headers %v", d.Body, d.Headers)
		}
	}

	for _, id := range []string{"pack", "log", "new"} {
		must(t, s.Publish("", "once", false, false, amqp.Publishing{Body: []byte(id), Headers: amqp.Table{"x-deduplication-header": id}}))
	}
	s.expect("once", "pack", "log", "new") // the ids are remembered until 2036

	s.declare("rescued", true, nil) // which their dead letters have been waiting for
	rescued := s.consume("rescued", nil)
	if got := string(receive(t, rescued).Body) + string(receive(t, rescued).Body); got != "packlog" && got != "logpack" {
		t.Errorf("the dead letters that waited are %q", got)
	}

	s.await("reminders", "due")
	var delaying struct {
		Held int `json:"messages_delayed"`
	}
	get(t, b, "exchanges/%2F/delaying", &delaying)
	if delaying.Held != 2 {
		t.Errorf("the delaying exchange holds %d", delaying.Held)
	}
}

func expectStreams(t *testing.T, b *usagi.Broker, s *session) {
	for stream, want := range map[string][]string{"trimmed": {"7 log 2", "8 log 3", "9 log 4"}, "migrated": {"100 pack", "101 log"}} {
		deliveries := s.consume(stream, amqp.Table{"x-stream-offset": "first"})
		for _, want := range want {
			d := receive(t, deliveries)
			if got := fmt.Sprint(d.Headers["x-stream-offset"], " ", strings.TrimSpace(string(d.Body))); got != want {
				t.Errorf("%s gave %q, want %q", stream, got, want)
			}
		}
	}
	var load struct {
		CopiedBelow int `json:"copied_below"`
	}
	get(t, b, "usagi/queues/%2F/migrated/load?origin=old", &load)
	if load.CopiedBelow != 102 {
		t.Errorf("the migration would go on from %d", load.CopiedBelow)
	}
}

func expectTopic(t *testing.T, b *usagi.Broker) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.KafkaAddr()), kgo.ConsumeTopics("clicks"))
	must(t, err)
	defer client.Close()
	got := map[int32][]string{}
	for len(got[0])+len(got[1]) < 6 {
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			got[r.Partition] = append(got[r.Partition], fmt.Sprintf("%d %s: %s", r.Offset, r.Key, strings.TrimSpace(string(r.Value))))
		}
	}
	for partition, place := range places {
		partition := int32(partition)
		if want := strings.Split(strings.ReplaceAll("0 P: P 1,1 P: P 2,2 P: P 3", "P", place), ","); !slices.Equal(got[partition], want) {
			t.Errorf("partition %d has %q", partition, got[partition])
		}
		offsets, err := kadm.NewClient(client).FetchOffsets(t.Context(), place)
		if offset, _ := offsets.Lookup("clicks", partition); err != nil || offset.At != 2 {
			t.Errorf("the group %s is at %+v (%v)", place, offset, err)
		}
	}
}
