package anynode

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func TestAnyNodeActsOnChosenMessages(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	nodes.run("delayed", anyNodeDeletesFromADelayingExchange)
	nodes.run("publish", anyNodeSaysWhatBecameOfAPublish)
	nodes.run("unacked", aStreamsUnackedMessagesAreCountedOnce)
	nodes.run("ids", idsOutlastAChangeOfShardAndOfLeader) // which leaves two
}

func (m member) ids(queue, state string) []string {
	m.t.Helper()
	page := read[apitypes.Page](m, "usagi/queues/VHOST/"+queue+"/messages?state="+state)
	return lines(page.Messages, func(m apitypes.Message) string { return m.ID })
}

func anyNodeDeletesFromADelayingExchange(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	must(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	ch.declare("later", nil)
	ch.put("later", 3)
	for i := range 4 {
		ch.send("later", "", amqp.Publishing{Body: fmt.Append(nil, i), Headers: amqp.Table{"x-delay": 3_600_000}})
	}
	for i, n := range nodes {
		var report apitypes.Transfer
		n.do("POST", "usagi/exchanges/VHOST/later/delete", fmt.Sprintf(`{"grep":"%d"}`, i), &report)
		equal(t, "deleted", report.Count, 1)
	}
	equal(t, "left in the exchange", bodies(read[apitypes.Page](nodes[1], "usagi/exchanges/VHOST/later/messages")), []string{"3"})
	nodes[1].holds("later", "0", "1", "2")
	ch.delete("later")
}

func anyNodeSaysWhatBecameOfAPublish(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	bind := func(queue string, arguments amqp.Table) {
		ch.declare(queue, arguments)
		must(t, ch.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	publish := func(n member) (outcome apitypes.Publication, _ error) {
		err := n.try("", "POST", "exchanges/VHOST/amq.fanout/publish",
			`{"routing_key":"","properties":{"headers":{"x-deduplication-header":1}},"payload":"","payload_encoding":"string"}`, &outcome)
		return outcome, err
	}
	bind("a", amqp.Table{"x-message-deduplication": true})
	bind("b", amqp.Table{"x-message-deduplication": true})
	bind("c", nil)
	ch.send("amq.fanout", "", amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": 1}})
	for _, n := range nodes {
		outcome, err := publish(n)
		must(t, err)
		equal(t, "the queues", [][]string{outcome.Duplicate, outcome.Queued}, [][]string{{"a", "b"}, {"c"}})
	}
	bind("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	for _, n := range nodes {
		_, err := publish(n)
		fails(t, err, "no room in the queue 'full'. It was taken by the queue 'c'.")
	}
	ch.delete("a", "b", "c", "full")
}

func (ch channel) delete(queues ...string) {
	for _, queue := range queues {
		_, err := ch.QueueDelete(queue, false, false, false)
		must(ch.t, err)
	}
}

func aStreamsUnackedMessagesAreCountedOnce(t *testing.T, nodes trio) {
	type figures struct {
		All     int `json:"messages"`
		Ready   int `json:"messages_ready"`
		Unacked int `json:"messages_unacknowledged"`
	}
	ch := nodes[0].connect()
	ch.declare("log", amqp.Table{"x-queue-type": "stream"})
	ch.put("log", 10)
	for _, n := range nodes {
		reader := n.connect()
		must(t, reader.Qos(2, 0, false))
		_, err := reader.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
		must(t, err)
	}
	for _, n := range nodes {
		eventually(t, "the figures", func() figures { return read[figures](n, "queues/VHOST/log") }, figures{10, 10, 6})
		equal(t, "unacked in a peek", n.peek("log", "state=unacked").Total, 6)
	}
	ch.delete("log")
}

func idsOutlastAChangeOfShardAndOfLeader(t *testing.T, nodes trio) {
	n, ch := nodes[0], nodes[0].connect()
	shardOf := func(name string) any { return read[queue](n, "queues/VHOST/"+name).Shard }
	var names []string
	for i := range 12 {
		names = append(names, fmt.Sprint("q", i))
		ch.declare(names[i], nil)
	}
	crowded, ready, scheduled := shardOf("q0"), map[string][]string{}, map[string][]string{}
	for _, name := range names {
		if shardOf(name) != crowded {
			n.do("DELETE", "queues/VHOST/"+name, "", nil)
			continue
		}
		ch.put(name, 6)
		equal(t, "deleted", n.transfer(name+"/delete", `{"all":true,"limit":2}`).Count, 2) // so that the copies get other positions
		for range 3 {
			ch.send("", name, amqp.Publishing{Headers: amqp.Table{"x-deliver-after": 3_600_000}})
		}
		equal(t, "deleted", n.transfer(name+"/delete", `{"all":true,"state":"scheduled","limit":1}`).Count, 1)
		ready[name], scheduled[name] = n.ids(name, apitypes.Ready), n.ids(name, apitypes.Scheduled)
	}
	n.do("POST", "usagi/cluster/rebalance", "", nil)
	moved := names[slices.IndexFunc(names, func(name string) bool { return ready[name] != nil && shardOf(name) != crowded })]

	deleteOneOfEach := func(n member) {
		equal(t, "ready", n.ids(moved, apitypes.Ready), ready[moved])
		equal(t, "scheduled", n.ids(moved, apitypes.Scheduled), scheduled[moved])
		equal(t, "deleted", n.transfer(moved+"/delete", fmt.Sprintf(`{"ids":[%q,%q]}`, ready[moved][0], scheduled[moved][0])).Count, 2)
		ready[moved], scheduled[moved] = ready[moved][1:], scheduled[moved][1:]
	}
	deleteOneOfEach(n)
	leader := read[struct{ Node string }](n, "queues/VHOST/"+moved).Node
	i := slices.IndexFunc(nodes[:], func(m member) bool { return m.name == leader })
	must(t, nodes[i].Close())
	deleteOneOfEach(nodes[(i+1)%len(nodes)])
	nodes[(i+2)%len(nodes)].holds(moved, "4", "5")
}
