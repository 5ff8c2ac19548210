package anynode

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestExchangeTypesInACluster(t *testing.T) {
	nodes := startTrio(t)
	nodes.run("history", func(t *testing.T, nodes trio) {
		const size = 400_000 // so that it takes several pages
		first := nodes[0].connect()
		must(t, first.ExchangeDeclare("h", "x-recent-history", false, false, false, false, amqp.Table{"x-recent-history-length": int32(7)}))
		for i := range 9 {
			nodes[i%3].connect().send("h", "", amqp.Publishing{Body: append([]byte{byte(i)}, make([]byte, size)...)})
		}
		for i, n := range nodes {
			ch := n.connect()
			_, err := ch.QueueDeclare(n.name, i == 0, false, false, false, nil)
			must(t, err)
			must(t, nodes[(i+1)%3].connect().QueueBind(n.name, "", "h", false, nil))
			var got []byte
			for d, found, _ := ch.Get(n.name, true); found; d, found, _ = ch.Get(n.name, true) {
				got = append(got, d.Body[0])
			}
			equal(t, "the history on "+n.name, got, []byte{2, 3, 4, 5, 6, 7, 8})
		}
		equal(t, "queues", len(read[[]any](nodes[1], "queues/VHOST")), 3)
	})
	for _, durable := range []bool{false, true} {
		nodes.run(fmt.Sprint("local-random-durable-", durable), func(t *testing.T, nodes trio) {
			must(t, nodes[0].connect().ExchangeDeclare("x", "x-local-random", true, false, false, false, nil))
			var consumers [2]<-chan amqp.Delivery
			for i, n := range nodes[:2] {
				ch := n.connect()
				_, err := ch.QueueDeclare(n.name, durable, false, !durable, false, nil)
				must(t, err)
				must(t, ch.QueueBind(n.name, "", "x", false, nil))
				consumers[i] = ch.consume(n.name, "", true)
			}
			for i, n := range nodes[:2] {
				publisher := n.connect()
				for range 30 {
					publisher.send("x", "", amqp.Publishing{Body: []byte(n.name)})
				}
				for range 30 {
					equal(t, "the publisher's node", string(receive(t, consumers[i]).Body), n.name)
				}
			}
			// With no consumer on its node, a publisher reaches only what is replicated.
			third := nodes[2].connect()
			returns := third.NotifyReturn(make(chan amqp.Return, 1))
			confirm, err := third.PublishWithDeferredConfirm("x", "", true, false, amqp.Publishing{})
			must(t, err)
			receive(t, confirm.Done())
			equal(t, "returned", len(returns) == 1, !durable)
		})
	}
}
