package anynode

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

type connection struct {
	Name, Node string
	Client     string `json:"user_provided_name"`
}

func lines[T any](list []T, line func(T) string) (all []string) {
	for _, item := range list {
		all = append(all, line(item))
	}
	slices.Sort(all)
	return all
}

func (m member) connections() []string {
	return lines(read[[]connection](m, "vhosts/VHOST/connections"), func(c connection) string { return c.Node + ": " + c.Client })
}

func (m member) consumers() []string {
	type consumer struct {
		Tag     string                `json:"consumer_tag"`
		Status  string                `json:"activity_status"`
		Channel struct{ Node string } `json:"channel_details"`
	}
	return lines(read[[]consumer](m, "consumers/VHOST"), func(c consumer) string { return fmt.Sprint(c.Channel.Node, ": ", c.Tag, " is ", c.Status) })
}

func connectionsAreListedAndClosedFromAnyNode(t *testing.T, nodes trio) {
	closed := map[string]chan *amqp.Error{}
	for i, n := range nodes {
		ch := n.connect()
		closed[n.name] = ch.conn.NotifyClose(make(chan *amqp.Error, 1))
		ch.declare("of "+n.name, nil)
		ch.put("of "+n.name, i+1)
		deliveries := ch.consume("of "+n.name, "worker", false)
		for range i + 1 {
			receive(t, deliveries)
		}
	}
	type channel struct {
		Node    string
		Unacked int                   `json:"messages_unacknowledged"`
		Stats   struct{ Publish int } `json:"message_stats"`
	}
	for _, n := range nodes {
		equal(t, "connections", n.connections(), []string{"n1: client of n1", "n2: client of n2", "n3: client of n3"})
		equal(t, "channels", lines(read[[]channel](n, "vhosts/VHOST/channels"), func(c channel) string { return fmt.Sprint(c) }),
			[]string{"{n1 1 {1}}", "{n2 2 {2}}", "{n3 3 {3}}"})
		equal(t, "consumers", n.consumers(), []string{"n1: worker is up", "n2: worker is up", "n3: worker is up"})
		equal(t, "publishes in the vhost", read[channel](n, "vhosts/VHOST").Stats.Publish, 6)
	}
	for _, c := range read[[]connection](nodes[0], "vhosts/VHOST/connections") {
		if c.Node != "n1" {
			nodes[0].do("DELETE", "connections/"+url.PathEscape(c.Name), "", nil)
			equal(t, "the code with which it is closed", receive(t, closed[c.Node]).Code, amqp.ConnectionForced)
		}
	}
	eventually(t, "what is left", nodes[2].connections, []string{"n1: client of n1"})
}

func theActiveConsumerIsKnownEverywhere(t *testing.T, nodes trio) {
	var channels []channel
	for _, n := range nodes {
		ch := n.connect()
		ch.declare("q", amqp.Table{"x-single-active-consumer": true})
		ch.consume("q", "worker", false)
		channels = append(channels, ch)
	}
	for _, n := range nodes {
		eventually(t, "consumers", n.consumers, []string{"n1: worker is single_active", "n2: worker is waiting", "n3: worker is waiting"})
	}
	must(t, channels[0].Cancel("worker", false))
	for _, n := range nodes {
		eventually(t, "consumers", n.consumers, []string{"n2: worker is single_active", "n3: worker is waiting"})
	}
}

func (m member) addUser(name, permissions string) (login string) {
	m.do("PUT", "users/"+name, `{"password":"secret","tags":"management"}`, nil)
	m.do("PUT", "permissions/VHOST/"+name, permissions, nil)
	return name + ":secret"
}

func limitsCountEveryNodesClients(t *testing.T, nodes trio) {
	ann := nodes[0].addUser("ann", `{"configure":"","write":"","read":""}`)
	nodes[0].do("PUT", "user-limits/ann/max-connections", `{"value":2}`, nil)
	nodes[0].do("PUT", "user-limits/ann/max-channels", `{"value":1}`, nil)
	nodes[0].do("PUT", "vhost-limits/VHOST/max-connections", `{"value":3}`, nil)
	first, err := nodes[0].dial(ann)
	must(t, err)
	second, err := nodes[1].dial(ann)
	must(t, err)
	admits := func(login string) bool {
		_, err := nodes[2].dial(login)
		return err == nil
	}
	equal(t, "a user's third is admitted", admits(ann), false)
	equal(t, "a vhost's third is admitted", admits("guest:guest"), true)
	equal(t, "a vhost's fourth is admitted", admits("guest:guest"), false)

	_, err = first.Channel()
	must(t, err)
	_, err = second.Channel()
	fails(t, err, "maximum allowed user limit of (1)")
	eventually(t, "another is admitted once that has closed one", func() bool { return admits(ann) }, true)
}
