package httpapi

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (s site) delay(bodies ...string) {
	s.Helper()
	s.prepare(`PUT exchanges/%2F/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`)
	_, ch := s.dial("/")
	for _, body := range bodies {
		send(s, ch, "later", "", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-delay": 3_600_000}})
	}
}

func TestChosenMessagesAreDeletedFromADelayingExchange(t *testing.T) {
	s := start(t)
	s.queue("later", "")
	s.publish("later", "red")
	s.delay("red", "green", "reddish")

	s.call(`POST usagi/exchanges/%2F/later/delete {"grep":"red","dry_run":true}`).has(`{"count":2,"total":3}`)
	s.call(`POST usagi/exchanges/%2F/later/delete {"grep":"red"}`).has(`{"count":2,"done":true}`)
	s.call("GET usagi/exchanges/%2F/later/messages").has(`{"total":1,"messages":[{"payload":"green"}]}`)
	s.call("GET usagi/drops").has(`[{"kind":"exchange","name":"later","cause":"deleted","count":2}]`)
	s.holds("later", "red")

	s.call(`POST usagi/exchanges/%2F/later/delete {"all":true,"state":"ready"}`).is(400)
	s.call(`POST usagi/exchanges/%2F/amq.topic/delete {"all":true}`).is(400)
	s.call(`POST usagi/exchanges/%2F/absent/delete {"all":true}`).is(404)
}

func TestDeletingFromAnExchangeTakesTheRightsToReadAndConfigureIt(t *testing.T) {
	s := start(t)
	s.delay("kept")
	ann := s.addUser("ann", "management", "%2F")
	const deletion = `POST usagi/exchanges/%2F/later/delete {"all":true}`
	s.prepare(`PUT permissions/%2F/ann {"configure":"","write":".*","read":".*"}`)
	ann.call(deletion).says("configure access to exchange 'later'")
	s.prepare(`PUT permissions/%2F/ann {"configure":".*","write":".*","read":""}`)
	ann.call(deletion).says("read access to exchange 'later'")
	s.prepare(`PUT permissions/%2F/ann {"configure":"later","write":"","read":"later"}`)
	ann.call(deletion).has(`{"count":1}`)
}
