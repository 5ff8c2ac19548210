package console_test

import (
	"html"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// consume leaves a client of guest's consuming from a new queue.
func (s site) consume(client, queue string) *amqp.Channel {
	s.Helper()
	ch := s.dial("/", client)
	_, err := ch.QueueDeclare(queue, false, false, true, false, nil)
	must(s, err)
	_, err = ch.Consume(queue, "tag-"+queue, false, false, false, false, nil)
	must(s, err)
	return ch
}

// opensAll follows the links of a page's own part.
func (p page) opensAll() page {
	p.by.Helper()
	_, main, _ := strings.Cut(p.html, `<header class="heading">`)
	for _, a := range anchors.FindAllStringSubmatch(main, -1) {
		if got := p.by.get(html.UnescapeString(a[1])); got.StatusCode != http.StatusOK {
			p.by.Errorf("on %s, %q leads to %d: %s", p.Request.URL, textOf(a[2]), got.StatusCode, got.Request.URL)
		}
	}
	return p
}

func TestAMonitorWithNoVhostIsToldWhatWasNotExamined(t *testing.T) {
	s := start(t)
	s.api(`PUT users/mon {"password":"mon","tags":"monitoring"}`, `PUT policies/%2F/p {"pattern":"^x$","definition":{"max-length":1}}`)
	s.consume("billing", "jobs")
	v := s.logIn("mon")
	const gap = "Not examined: the vhost “/”, in which you have no permissions."
	for _, scope := range []string{"", "?vhost=%2F"} {
		for _, list := range []string{"queues", "exchanges", "topics", "map"} {
			v.get(list+scope).is(200).says(gap).omits(" yet", "Declare", "Create").opensAll()
		}
		v.get(scope).is(200).says("Queues 1 in all vhosts", "Consumers 1", gap).omits("no queues yet", "Declare a queue").opensAll()
		v.get("policies" + scope).is(200).says(gap)
		v.get("consumers" + scope).says("tag-jobs jobs billing (1)").omits("Not examined").opensAll()
		v.get("channels" + scope).opensAll().follow("billing (1)").says("tag-jobs").opensAll()
		v.get("connections" + scope).omits("Not examined").opensAll().follow("billing").is(200).omits("Close").opensAll()
	}
	closing := s.logIn("guest").get("connections").follow("billing").follow("Close").says("the connection of “billing” from 127.0.0.1:")
	v.get("close-connection?" + closing.Request.URL.RawQuery).is(403).says("Only an administrator")
}

func TestAUserWithSomeVhostsIsToldOfTheRest(t *testing.T) {
	s := start(t)
	s.addUser("dev", "management", ".*")
	s.consume("billing", "jobs")
	dev := s.logIn("dev")
	dev.get("queues").says("jobs").omits("Not examined")
	dev.get("connections").says("Not examined: other users’ connections").omits("No client is connected")

	s.api("PUT vhosts/secret {}", `PUT users/mon {"password":"mon","tags":"monitoring"}`, `PUT permissions/secret/mon {"configure":"","write":"","read":""}`)
	for _, list := range []string{"", "queues", "exchanges", "topics", "consumers"} {
		dev.get(list).says("Not examined: the vhosts in which you have no permissions.").omits("secret")
	}
	dev.get("").says("The totals and the charts leave out", "Connections 0 your own")
	dev.get("queues?vhost=%2F").says("Declare a queue").omits("Not examined")
	dev.get("consumers").says("billing (1)").opensAll()
	if queue := dev.get("queue?name=jobs").says("Exclusive to billing"); strings.Contains(queue.html, `href="connection?`) {
		t.Error("another user's connection is a link")
	}

	mon := s.logIn("mon")
	mon.get("queues").says("Not examined: the vhost “/”").omits("jobs")
	mon.get("map").says("In the vhost secret")
}

func TestClientsAreFoundAndSortedByTheirNames(t *testing.T) {
	s := start(t)
	for _, client := range []string{"mailer", "audit", "zipper"} {
		s.consume(client, "q"+client[1:2])
	}
	v := s.logIn("guest")
	for list, column := range map[string]string{"connections": "Client", "channels": "Channel", "consumers": "Channel"} {
		text := textOf(v.get(list).follow(column).html)
		if a, m, z := strings.Index(text, "audit"), strings.Index(text, "mailer"), strings.Index(text, "zipper"); a < 0 || a > m || m > z {
			t.Errorf("%s are out of order: %s", list, text)
		}
		v.get(list+"?filter=MAIL").says("mailer", "1–1 of 1").omits("audit")
	}
	v.get("queue?name=qa").says("mailer (1) 127.0.0.1:").follow("mailer").says("Connection to the vhost / mailer")
	v.get("channels").follow("audit (1)").follow("audit").says("Heartbeat")
	s.holds("consumers?page=1&name=zip&filter_by=channel_details.client", `"client":"zipper"`, `"filtered_count":1`)
}

func TestListsNameTheNodesThatDidNotRespond(t *testing.T) {
	if testing.Short() {
		t.Skip("a cluster takes seconds to form")
	}
	t.Parallel()
	s, _ := startMember(t, "n1")
	first := s.node.Broker().Cluster().Mesh().Addr()
	startMember(t, "n2", first)
	_, stop := startMember(t, "n3", first)
	v := s.logIn("guest")
	v.comesToSay("cluster", "Nodes up 3 of 3 Shards at work 4 of 4 Failures to spare 1")
	v.comesToSay("connections", "No client is connected").omits("Not examined")
	stop()
	for _, list := range []string{"connections", "channels", "consumers"} {
		v.comesToSay(list, "Not examined: the clients of the node “n3”, which did not answer. There are no "+list+" that you can see.")
	}
	v.comesToSay("", "Connections 0 not counting the node “n3”")
}
