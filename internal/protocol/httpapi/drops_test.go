package httpapi

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAReplySaysWhatItLeavesOutAndNamesOnlyWhatTheCallerMaySee(t *testing.T) {
	s := start(t)
	s.prepare("PUT vhosts/secret")
	watcher, member := s.addUser("watcher", "monitoring"), s.addUser("member", "management", "%2F")
	s.call("GET usagi/doctor").has(`{"summary":"Nothing is wrong.","unexamined":[]}`)
	s.call("GET usagi/doctor/secret").has(`{"summary":"Nothing is wrong in the vhost 'secret'."}`)
	s.call("GET usagi/drops?unexamined=true").equals(`{"drops":[],"unexamined":[]}`)

	watcher.call("GET usagi/doctor").has(`{"unexamined":[{"what":"vhosts"},{"what":"users"}]}`).says("No vhost was examined").says("vhosts '/' and 'secret'")
	watcher.call("GET usagi/drops?unexamined=true").says("vhosts '/' and 'secret'")
	const hidden = `{"what":"vhosts","text":"Any vhost in which you have no permissions is left out."}`
	member.call("GET usagi/doctor").has(`{"summary":"No fault was found, but not everything was examined.","unexamined":[` + hidden + `,{"what":"shovels"},{"what":"users"}]}`)
	member.call("GET usagi/drops?unexamined=true").equals(`{"drops":[],"unexamined":[` + hidden + `]}`)

	s.call("GET usagi/doctor?kind=exchange&name=amq.default").says("Nothing is wrong with the default exchange.")
	s.call("GET usagi/doctor?kind=queue&name=typo").is(404)
	s.call("GET usagi/doctor?kind=queue").is(400)
	s.call("GET usagi/doctor?kind=vhost&name=secret").is(400)
}

func TestASampleShowsHeadersOnlyWhereTheyRouteAndToThoseWhoMayReadThem(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("q", "")
	s.queue("jobs", `"x-message-ttl":0,"x-dead-letter-exchange":"amq.headers"`)
	s.prepare(`POST bindings/%2F/e/amq.headers/q/q {"arguments":{"token":"other"}}`)
	headers := amqp.Table{"token": "hush", "CC": []any{"copy"}}
	send(t, ch, "amq.topic", "k", amqp.Publishing{Headers: headers})
	send(t, ch, "amq.headers", "", amqp.Publishing{Headers: headers, MessageId: "7"})
	send(t, ch, "amq.match", "", amqp.Publishing{Headers: amqp.Table{"BCC": []any{"hush"}}})
	send(t, ch, "", "jobs", amqp.Publishing{Headers: headers})
	s.await("GET usagi/drops?name=jobs", `[{"recent":[{"explain":{"dead_letter_of":"jobs","reason":"expired","properties":{"headers":{"token":"hush"}}}}]}]`)
	s.call("GET usagi/drops?name=amq.headers").has(`[{"recent":[{"explain":{"exchange":"amq.headers","properties":{"headers":{"token":"hush"},"message_id":"7"}}}]}]`)
	s.call("GET usagi/drops?name=amq.topic").says(`"properties":{"headers":{"CC":["copy"]}}`)
	s.call("GET usagi/drops?name=amq.match").says(`"routing_key":"","partial":true}`)
	s.call("GET usagi/doctor").says("is 'hush', where")

	ann := s.addUser("ann", "monitoring")
	s.prepare(`PUT permissions/%2F/ann {"configure":".*","write":".*","read":"^q$"}`)
	ann.call("GET usagi/drops?name=jobs").has(`[{"recent":[{"explain_withheld":true}]}]`)
	for _, line := range []string{"GET usagi/drops", "GET usagi/doctor"} {
		if text := ann.call(line).is(200).text; strings.Contains(text, "hush") {
			t.Errorf("%s tells of a header: %s", line, text)
		}
	}
}

func TestExplainFollowsADeadLetter(t *testing.T) {
	s := start(t)
	s.prepare(`PUT exchanges/%2F/dlx {"type":"headers","internal":true}`)
	for name, arguments := range map[string]string{
		"plain": ``, "quorum": `"x-queue-type":"quorum"`, "log": `"x-queue-type":"stream"`, "typo": `"x-dead-letter-exchange":"dlz"`,
		"patient": `"x-dead-letter-exchange":"absent","x-dead-letter-strategy":"at-least-once"`, "round": `"x-dead-letter-exchange":""`,
		"strict": `"x-overflow":"reject-publish","x-dead-letter-exchange":"","x-dead-letter-routing-key":"plain"`, "sorted": `"x-dead-letter-exchange":"dlx"`,
	} {
		s.queue(name, arguments)
	}
	s.prepare(`POST bindings/%2F/e/dlx/q/plain {"arguments":{"x-match":"all-with-x","x-first-death-reason":"expired","x-first-death-exchange":"orders"}}`)
	for _, c := range [][4]string{
		{"plain", "rejected", ``, "would be discarded: the queue 'plain' has no dead-letter exchange"},
		{"quorum", "delivery_limit", ``, "would be parked"}, {"log", "expired", ``, "is a stream"}, {"typo", "expired", ``, "did you mean 'dlx'?"},
		{"patient", "expired", ``, "would wait in the queue"}, {"strict", "maxlen", ``, "would be refused"}, {"strict", "expired", `"plain"`, "with the key 'plain'"},
		{"round", "expired", ``, "such a cycle is cut"}, {"round", "rejected", `"round"`, "would reach the queue 'round'"},
		{"sorted", "expired", `"plain"`, "As a dead letter of 'sorted'"}, {"sorted", "rejected", ``, "'x-first-death-reason' is 'rejected'"},
	} {
		s.call(`POST usagi/queues/%2F/` + c[0] + `/explain {"exchange":"orders","routing_key":"` + c[0] + `","reason":"` + c[1] + `"}`).
			has(`{"dead_letter_of":"` + c[0] + `","queues":[` + c[2] + `]}`).says(c[3])
	}
	s.call(`POST usagi/queues/%2F/absent/explain {}`).is(404)
	s.call(`POST usagi/queues/%2F/plain/explain {"reason":"bored"}`).is(400).says("rejected, expired")
}
