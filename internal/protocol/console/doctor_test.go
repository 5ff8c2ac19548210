package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func (s site) send(exchange, key, headers string) {
	s.Helper()
	s.api(fmt.Sprintf(`POST exchanges/%%2F/%s/publish {"routing_key":%q,"properties":{"headers":{%s}},"payload":"","payload_encoding":"string"}`, exchange, key, headers))
}

func TestNoPageGivesAFalseAllClear(t *testing.T) {
	s := start(t)
	s.api(`PUT users/watcher {"password":"watcher","tags":"monitoring"}`, `PUT queues/%2F/brief {"arguments":{"x-message-ttl":0}}`)
	s.publish("brief", "one")
	v := s.logIn("guest")
	v.comesToSay("", "messages were discarded lately", "At the queue 'brief'").omits("Nothing is wrong").follow("See the drops").says("expired at the queue brief")
	watcher := s.logIn("watcher")
	for _, address := range []string{"", "doctor"} {
		watcher.get(address).says("No vhost was examined", "You have no permissions in the vhost '/'.").omits("Nothing is wrong", "brief")
	}
	watcher.get("drops").says("Not counted You have no permissions in the vhost '/'.").omits("No message has been discarded", "brief")
}

func TestAQueuesPageHasItsOwnFindingsAlone(t *testing.T) {
	s := start(t)
	s.api("PUT vhosts/other {}", `PUT queues/other/q24 {"arguments":{"x-dead-letter-exchange":"elsewhere"}}`)
	for i := range 25 {
		s.api(fmt.Sprintf(`PUT queues/%%2F/q%02d {"arguments":{"x-dead-letter-exchange":"gone%[1]d"}}`, i))
	}
	s.logIn("guest").get("queue?name=q24").says("'gone24', which does not exist").omits("'gone2'", "'elsewhere'")
}

func TestASampleIsExplainedAsItWasLost(t *testing.T) {
	s := start(t)
	s.api(`PUT queues/%2F/q {}`, `POST bindings/%2F/e/amq.headers/q/q {"arguments":{"pages":3}}`,
		`PUT queues/%2F/jobs {"arguments":{"x-message-ttl":0,"x-dead-letter-exchange":"amq.direct","x-dead-letter-routing-key":"dead"}}`)
	s.send("amq.headers", "", `"pages":"3"`)
	s.publish("jobs", "one")
	v := s.logIn("guest")
	v.get("drops?cause=unroutable").follow("Explain").says("would reach no queue", "the header 'pages' has the type")
	v.comesToSay("drops?cause=dead_letter_target_missing", "jobs").follow("Explain").
		says("As a dead letter of 'jobs', with the key 'dead', the message would reach no queue").omits("Publish such a message")
	v.get("explain?queue=q&reason=expired").says("has no dead-letter exchange").omits("The route")
	v.get("explain?queue=absent").is(http.StatusNotFound)

	s.addUser("dev", "management", "^dev")
	s.logIn("dev").get("drops?cause=unroutable").says("You may not read its headers").omits("pages")
	s.logIn("dev").get("doctor").says("See the drops").omits("pages")
}

func TestFindingsLeadToTheirPages(t *testing.T) {
	s := start(t)
	s.api(`PUT policies/%2F/p {"pattern":"^jobs$","definition":{"dead-letter-exchange":"gone"}}`, `PUT queues/%2F/jobs {}`,
		`PUT queues/%2F/poisoned {"durable":true,"arguments":{"x-queue-type":"quorum"}}`)
	s.publish("poisoned", "bad order")
	ch := s.dial("/", "worker")
	eventually(t, "the message is parked", func() bool {
		d, found, err := ch.Get("poisoned", false)
		must(t, err)
		if found {
			must(t, d.Reject(true))
		}
		return strings.Contains(s.api("GET usagi/doctor"), "parked_messages")
	})
	s.send("amq.topic", "a&b", "")
	doctor := s.logIn("guest").get("doctor")
	doctor.follow("See the parked messages").says("bad order")
	doctor.follow("Edit the policy 'p'").says(`dead-letter-exchange = "gone"`)
	doctor.follow("Change the password").isAt("edit-user?name=guest")
	if form := doctor.follow("Bind a queue").fields(); form.Get("source") != "amq.topic" || form.Get("key") != "a&b" {
		t.Errorf("the form has %v", form)
	}
	s.addUser("dev", "management", "^dev")
	s.logIn("dev").get("doctor").says("has parked 1 message").omits("See the parked messages", "Edit the policy", "Change the password")
}

func TestTheDoctorsButtonsInChromium(t *testing.T) {
	browser := launch(t)
	t.Run("a missing exchange", func(t *testing.T) { fixAMissingExchange(start(t).open(browser)) })
	t.Run("a full queue, in a cluster", func(t *testing.T) {
		s, _ := startMember(t, "n1")
		first := s.node.Broker().Cluster().Mesh().Addr()
		startMember(t, "n2", first)
		third, stopThird := startMember(t, "n3", first)
		s.logIn("guest").comesToSay("cluster", "Nodes up 3 of 3 Shards at work 4 of 4 Failures to spare 1")
		b := s.open(browser)
		keepWhatOverflows(b, third)

		third.api(`PUT queues/%2F/scratch {"durable":false}`)
		third.publish("scratch", "one", "two")
		stopThird()
		b.visit("doctor")
		b.shows("The queue 'scratch' was not durable, and ended with its node")
		b.shows("It held 2 messages.")
		b.shows("The node 'n3' did not answer")
		b.visit("drops")
		b.shows("node lost at the queue scratch")
	})
}

func fixAMissingExchange(b tab) {
	b.api(`PUT queues/%2F/dead {}`, `PUT queues/%2F/jobs {"arguments":{"x-dead-letter-exchange":"failed jobs"}}`)
	b.visit("doctor")
	b.press("Declare the exchange")
	b.press("Declare")
	b.visit("doctor")
	b.press("Bind a queue")
	b.fill("#field-destination", "dead")
	b.press("Bind")
	b.visit("doctor")
	b.shows("Nothing is wrong.")
}

func keepWhatOverflows(b tab, publisher site) {
	b.api(`PUT queues/%2F/a.b {"durable":true,"arguments":{"x-max-length":1}}`)
	publisher.publish("a.b", "one", "two")
	b.visit("doctor")
	b.shows("Queue 'a.b' loses its oldest messages")
	b.press("Declare a queue for them")
	b.press("Declare")
	b.visit("doctor")
	b.press("Send them to 'a.b.dead'")
	b.press("Preview")
	b.press("Save")
	b.visit("doctor")
	b.shows("No fault was found, but messages were discarded lately.")
	publisher.publish("a.b", "three")
	eventually(b, "the next is kept", func() bool { return b.length("a.b.dead") == 1 })
}
