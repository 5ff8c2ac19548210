// Workqueue runs jobs that may fail. The broker tries a failed job again after a growing wait, and
// sets it aside when it has failed three times.
package main

import (
	"errors"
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

	if _, err := ch.QueueDeclare("mail.failed", true, false, false, false, nil); err != nil {
		return err
	}
	if _, err := ch.QueueDeclare("mail", true, false, false, false, amqp.Table{
		"x-delayed-retry-min":       100, // milliseconds, times the attempts so far
		"x-delivery-limit":          2,   // retries, after the first attempt
		"x-dead-letter-exchange":    "",
		"x-dead-letter-routing-key": "mail.failed",
	}); err != nil {
		return err
	}

	addresses := []string{"ann@example.com", "busy@example.com", "nobody"}
	if err := submit(ch, addresses); err != nil {
		return err
	}
	return work(ch, len(addresses))
}

// submit returns once every job is on the broker's disk.
func submit(ch *amqp.Channel, addresses []string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for _, address := range addresses {
		confirm, err := ch.PublishWithDeferredConfirm("", "mail", false, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(address)})
		if err != nil {
			return err
		}
		if !confirm.Wait() {
			return fmt.Errorf("the broker did not confirm the job for %s", address)
		}
	}
	return nil
}

// work returns when so many jobs are done or given up. A real worker goes on for ever, and any
// number of them may share the queue.
func work(ch *amqp.Channel, left int) error {
	if err := ch.Qos(1, 0, false); err != nil { // one job at a time, so that an idle worker gets the next
		return err
	}
	jobs, err := ch.Consume("mail", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	// It is as good to leave these where they are, for "usagi peek" and "usagi replay".
	failed, err := ch.Consume("mail.failed", "", false, false, false, false, nil)
	if err != nil {
		return err
	}

	for left > 0 {
		select {
		case job, open := <-jobs:
			if !open {
				return amqp.ErrClosed
			}
			returns, _ := job.Headers["x-delivery-count"].(int64)
			attempt := returns + 1
			if failure := send(string(job.Body), attempt); failure != nil {
				fmt.Printf("%s: attempt %d failed: %v\n", job.Body, attempt, failure)
				err = job.Nack(false, true)
			} else {
				fmt.Printf("%s: sent at attempt %d\n", job.Body, attempt)
				err = job.Ack(false) // only now, so that a worker's crash loses no job
				left--
			}
		case job, open := <-failed:
			if !open {
				return amqp.ErrClosed
			}
			fmt.Printf("%s: given up: %v\n", job.Body, job.Headers["x-first-death-reason"])
			err = job.Ack(false)
			left--
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// send stands for the real work.
func send(address string, attempt int64) error {
	switch {
	case address == "nobody":
		return errors.New("no such address")
	case address == "busy@example.com" && attempt == 1:
		return errors.New("the mailbox is busy")
	}
	return nil
}
