// Rpc calls a server through a queue. The replies come by direct reply-to, which needs no queue
// for each client.
package main

import (
	"flag"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func main() {
	url := flag.String("url", "amqp://guest:guest@localhost:5672/", "the broker")
	flag.Parse()
	if err := run(*url); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}

	if _, err := ch.QueueDeclare("shout", true, false, false, false, nil); err != nil {
		return err
	}
	if err := ch.Qos(10, 0, false); err != nil {
		return err
	}
	requests, err := ch.Consume("shout", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	go func() {
		if err := serve(ch, requests); err != nil {
			log.Print(err)
		}
	}()

	c, err := newClient(conn)
	if err != nil {
		return err
	}
	for _, word := range []string{"hello", "rabbit"} {
		reply, err := c.call(word, 10*time.Second)
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", word, reply)
	}
	return nil
}

func serve(ch *amqp.Channel, requests <-chan amqp.Delivery) error {
	for request := range requests {
		reply := amqp.Publishing{CorrelationId: request.CorrelationId, Body: []byte(strings.ToUpper(string(request.Body)))}
		// Acked first, a request is served at most once. Its caller times out, and chooses whether to ask again.
		if err := request.Ack(false); err != nil {
			return err
		}
		if err := ch.Publish("", request.ReplyTo, false, false, reply); err != nil {
			return err
		}
	}
	return nil
}

const replyTo = "amq.rabbitmq.reply-to"

// A client makes one call at a time.
type client struct {
	ch      *amqp.Channel
	replies <-chan amqp.Delivery
	calls   int
}

func newClient(conn *amqp.Connection) (*client, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	// Replies are consumed with auto-ack, on the channel that sends the requests, and before the first.
	replies, err := ch.Consume(replyTo, "", true, false, false, false, nil)
	return &client{ch: ch, replies: replies}, err
}

func (c *client) call(word string, limit time.Duration) (string, error) {
	c.calls++
	id := strconv.Itoa(c.calls)
	if err := c.ch.Publish("", "shout", false, false, amqp.Publishing{
		ReplyTo:       replyTo,
		CorrelationId: id,
		Expiration:    strconv.FormatInt(limit.Milliseconds(), 10), // no server starts on it once we have given up
		Body:          []byte(word),
	}); err != nil {
		return "", err
	}
	timeout := time.After(limit)
	for {
		select {
		case reply, open := <-c.replies:
			if !open {
				return "", amqp.ErrClosed
			}
			if reply.CorrelationId == id { // any other is the late reply to an earlier call
				return string(reply.Body), nil
			}
		case <-timeout:
			return "", fmt.Errorf("no reply within %v", limit)
		}
	}
}
