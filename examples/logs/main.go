// Logs counts errors in a topic. Services publish their lines over AMQP, and a Kafka consumer group
// reads them. The lines stay for a week, so another group can go over them again.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

var lines = []struct{ service, text string }{
	{"checkout", "INFO order 1 is paid"},
	{"search", "INFO 12 hits"},
	{"checkout", "ERROR the card was declined"},
	{"mail", "ERROR the mailbox is full"},
	{"checkout", "ERROR the bank did not answer"},
	{"search", "INFO 3 hits"},
}

func main() {
	url := flag.String("url", "amqp://guest:guest@localhost:5672/", "the broker")
	kafka := flag.String("kafka", "localhost:9092", "its address for Kafka's clients")
	flag.Parse()
	if err := run(*url, *kafka); err != nil {
		log.Fatal(err)
	}
}

func run(url, kafka string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	login, err := amqp.ParseURI(url) // both protocols have the same users
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(kafka),
		kgo.SASL(plain.Auth{User: login.Username, Pass: login.Password}.AsMechanism()),
		kgo.ConsumerGroup("error-count"),
		kgo.DisableAutoCommit(),
	)
	if err != nil {
		return err
	}
	defer client.Close()

	// The same as: usagi topic create logs --partitions 4 --max-age 7D
	week := map[string]*string{"retention.ms": new("604800000")}
	_, err = kadm.NewClient(client).CreateTopic(ctx, 4, -1, week, "logs")
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	if err := publish(url); err != nil {
		return err
	}
	client.AddConsumeTopics("logs")
	return count(ctx, client, len(lines))
}

// publish sends the lines to the topic's exchange. The routing key picks the partition, so the lines
// of one service keep their order.
func publish(url string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	confirms := make([]*amqp.DeferredConfirmation, len(lines))
	for i, line := range lines {
		confirms[i], err = ch.PublishWithDeferredConfirm("logs", line.service, false, false, amqp.Publishing{Body: []byte(line.text)})
		if err != nil {
			return err
		}
	}
	for i, confirm := range confirms { // waited for together, the lines can share one sync
		if !confirm.Wait() {
			return fmt.Errorf("the broker did not confirm %q", lines[i].text)
		}
	}
	return nil
}

// count reads so many lines, from where the group last stopped.
func count(ctx context.Context, client *kgo.Client, left int) error {
	total, failures := map[string]int{}, map[string]int{}
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			service := string(record.Key)
			total[service]++
			if strings.HasPrefix(string(record.Value), "ERROR") {
				failures[service]++
			}
			left--
		}
	}
	for _, service := range slices.Sorted(maps.Keys(total)) {
		fmt.Printf("%s: errors in %d of %d lines\n", service, failures[service], total[service])
	}
	return client.CommitUncommittedOffsets(ctx) // only now, so that a crash leaves no line uncounted
}
