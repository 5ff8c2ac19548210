package anynode

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const replyTo = "amq.rabbitmq.reply-to"

// sendRequest returns the address that a server sees in a client's request.
func sendRequest(client, server channel) (replies <-chan amqp.Delivery, address string) {
	client.declare("requests", nil)
	replies = client.consume(replyTo, "replies", true)
	must(client.t, client.Publish("", "requests", false, false, amqp.Publishing{ReplyTo: replyTo}))
	address = receive(client.t, server.consume("requests", "server", true)).ReplyTo
	must(client.t, server.Cancel("server", false))
	return replies, address
}

func (m member) has(queue string) bool {
	_, err := m.connect().QueueDeclarePassive(queue, false, false, false, false, nil)
	return err == nil
}

func repliesKeepTheirOrder(t *testing.T, nodes trio) {
	for _, at := range nodes {
		server := at.connect()
		replies, address := sendRequest(nodes[0].connect(), server)
		server.put(address, 500)
		for i := range 500 {
			reply := receive(t, replies)
			equal(t, "reply", [2]string{reply.RoutingKey, string(reply.Body)}, [2]string{address, fmt.Sprint(i)})
		}
	}
}

func anAddressLivesAsLongAsItsConsumer(t *testing.T, nodes trio) {
	client, server := nodes[0].connect(), nodes[1].connect()
	returns := server.NotifyReturn(make(chan amqp.Return, 3))
	_, address := sendRequest(client, server)
	equal(t, "it exists", nodes[1].has(address), true)
	stranger := nodes[1]
	stranger.vhost = "%2F"
	equal(t, "it exists in another vhost", stranger.has(address), false)
	must(t, client.Cancel("replies", false))
	equal(t, "it exists afterwards", nodes[1].has(address), false)

	server.put(address, 1)
	ofNoMember := replyTo + ".99" + address[strings.LastIndex(address, "."):]
	server.put(ofNoMember, 1)
	equal(t, "the first to be returned", receive(t, returns).RoutingKey, ofNoMember)
}
