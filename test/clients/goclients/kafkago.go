package main

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// kafkaGoClient has no transactions, since kafka-go's Writer has none.
type kafkaGoClient struct {
	address string
	sasl    sasl.Mechanism
}

func kafkaGoCommands(address string, l login) commands {
	c := kafkaGoClient{address: address}
	if l.mechanism != "" {
		c.sasl = must(scram.Mechanism(map[string]scram.Algorithm{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}[l.mechanism], l.user, l.password))
	}
	return commands{"produce": c.produce, "read": c.read, "relay": c.relay}
}

// writer has batches of one, or else each write would linger for a second.
func (c kafkaGoClient) writer(topic string) *kafka.Writer {
	return &kafka.Writer{Addr: kafka.TCP(c.address), Topic: topic, AllowAutoTopicCreation: true, BatchSize: 1, Transport: &kafka.Transport{SASL: c.sasl}}
}

func (c kafkaGoClient) consume(topic, group string, handle func(*kafka.Reader, kafka.Message)) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{c.address}, Topic: topic, GroupID: group, Dialer: &kafka.Dialer{SASLMechanism: c.sasl},
		MaxWait: 500 * time.Millisecond, // Close waits for a fetch to end
	})
	for last := false; !last; {
		record := must(reader.FetchMessage(context.Background()))
		handle(reader, record)
		last = string(record.Value) == end
	}
	check(reader.Close())
}

func (c kafkaGoClient) produce(arguments []string) {
	w := c.writer(arguments[0])
	for _, value := range arguments[1:] {
		check(w.WriteMessages(context.Background(), kafka.Message{Value: []byte(value)}))
	}
	check(w.Close())
}

func (c kafkaGoClient) read(arguments []string) {
	c.consume(arguments[0], arguments[1], func(_ *kafka.Reader, record kafka.Message) { fmt.Printf("%d %s\n", record.Offset, record.Value) })
}

func (c kafkaGoClient) relay(arguments []string) {
	source, group, w := arguments[0], arguments[1], c.writer(arguments[2])
	c.consume(source, group, func(reader *kafka.Reader, record kafka.Message) {
		check(w.WriteMessages(context.Background(), kafka.Message{Value: processed(record.Value)}))
		check(reader.CommitMessages(context.Background(), record))
	})
	check(w.Close())
}
