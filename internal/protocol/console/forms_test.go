package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/config"
)

func TestFromDeclaringToDeleting(t *testing.T) {
	s := start(t)
	v := s.logIn("guest")
	x := v.get("exchanges").follow("Declare an exchange").submit("name", "orders").says("Declared the exchange “orders”", "topic")
	q := v.get("queues").follow("Declare a queue").submit("name", " jobs ", "type", "quorum", "arguments", "x-max-length = 9\r\n\r\n")
	s.holds("queues/%2F/jobs", `"type":"quorum"`, `"x-max-length":9`, `"durable":true`)
	q = q.follow("Bind to an exchange").submit("source", "orders", "key", "a.#").says("Bound “jobs” to “orders”", "a.#")
	v.get("queues").omits("Bound")

	x.follow("Publish").submit("key", "a.b", "payload", "one\r\ntwo", "headers", "n = 5", "properties", "expiration = 600000").says("Published")
	s.holds("usagi/queues/%2F/jobs/messages", `"payload":"one\ntwo"`, `"headers":{"n":5}`, `"expiration":"600000"`, `"delivery_mode":2`)
	q.follow("Purge").says("discards 1 message for good").submit().says("Purged")
	q.follow("Drops").follow("purged").says("1 purged at the queue jobs")

	x.follow("Delete").says("removes 1 binding")
	q.follow("Unbind").says("“a.#”").submit().says("Unbound")
	x.follow("Delete").says("removes 0 bindings").submit().says("Deleted")
	s.lacks("exchanges/%2F/orders")

	question := q.follow("Delete").says("discards no message")
	s.publish("jobs", "late")
	question.submit().says("Nothing was changed", "discards 1 message").submit().says("Deleted")
	v.get("queue?name=jobs").is(404).says("The queue “jobs” does not exist")
}

func TestARefusedFormNamesTheCauseAndKeepsWhatWasTyped(t *testing.T) {
	v := start(t, func(h *config.HTTP) { h.MaxBody = 4096 }).logIn("guest")
	for _, c := range []struct {
		address, cause string
		typed          []string
	}{
		{"declare-queue", "Name is missing", []string{"arguments", "a = 1"}},
		{"declare-queue", "line 2: write name = value", []string{"name", "q", "type", "stream", "durable", "", "arguments", "\nx-max-length: 5"}},
		{"declare-queue", "x-message-ttl", []string{"name", "q", "arguments", "x-message-ttl = soon"}},
		{"publish", "reached no queue", []string{"key", "nowhere", "payload", "\n</textarea> &amp;"}},
		{"publish", "no property “colour”", []string{"properties", "colour = red"}},
		{"publish", "not base64", []string{"payload", "!", "base64", "checked"}},
		{"bind", "missing", []string{"source", "amq.topic", "destination", "missing", "key", " k "}},
		{"policy", "max-length", []string{"name", "p", "pattern", "^a", "definition", "max-lngth = 1"}},
		{"edit-vhost", "taken", []string{"name", "/", "description", "again"}},
		{"grant", "no such user", []string{"user", "nobody", "read", "^a"}},
	} {
		kept := v.get(c.address).submit(c.typed...)
		kept.says(c.cause)
		if kept.StatusCode/100 != 4 {
			t.Errorf("%s with %q gives %d", c.address, c.typed, kept.StatusCode)
		}
		for i := 0; i < len(c.typed); i += 2 {
			if got := kept.fields().Get(c.typed[i]); got != c.typed[i+1] {
				t.Errorf("%s keeps %q as %q", c.address, c.typed[i+1], got)
			}
		}
	}
	v.get("publish").submit("payload", strings.Repeat("x", 5000)).is(413).says("4.0 KiB")
	v.get("drops?kind=exchange&name=amq.default").says("unroutable at the exchange amq.default", "nowhere")
}

func TestUsersVhostsAndPermissions(t *testing.T) {
	s := start(t)
	v := s.logIn("guest")
	shop := v.get("vhosts").follow("Add a vhost").submit("name", "shop", "tags", "a, b", "type", "quorum", "protected", "on")
	shop.omits("Delete")
	v.get("delete-vhost?name=shop").is(412).says("protected")
	shop.follow("Edit").is(200)
	shop = v.get("edit-vhost?name=shop").submit("protected", "")
	s.holds("vhosts/shop", `"tags":["a","b"]`, `"default_queue_type":"quorum"`, `"protected_from_deletion":false`)

	form := v.get("users").follow("Add a user")
	form.submit("name", "ada", "password", "ada", "repeated", "adda").is(400).says("differ")
	form.submit("name", "guest", "password", "x", "repeated", "x").is(409)
	ada := form.submit("name", "ada", "password", "ada", "repeated", "ada", "management", "on").says("may do in the console").submit()
	s.api(`PATCH usagi/users/ada {"tags":"management,impersonator"}`)
	ada.follow("Edit").submit("management", "", "monitoring", "on").submit()
	s.holds("users/ada", `"tags":["impersonator","monitoring"]`)
	s.logIn("ada")

	ada = ada.follow("Grant permissions").submit("vhost", "shop", "configure", "", "read", "^a").submit()
	ada.follow("Edit").submit("write", "^w").submit()
	s.holds("permissions/shop/ada", `"configure":""`, `"read":"^a"`, `"write":"^w"`)
	ada = ada.follow("Limit routing keys").submit("vhost", "shop", "exchange", "amq.topic", "read", "^r").submit()
	ada.follow("Edit").submit("write", "^t").submit()
	s.holds("topic-permissions/shop/ada", `"read":"^r"`, `"write":"^t"`)
	ada.follow("Revoke").says("topic permissions").submit().follow("Revoke").submit()
	s.lacks("topic-permissions/shop/ada")
	s.lacks("permissions/shop/ada")
	ada.follow("Delete").submit()
	s.lacks("users/ada")

	s.api("PUT queues/shop/q {\"durable\":true}", `POST exchanges/shop/amq.default/publish {"routing_key":"q","properties":{},"payload":"","payload_encoding":"string"}`)
	shop.follow("Delete").says("discards 1 message", "1 queue and 1 vhost").submit().isAt("vhosts")
	s.lacks("vhosts/shop")
}

func TestPolicies(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/jobs {}", "PUT exchanges/%2F/jobs {}")
	v := s.logIn("guest")
	const definition = "max-length = 9007199254740993\ndead-letter-routing-key = \"7\"\ndead-letter-exchange = failed\nalternate-exchange = spare"
	list := v.get("policies").follow("Add a policy").submit("name", "cap", "pattern", "^j", "apply-to", "all", "definition", definition).submit()
	v.get("policy?name=cap").submit("priority", "3").submit()
	s.holds("policies/%2F/cap", `"max-length":9007199254740993`, `"dead-letter-routing-key":"7"`, `"priority":3`, `"apply-to":"all"`)
	list.follow("Add a policy").submit("name", "cap", "pattern", "a", "definition", "max-length = 1").is(400).says("taken")
	list = list.follow("Add an operator policy").submit("name", "lid", "pattern", ".", "definition", `{"max-length": 5}`).submit()
	v.get("queue?name=jobs").says("Policy cap Operator policy lid", "max-length 5")
	v.get("exchange?name=jobs").says("Policy cap", `alternate-exchange "spare"`)
	v.get("map?queue=jobs").says("dead letters", "failed no such exchange")
	v.get("map?exchange=jobs").says("if nothing matches", "spare no such exchange")
	list.follow("Delete").says("operator policy “lid”").submit().follow("Delete").submit()
	s.lacks("operator-policies/%2F/lid")
	s.lacks("policies/%2F/cap")
}

func TestListsAreFilteredSortedAndPaged(t *testing.T) {
	s := start(t)
	ch := s.dial("/", "billing")
	for i := range 120 {
		name := fmt.Sprintf("q%03d", i)
		s.api("PUT queues/%2F/" + name + " {}")
		if i < 60 {
			_, err := ch.Consume(name, "tag-"+name, false, false, false, false, nil)
			must(t, err)
		}
	}
	s.publish("q077", "a", "b")
	v := s.logIn("guest")
	first := v.get("queues").says("q049", "1–50 of 120").omits("q050", "Previous")
	first.follow("Next").isAt("queues?page=2").follow("Next").says("q119", "101–120 of 120").omits("Next")
	first.follow("Ready").isAt("queues?sort=-messages_ready").says("Policy q077 not durable 2 0").follow("Ready").omits("q077")
	first.follow("Oldest").says("Policy q077", "1–50 of 120")
	v.get("queues?page=99").says("101–120")
	v.get("queues?kept=sort%3D-name&filter=Q11").isAt("queues?filter=Q11&sort=-name").says("Policy q119", "1–10 of 10")
	v.get("queues?filter=zz").says("No queues match “zz”")

	v.get("consumers?filter=Q0&page=9").says("51–60 of 60")
	v.get("consumers?filter=q059").says("tag-q059", "1–1 of 1")
	v.get("connections?filter=nobody").says("No connections match")
}

func TestWhatAClientHolds(t *testing.T) {
	s := start(t)
	s.api("PUT queues/%2F/q000 {}")
	v, ch := s.logIn("guest"), s.dial("/", "billing")
	deliveries, err := ch.Consume("q000", "tag-q000", false, false, false, false, nil)
	must(t, err)
	s.publish("q000", "held")
	<-deliveries
	v.get("messages?name=q000&state=unacked").says("held by billing", "tag-q000").omits("Replay")
	_, err = ch.QueueDeclare("own", false, false, true, false, nil)
	must(t, err)
	s.publish("own", "a", "b")
	_, err = ch.QueueDeclare("brief", false, true, false, false, nil)
	must(t, err)
	deliveries, err = ch.Consume("brief", "", false, false, false, false, nil)
	must(t, err)
	s.publish("brief", "c")
	<-deliveries
	s.addUser("ada", "administrator", ".*")
	cost := []string{"discards 3 messages", "gives back 2 unacked messages", "exclusive to a connection that is closed", "loses its last consumer"}
	v.get("delete-user?name=guest").says("That is you").says(cost...)
	v.get("revoke?user=guest&vhost=%2F").says("discards 1 message", "closes 2 consumers")
	v.get("grant?user=guest&vhost=%2F").submit("read", "^brief$").says("discards 1 message", "may no longer read the queue 'q000'")
	v.get("connections?filter=bill").follow("billing").follow("Close").says(cost...).submit()
	eventually(t, "the connection closes", ch.IsClosed)
}
