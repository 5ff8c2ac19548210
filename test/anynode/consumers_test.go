package anynode

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// cancelMidway has a consumer cancel in the midst of a backlog, and returns the number of messages that it got.
func (ch channel) cancelMidway(deliveries <-chan amqp.Delivery) (got int) {
	receive(ch.t, deliveries)
	must(ch.t, ch.Cancel("quitter", false))
	for got = 1; receive(ch.t, deliveries).Body != nil; got++ {
		continue
	}
	return got
}

const backlog = 5000

func theNextActiveConsumerGoesOnInOrder(t *testing.T, nodes trio) {
	for _, n := range nodes {
		first, next := n.connect(), nodes[0].connect()
		first.declare(n.name, amqp.Table{"x-single-active-consumer": true})
		quitting, staying := first.consume(n.name, "quitter", true), next.consume(n.name, "stayer", true)
		go flood(nodes[1].connect(), n.name)
		for want := first.cancelMidway(quitting); want < backlog; want++ {
			if d := receive(t, staying); string(d.Body) != fmt.Sprint(want) || d.Redelivered {
				t.Fatalf("got %s for %d, redelivered: %v", d.Body, want, d.Redelivered)
			}
		}
	}
}

func flood(ch channel, queue string) {
	for i := range backlog {
		_ = ch.Publish("", queue, false, false, amqp.Publishing{Body: fmt.Append(nil, i)}) // its consumers would miss it
	}
}

func onlyARedeliveryComesOutOfOrder(t *testing.T, nodes trio) {
	for _, n := range nodes {
		one, other := n.connect(), nodes[0].connect()
		one.declare(n.name, nil)
		quitting, staying := one.consume(n.name, "quitter", true), other.consume(n.name, "stayer", true)
		go flood(nodes[1].connect(), n.name)
		latest := -1
		for range backlog - one.cancelMidway(quitting) {
			if d := receive(t, staying); !d.Redelivered {
				number, _ := strconv.Atoi(string(d.Body))
				if number <= latest {
					t.Fatalf("%d came after %d", number, latest)
				}
				latest = number
			}
		}
	}
}

func aGlobalPrefetchLeavesTheRestToOthers(t *testing.T, nodes trio) {
	for _, n := range nodes {
		ch := n.connect()
		ch.declare(n.name, nil)
		deliveries := ch.consume(n.name, "worker", false)
		must(t, ch.Qos(1, 0, true))
		ch.put(n.name, 5)
		first := receive(t, deliveries)
		n.holds(n.name, "1", "2", "3", "4")
		must(t, first.Ack(false))
		receive(t, deliveries)
		n.holds(n.name, "2", "3", "4")
		must(t, ch.Qos(2, 0, true))
		receive(t, deliveries)
		n.holds(n.name, "3", "4")
		must(t, ch.Qos(0, 0, true))
		receive(t, deliveries)
		n.holds(n.name)
	}
}
