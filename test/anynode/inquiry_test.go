package anynode

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

type queue struct {
	Name, Node string
	Shard      int
	Ready      int   `json:"messages_ready"`
	Oldest     int64 `json:"oldest_ready_at"`
}

func (m member) peek(queue, query string) apitypes.Page {
	m.t.Helper()
	return read[apitypes.Page](m, "usagi/queues/VHOST/"+queue+"/messages?"+query)
}

func bodies(page apitypes.Page) (all []string) {
	for _, m := range page.Messages {
		all = append(all, m.Payload)
	}
	return all
}

func (ch channel) send(exchange, key string, m amqp.Publishing) {
	ch.t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	must(ch.t, err)
	receive(ch.t, confirm.Done())
}

func (ch channel) take(queue string) amqp.Delivery {
	ch.t.Helper()
	d, found, err := ch.Get(queue, false)
	must(ch.t, err)
	if !found {
		ch.t.Fatalf("%s is empty", queue)
	}
	return d
}

func countsAreNeverStale(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("a", nil)
	ch.declare("b", nil)
	for want := range 3 {
		for _, n := range nodes {
			equal(t, "in the list", read[[]queue](n, "queues/VHOST")[0].Ready, want)
			equal(t, "by itself", read[queue](n, "queues/VHOST/a").Ready, want)
		}
		ch.put("a", 1)
	}
}

func peekShowsEveryState(t *testing.T, nodes trio) {
	for name, durable := range map[string]bool{"replicated": true, "local": false} {
		_, err := nodes[0].connect().QueueDeclare(name, durable, false, false, false, nil)
		must(t, err)
		publisher, due := nodes[1].connect(), time.Now().Add(time.Hour).UnixMilli()
		publisher.put(name, 6)
		publisher.send("", name, amqp.Publishing{Body: []byte("later"), Headers: amqp.Table{"x-deliver-at": due}})
		nodes[0].connect().take(name)
		must(t, publisher.take(name).Reject(true))
		eventually(t, "it is back", func() int { return nodes[0].peek(name, "").Total }, 5)
		worker := nodes[2].connect()
		must(t, worker.Qos(1, 0, false))
		receive(t, worker.consume(name, "worker", false))

		for _, n := range nodes {
			first := n.peek(name, "limit=3")
			equal(t, "the first page", bodies(first), []string{"2", "3", "4"})
			equal(t, "the second", bodies(n.peek(name, "after="+first.Next)), []string{"5"})
			equal(t, "a search", bodies(n.peek(name, "grep=4")), []string{"4"})
			equal(t, "a search in vain", n.peek(name, "grep=%FF").Messages, []apitypes.Message{})
			equal(t, "by its id", n.peek(name, "id="+first.Messages[1].ID).Messages, first.Messages[1:2])
			equal(t, "the publisher", first.Messages[0].Publisher.Client, "client of n2")
			equal(t, "the oldest", read[queue](n, "queues/VHOST/"+name).Oldest, first.Messages[0].Arrived)
			equal(t, "when the scheduled one is due", n.peek(name, "state=scheduled").Messages[0].Due, due)

			unacked := n.peek(name, "state=unacked").Messages
			equal(t, "the unacked", lines(unacked, func(m apitypes.Message) string {
				return fmt.Sprintf("%s with %q of %s, %v", m.Payload, m.Holder.Consumer, m.Holder.Client, m.Redelivered)
			}), []string{`0 with "" of client of n1, false`, `1 with "worker" of client of n3, true`})
			equal(t, "one of those by its id", n.peek(name, "id="+unacked[1].ID).Messages, unacked[1:])
			fails(t, n.try("", "GET", "usagi/queues/VHOST/"+name+"/messages?id=1-0-0", "", nil), "is no longer in")
		}
	}
}

func peekShowsAStreamsOffsets(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("log", amqp.Table{"x-queue-type": "stream"})
	ch.put("log", 3)
	for _, n := range nodes {
		for offset := range uint64(3) {
			equal(t, "the offset", n.peek("log", fmt.Sprint("offset=", offset)).Messages[0].Offset, &offset)
		}
	}
}

func (m member) drops(query string) []string {
	return lines(read[[]apitypes.Drops](m, "usagi/drops/VHOST?"+query), func(d apitypes.Drops) string {
		return fmt.Sprint(d.Count, " ", d.Cause, " at ", d.Name, " ", lines(d.Recent, func(d apitypes.Drop) string { return d.Publisher.Client }))
	})
}

func dropsAreSummed(t *testing.T, nodes trio) {
	for _, n := range nodes {
		ch := n.connect()
		ch.declare("short", amqp.Table{"x-max-length": 1})
		ch.declare("brief", amqp.Table{"x-message-ttl": 0})
		ch.send("amq.direct", "nowhere", amqp.Publishing{})
		ch.put("short", 1)
		ch.put("brief", 1)
	}
	const all = "[client of n1 client of n2 client of n3]"
	want := []string{"2 overflow at short [client of n1 client of n2]", "3 expired at brief " + all, "3 unroutable at amq.direct " + all}
	for _, n := range nodes {
		eventually(t, "drops", func() []string { return n.drops("") }, want)
		equal(t, "of a cause", n.drops("cause=overflow"), want[:1])
		equal(t, "at a place", n.drops("kind=exchange&name=amq.direct"), want[2:])
		equal(t, "at the default exchange", n.drops("name="), nil)
	}
}

func explainKnowsANewBinding(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("q", nil)
	for _, n := range nodes {
		must(t, ch.QueueBind("q", n.name+".*", "amq.topic", false, nil))
		var explained apitypes.Explanation
		n.do("POST", "usagi/explain/VHOST/amq.topic", `{"routing_key":"`+n.name+`.paid"}`, &explained)
		equal(t, "the queues reached", explained.Queues, []string{"q"})
	}
}
