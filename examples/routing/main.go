// Routing lets each subscriber choose its events by a pattern of the routing key, in which * is
// one word and # is any number of them.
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

	if err := ch.ExchangeDeclare("shop", amqp.ExchangeTopic, true, false, false, false, nil); err != nil {
		return err
	}
	subscribers := []struct{ queue, pattern string }{
		{"shop.audit", "order.#"},
		{"shop.europe", "*.*.eu"},
		{"shop.shipping", "order.paid.*"},
	}
	for _, s := range subscribers {
		if _, err := ch.QueueDeclare(s.queue, true, false, false, false, nil); err != nil {
			return err
		}
		if err := ch.QueueBind(s.queue, s.pattern, "shop", false, nil); err != nil {
			return err
		}
	}

	if err := publish(ch, "order.created.eu", "order.paid.us", "refund.paid.eu", "refund.paid.us"); err != nil {
		return err
	}
	for _, s := range subscribers {
		if err := drain(ch, s.queue); err != nil {
			return err
		}
	}
	return nil
}

func publish(ch *amqp.Channel, keys ...string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	// A mandatory message that matches no binding comes back, ahead of its confirm.
	const mandatory = true
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	for _, key := range keys {
		confirm, err := ch.PublishWithDeferredConfirm("shop", key, mandatory, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent})
		if err != nil {
			return err
		}
		if !confirm.Wait() {
			return fmt.Errorf("the broker did not confirm %s", key)
		}
		if len(returns) > 0 {
			fmt.Printf("returned: %s\n", (<-returns).RoutingKey)
		}
	}
	return nil
}

// drain prints what is in a queue now. A service would call Consume, and be sent events as they come.
func drain(ch *amqp.Channel, queue string) error {
	for {
		event, found, err := ch.Get(queue, false)
		if err != nil || !found {
			return err
		}
		fmt.Printf("%s: %s\n", queue, event.RoutingKey)
		if err := event.Ack(false); err != nil {
			return err
		}
	}
}
