package anynode

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func TestOperatorsMovesLoseNothing(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	nodes.run("deleted", aMovesTargetIsDeletedUnderIt)
	nodes.run("dead", aDeadLettersTargetIsDeletedUnderIt)
	nodes.run("rivals", twoMovesDoNotOverfillAQueue)
	nodes.run("dry", aDryRunIsKeptToThroughAnyNode)
}

func (ch channel) length(queue string) int {
	ch.t.Helper()
	q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	must(ch.t, err)
	return q.Messages
}

// forEachTarget declares the queue "to" in each durable shard, and then on each node. use must delete it.
func (nodes trio) forEachTarget(arguments amqp.Table, use func(ch channel)) {
	for i := range 2 * len(nodes) {
		ch := nodes[max(i-len(nodes), 0)].connect()
		_, err := ch.QueueDeclare("to", i < len(nodes), false, false, false, arguments)
		must(ch.t, err)
		use(ch)
	}
}

func (m member) moveInBackground(selection string) <-chan int {
	moved := make(chan int, 1)
	go func() {
		var report apitypes.Transfer
		if err := m.try("", "POST", "usagi/queues/VHOST/from/move", selection, &report); err != nil {
			m.t.Error(err)
		}
		moved <- report.Count
	}()
	return moved
}

// deleteOnceItFills deletes the queue "to" as soon as something has arrived there.
func (ch channel) deleteOnceItFills() (messages int) {
	for ch.length("to") == 0 {
		continue
	}
	messages, err := ch.QueueDelete("to", false, false, false)
	must(ch.t, err)
	return messages
}

func aMovesTargetIsDeletedUnderIt(t *testing.T, nodes trio) {
	const total = 20_000
	nodes[0].connect().declare("from", nil)
	nodes.forEachTarget(nil, func(ch channel) {
		ch.put("from", total-ch.length("from"))
		moved := nodes[1].moveInBackground(`{"all":true,"to":"to"}`)
		deleted := ch.deleteOnceItFills()
		equal(t, "moved", receive(t, moved), deleted)
		equal(t, "left", ch.length("from"), total-deleted)
	})
}

func aDeadLettersTargetIsDeletedUnderIt(t *testing.T, nodes trio) {
	const total = 6000
	nodes[0].connect().declare("from", amqp.Table{
		"x-queue-type": "quorum", "x-overflow": "reject-publish", "x-dead-letter-strategy": "at-least-once",
		"x-dead-letter-exchange": "amq.fanout",
	})
	nodes.forEachTarget(nil, func(ch channel) {
		must(t, ch.QueueBind("to", "", "amq.fanout", false, nil))
		ch.put("from", total)
		deliveries := ch.consume("from", "c", false)
		var last amqp.Delivery
		for range total {
			last = receive(t, deliveries)
		}
		must(t, ch.Cancel("c", false))
		must(t, last.Nack(true, false))
		deleted := nodes[1].connect().deleteOnceItFills()
		eventually(t, "waiting", func() int { return nodes[0].peek("from", "state=scheduled&limit=1").Total }, total-deleted)
		ch.purge("from")
	})
}

func twoMovesDoNotOverfillAQueue(t *testing.T, nodes trio) {
	const total, limit = 10_000, 3000
	nodes[0].connect().declare("from", nil)
	nodes.forEachTarget(amqp.Table{"x-max-length": limit}, func(ch channel) {
		ch.put("from", total-ch.length("from"))
		first, second := nodes[0].moveInBackground(`{"all":true,"to":"to"}`), nodes[1].moveInBackground(`{"all":true,"to":"to"}`)
		equal(t, "moved", receive(t, first)+receive(t, second), limit)
		equal(t, "left", ch.length("from"), total-limit)
		equal(t, "arrived", ch.deleteOnceItFills(), limit)
	})
}

func aDryRunIsKeptToThroughAnyNode(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("q", nil)
	for i, n := range nodes {
		ch.put("q", 22)
		var last amqp.Delivery
		for range 20 {
			last = ch.take("q")
		}
		dry := n.transfer("q/delete", `{"all":true,"dry_run":true}`)
		must(t, last.Nack(true, true))
		eventually(t, "ready", func() int { return ch.length("q") }, 22)
		equal(t, "deleted", nodes[(i+1)%3].transfer("q/delete", fmt.Sprintf(`{"all":true,"before":%d}`, dry.Started)).Count, 2)
		equal(t, "left", ch.length("q"), 20)
		ch.purge("q")
	}
}
