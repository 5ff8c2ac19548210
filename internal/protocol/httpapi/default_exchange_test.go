package httpapi

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAmqDefaultIsTheDefaultExchangeForDeadLettersAndAlternates(t *testing.T) {
	s := start(t)
	_, ch := s.dial("/")
	s.queue("kept", "")
	s.queue("own", `"x-message-ttl":0,"x-dead-letter-exchange":"amq.default","x-dead-letter-routing-key":"kept"`)
	s.queue("governed", `"x-message-ttl":0`)
	s.prepare(`PUT policies/%2F/p {"pattern":"^governed$","definition":{"dead-letter-exchange":"amq.default","dead-letter-routing-key":"kept","alternate-exchange":"amq.default"}}`,
		`PUT exchanges/%2F/own {"type":"fanout","arguments":{"alternate-exchange":"amq.default"}}`, `PUT exchanges/%2F/governed {"type":"topic"}`,
		`PUT exchanges/%2F/none {"type":"topic","arguments":{"alternate-exchange":""}}`)
	for _, name := range []string{"own", "governed"} {
		send(t, ch, "", name, amqp.Publishing{})
		send(t, ch, name, "kept", amqp.Publishing{})
	}
	s.await("GET queues/%2F/kept", `{"messages_ready":4}`)
	s.call("GET usagi/drops").equals(`[]`)
	s.call("GET usagi/doctor").has(`{"findings":[{"check":"no_consumer"},{"check":"default_password"}]}`)
	s.call(`POST usagi/explain/%2F/own {"routing_key":"kept"}`).has(
		`{"queues":["kept"],"hops":[{"alternate_exchange":"amq.default"},{"exchange":"","matches":[{"destination":"kept"}]}]}`)
	s.call(`POST usagi/explain/%2F/own {"routing_key":"kep"}`).says("there is no queue 'kep'")
	s.call(`POST usagi/explain/%2F/none {"routing_key":"kept"}`).has(`{"queues":[]}`)

	send(t, ch, "own", "absent", amqp.Publishing{}) // a fanout's result must not be used again for another key
	s.await("GET usagi/drops", `[{"name":"own","count":1}]`)
}
