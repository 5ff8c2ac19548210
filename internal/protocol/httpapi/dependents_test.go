package httpapi

import "testing"

func TestDependentsAreThoseThatNameAnExchange(t *testing.T) {
	s := start(t)
	s.prepare(`PUT vhosts/other {}`, `PUT permissions/other/guest `+everything,
		`PUT queues/other/elsewhere {"arguments":{"x-dead-letter-exchange":"failed"}}`,
		`PUT policies/%2F/all {"pattern":"^p-","definition":{"dead-letter-exchange":"failed","alternate-exchange":"failed"}}`,
		`PUT queues/%2F/own {"arguments":{"x-dead-letter-exchange":"failed"}}`, `PUT queues/%2F/p-queue {}`, `PUT queues/%2F/plain {}`,
		`PUT queues/%2F/p-overrides {"arguments":{"x-dead-letter-exchange":""}}`,
		`PUT queues/%2F/p-stream {"durable":true,"arguments":{"x-queue-type":"stream"}}`,
		`PUT exchanges/%2F/p-exchange {"type":"topic"}`, `PUT exchanges/%2F/x {"type":"topic","arguments":{"alternate-exchange":"failed"}}`)
	const path = "GET usagi/exchanges/%2F/failed/dependents"
	s.call(path).equals(`[
		{"vhost":"/","kind":"exchange","name":"p-exchange","as":"alternate-exchange","policy":"all"},
		{"vhost":"/","kind":"exchange","name":"x","as":"alternate-exchange"},
		{"vhost":"/","kind":"queue","name":"own","as":"dead-letter-exchange"},
		{"vhost":"/","kind":"queue","name":"p-queue","as":"dead-letter-exchange","policy":"all"}]`)
	s.call(path + "?page=2&page_size=3").has(`{"total_count":4}`).lists("p-queue")
	s.call("GET usagi/exchanges/%2F/amq.default/dependents").lists("p-overrides")
	s.call("GET usagi/exchanges/%2F/x/dependents").equals(`[]`)
	s.addUser("stranger", "monitoring").call(path).is(401)
}
