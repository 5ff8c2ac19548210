// Delayed has the broker hold a job until it is due. It waits on disk, so that it outlasts a restart
// of this program and of the broker.
package main

import (
	"flag"
	"fmt"
	"log"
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

	if _, err := ch.QueueDeclare("kitchen", true, false, false, false, nil); err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	if err := remind(ch, "the tea is ready", time.Second); err != nil {
		return err
	}
	if err := remind(ch, "the water boils", 200*time.Millisecond); err != nil { // does not wait behind the first
		return err
	}

	if err := ch.Qos(10, 0, false); err != nil {
		return err
	}
	reminders, err := ch.Consume("kitchen", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for range 2 {
		reminder, open := <-reminders
		if !open {
			return amqp.ErrClosed
		}
		fmt.Printf("after %v ms: %s\n", reminder.Headers["x-deliver-after"], reminder.Body)
		if err := reminder.Ack(false); err != nil {
			return err
		}
	}
	return nil
}

func remind(ch *amqp.Channel, text string, after time.Duration) error {
	confirm, err := ch.PublishWithDeferredConfirm("", "kitchen", false, false, amqp.Publishing{
		DeliveryMode: amqp.Persistent,
		Headers:      amqp.Table{"x-deliver-after": after.Milliseconds()},
		Body:         []byte(text),
	})
	if err != nil {
		return err
	}
	if !confirm.Wait() {
		return fmt.Errorf("the broker did not confirm %q", text)
	}
	return nil
}
