// Pubsub gives every subscriber its own copy of each event. A durable subscriber gets those that
// came while it was away, and a temporary one only those that come while it is there.
package main

import (
	"flag"
	"fmt"
	"log"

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

	if err := ch.ExchangeDeclare("signups", amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}

	// A durable subscription is a queue with a name. It fills whether or not anybody reads it.
	if _, err := ch.QueueDeclare("signups.billing", true, false, false, false, nil); err != nil {
		return err
	}
	if err := ch.QueueBind("signups.billing", "", "signups", false, nil); err != nil {
		return err
	}
	if err := publish(ch, "ann"); err != nil {
		return err
	}

	// A temporary one is an exclusive queue, which the broker names, and deletes with its connection.
	temporary, err := ch.QueueDeclare("", false, false, true, false, nil)
	if err != nil {
		return err
	}
	if err := ch.QueueBind(temporary.Name, "", "signups", false, nil); err != nil {
		return err
	}
	if err := publish(ch, "bob"); err != nil {
		return err
	}

	if err := readUntil(ch, "dashboard", temporary.Name, "bob"); err != nil {
		return err
	}
	return readUntil(ch, "billing", "signups.billing", "bob")
}

// publish returns once the event is in every subscriber's queue, and for the durable ones on disk.
func publish(ch *amqp.Channel, user string) error {
	confirm, err := ch.PublishWithDeferredConfirm("signups", "", false, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(user)})
	if err != nil {
		return err
	}
	if !confirm.Wait() {
		return fmt.Errorf("the broker did not confirm the signup of %s", user)
	}
	return nil
}

func readUntil(ch *amqp.Channel, subscriber, queue, last string) error {
	if err := ch.Qos(100, 0, false); err != nil {
		return err
	}
	events, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for event := range events {
		fmt.Printf("%s: %s signed up\n", subscriber, event.Body)
		if err := event.Ack(false); err != nil || string(event.Body) == last {
			return err
		}
	}
	return amqp.ErrClosed
}
