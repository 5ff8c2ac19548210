package anynode

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (m member) transact() channel {
	conn, err := m.dial("guest:guest")
	must(m.t, err)
	ch, err := conn.Channel()
	must(m.t, err)
	must(m.t, ch.Tx())
	return channel{ch, m.t, conn}
}

// passOn passes each delivery on to the queue "out", all in one transaction.
func (ch channel) passOn(deliveries ...amqp.Delivery) error {
	for _, d := range deliveries {
		must(ch.t, ch.Publish("", "out", false, false, amqp.Publishing{Body: d.Body, DeliveryMode: amqp.Persistent}))
		must(ch.t, d.Ack(false))
	}
	return ch.TxCommit()
}

// changeLeader has another node lead a queue, and leaves every node leading one shard again if it can.
func (m member) changeLeader(name string) {
	old := read[queue](m, "queues/VHOST/"+name).Node
	m.do("POST", "usagi/cluster/nodes/"+old+"/drain", "", nil)
	m.do("POST", "usagi/cluster/nodes/"+old+"/resume", "", nil)
}

// Any return that counted would send a message of these queues to "dead".
func declareWithoutRetries(ch channel, queues ...string) {
	for _, queue := range queues {
		ch.declare(queue, amqp.Table{"x-delivery-limit": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	}
	ch.declare("out", nil)
	ch.declare("dead", nil)
}

func TestACommitAfterAChangeOfLeader(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	nodes.run("shards", func(t *testing.T, nodes trio) {
		ch := nodes[0].connect()
		declareWithoutRetries(ch, "a", "b")
		a, b := read[queue](nodes[0], "queues/VHOST/a"), read[queue](nodes[0], "queues/VHOST/b")
		if a.Shard == b.Shard || a.Node == b.Node {
			t.Fatal("queues that are declared in turn should have different leaders")
		}
		ch.put("a", 2)
		ch.put("b", 2)
		whole := nodes[1].transact()
		must(t, whole.passOn(whole.take("a"), whole.take("b")))
		nodes[1].holds("out", "0", "0")

		// Whichever shard commits, the other's delivery is the one that another consumer has by then.
		first, second := nodes[1].transact(), nodes[2].transact()
		ch.put("a", 1)
		ch.put("b", 1)
		held := [][]amqp.Delivery{{first.take("a"), first.take("b")}, {second.take("b"), second.take("a")}}
		nodes[0].changeLeader("b")
		rival := nodes[0].transact()
		redelivered := []amqp.Delivery{rival.take("b"), rival.take("b")}
		fails(t, first.passOn(held[0]...), "nothing in the transaction took effect")
		fails(t, second.passOn(held[1]...), "nothing in the transaction took effect")
		must(t, rival.passOn(redelivered...))
		eventually(t, "given back", func() int { return nodes[0].peek("a", "").Total }, 2)
		nodes[0].holds("out", "0", "0", "1", "0")
		nodes[0].holds("b")
		nodes[0].holds("dead")
	})
	nodes.run("redelivered", func(t *testing.T, nodes trio) {
		ch, worker := nodes[0].connect(), nodes[1].transact()
		declareWithoutRetries(ch, "in")
		ch.put("in", 3)
		must(t, worker.Qos(1, 0, false))
		deliveries := worker.consume("in", "", false)
		first := receive(t, deliveries)
		nodes[0].changeLeader("in")
		equal(t, "redelivered", receive(t, deliveries).Body, first.Body)
		fails(t, worker.passOn(first), "gone back to its queue")

		worker = nodes[1].transact()
		for i := range 3 {
			d := worker.take("in")
			equal(t, "next", string(d.Body), fmt.Sprint(i))
			must(t, worker.passOn(d))
		}
		nodes[0].holds("out", "0", "1", "2")
		nodes[0].holds("dead")
	})
	nodes.run("waiting", func(t *testing.T, nodes trio) {
		ch, worker := nodes[0].connect(), nodes[1].transact()
		declareWithoutRetries(ch, "in")
		ch.put("in", 3)
		acked, rejected := worker.take("in"), worker.take("in")
		nodes[0].changeLeader("in")
		must(t, rejected.Reject(false))
		must(t, worker.passOn(acked))
		nodes[0].holds("in", "2")
		nodes[0].holds("out", "0")
		eventually(t, "dead letters", func() string { return fmt.Sprint(bodies(nodes[0].peek("dead", ""))) }, "[1]")
	})
}
