package anynode

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/answer"
)

func TestAnyNodeActsOnChosenMessages(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	nodes.run("delayed", anyNodeDeletesFromADelayingExchange)
	nodes.run("ids", idsOutlastAChangeOfShardAndOfLeader) // which leaves two
}

func (m member) ids(queue, state string) []string {
	m.t.Helper()
	page := read[answer.Page](m, "usagi/queues/VHOST/"+queue+"/messages?state="+state)
	return lines(page.Messages, func(m answer.Message) string { return m.ID })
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
		var report answer.Transfer
		n.do("POST", "usagi/exchanges/VHOST/later/delete", fmt.Sprintf(`{"grep":"%d"}`, i), &report)
		equal(t, "deleted", report.Count, 1)
	}
	equal(t, "left in the exchange", bodies(read[answer.Page](nodes[1], "usagi/exchanges/VHOST/later/messages")), []string{"3"})
	nodes[1].holds("later", "0", "1", "2")
	_, err := ch.QueueDelete("later", false, false, false)
	must(t, err)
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
		ready[name], scheduled[name] = n.ids(name, answer.Ready), n.ids(name, answer.Scheduled)
	}
	n.do("POST", "usagi/cluster/rebalance", "", nil)
	moved := names[slices.IndexFunc(names, func(name string) bool { return ready[name] != nil && shardOf(name) != crowded })]

	deleteOneOfEach := func(n member) {
		equal(t, "ready", n.ids(moved, answer.Ready), ready[moved])
		equal(t, "scheduled", n.ids(moved, answer.Scheduled), scheduled[moved])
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
