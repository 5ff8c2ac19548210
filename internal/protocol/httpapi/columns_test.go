package httpapi

import (
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func FuzzColumns(f *testing.F) {
	f.Add("name, message_stats.publish_details.rate,message_stats")
	f.Fuzz(func(t *testing.T, list string) {
		r := request{query: url.Values{"columns": {list}}}
		if r.readColumns() != nil || list == "" {
			return
		}
		for path := range strings.SplitSeq(list, ",") {
			branch := r.columns
			for name := range strings.SplitSeq(strings.TrimSpace(path), ".") {
				next, listed := branch[name]
				if branch != nil && !listed {
					t.Fatalf("%q is not in %v", path, r.columns)
				}
				branch = next
			}
			if branch != nil {
				t.Fatalf("only part of %q is in %v", path, r.columns)
			}
		}
	})
}

// A member that is costly is filled in only if it is wanted, so each must arrive when it is asked for alone.
func TestEachMemberIsTheSameAloneAsInTheWholeObject(t *testing.T) {
	s := start(t)
	s.prepare(`PUT queues/%2F/q {"durable":true,"arguments":{"x-queue-type":"quorum","x-single-active-consumer":true}}`,
		`PUT queues/%2F/stream {"durable":true,"arguments":{"x-queue-type":"stream"}}`, `PUT policies/%2F/p {"pattern":"^q","definition":{"max-length":9}}`,
		`PUT exchanges/%2F/x {"type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}`, `POST bindings/%2F/e/x/q/q {"arguments":{"a":1}}`)
	s.publish("q", "a", "b")
	conn, ch := s.dial("/")
	_, err := ch.QueueDeclare("mine", false, false, true, false, nil)
	must(t, err)
	must(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("q", "c", false, false, false, false, amqp.Table{"x-priority": 1})
	must(t, err)
	receive(t, deliveries)

	// These change by themselves, so only their presence is compared.
	changing := regexp.MustCompile(`_details\.(rate|avg|samples|shortened)|^(uptime|mem_used|disk_free|fd_used|consumer_capacity|consumer_utilisation)$`)
	for _, target := range []string{
		"queues/%2F/q", "queues/%2F/mine", "queues/%2F/stream", "exchanges/%2F/x", "exchanges/%2F/amq.default", "bindings/%2F/e/x/q/q", "vhosts/%2F",
		"connections/" + nameOf(conn), "channels/" + nameOf(conn) + "%20(1)", "consumers", "nodes",
	} {
		read := func(columns string) map[string]any {
			value := parse(t, s.call("GET "+target+"?lengths_age=60&lengths_incr=5&msg_rates_age=60&msg_rates_incr=5&columns="+columns).is(200).text)
			if list, isList := value.([]any); isList {
				value = list[0]
			}
			return leavesOf("", value, map[string]any{})
		}
		for path, whole := range read("") {
			if alone, present := read(path)[path]; !present || !changing.MatchString(path) && !reflect.DeepEqual(alone, whole) {
				t.Errorf("%s of %s is %v alone, but %v in the whole", path, target, alone, whole)
			}
		}
	}
}

// leavesOf adds by their paths the values in an object that have no members themselves.
func leavesOf(path string, value any, leaves map[string]any) map[string]any {
	members, _ := value.(map[string]any)
	for name, member := range members {
		if !strings.Contains(name, ".") { // which no path can name
			leavesOf(strings.TrimPrefix(path+"."+name, "."), member, leaves)
		}
	}
	if len(members) == 0 {
		leaves[path] = value
	}
	return leaves
}
