// Recurring runs a job at intervals, with no scheduler beside the broker. Each run publishes the next
// and acknowledges itself in one transaction, so whatever crashes there is exactly one run to come.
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

	if _, err := ch.QueueDeclare("reports", true, false, false, false, nil); err != nil {
		return err
	}
	if err := ch.Qos(1, 0, false); err != nil {
		return err
	}
	if err := ch.Tx(); err != nil {
		return err
	}

	// This begins a series, so a real program does it once, and not whenever a worker starts.
	if err := schedule(ch, 1, time.Now()); err != nil {
		return err
	}
	if err := ch.TxCommit(); err != nil {
		return err
	}
	return work(ch, 300*time.Millisecond, 3)
}

func work(ch *amqp.Channel, interval time.Duration, last int64) error {
	jobs, err := ch.Consume("reports", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for job := range jobs {
		number, _ := job.Headers["run"].(int64)
		due, _ := job.Headers["x-deliver-at"].(int64)
		fmt.Printf("report: run %d\n", number) // a crash from here to the commit repeats this run

		if number < last {
			// Counted from when this run was due, so that the time it takes does not add up. Runs that
			// were missed then follow each other at once; count from time.Now to leave them out.
			if err := schedule(ch, number+1, time.UnixMilli(due).Add(interval)); err != nil {
				return err
			}
		}
		if err := job.Ack(false); err != nil {
			return err
		}
		if err := ch.TxCommit(); err != nil || number >= last {
			return err
		}
	}
	return amqp.ErrClosed
}

func schedule(ch *amqp.Channel, number int64, at time.Time) error {
	return ch.Publish("", "reports", false, false, amqp.Publishing{
		DeliveryMode: amqp.Persistent,
		Headers:      amqp.Table{"x-deliver-at": at.UnixMilli(), "run": number},
	})
}
