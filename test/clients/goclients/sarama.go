package main

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

type saramaClient struct {
	brokers []string
	login
}

func saramaCommands(address string, l login) commands {
	c := saramaClient{[]string{address}, l}
	return commands{"produce": c.produce, "read": c.read, "relay": c.relay, "transact": c.transact, "fence": c.fence}
}

func (c saramaClient) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial, config.Consumer.IsolationLevel = sarama.OffsetOldest, sarama.ReadCommitted
	if sasl := &config.Net.SASL; c.mechanism != "" {
		sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLMechanism(c.mechanism), c.user, c.password
		digest := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}[c.mechanism]
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{digest: digest} }
	}
	return config
}

// A scramClient is what sarama leaves to the application.
type scramClient struct {
	*scram.ClientConversation
	digest scram.HashGeneratorFcn
}

func (s *scramClient) Begin(user, password, actAs string) error {
	s.ClientConversation = must(s.digest.NewClient(user, password, actAs)).NewConversation()
	return nil
}

func (c saramaClient) producer(transactionalID string) sarama.SyncProducer {
	config := c.config()
	if transactionalID != "" { // sarama insists on the other three
		config.Producer.Transaction.ID = transactionalID
		config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	}
	return must(sarama.NewSyncProducer(c.brokers, config))
}

func send(p sarama.SyncProducer, topic string, value []byte) {
	_, _, err := p.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value)})
	check(err)
}

// A member passes each record to handle, and stops after the last.
type member struct {
	handle func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)
	stop   context.CancelFunc
}

func (member) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		m.handle(session, record)
		if string(record.Value) == end {
			m.stop()
			break
		}
	}
	return nil
}

func (c saramaClient) consume(topic, group string, handle func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)) {
	consumer := must(sarama.NewConsumerGroup(c.brokers, group, c.config()))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	for ctx.Err() == nil {
		check(consumer.Consume(ctx, []string{topic}, member{handle, stop}))
	}
	check(consumer.Close())
}

func (c saramaClient) produce(arguments []string) {
	p := c.producer("")
	for _, value := range arguments[1:] {
		send(p, arguments[0], []byte(value))
	}
	check(p.Close())
}

func (c saramaClient) read(arguments []string) {
	c.consume(arguments[0], arguments[1], func(_ sarama.ConsumerGroupSession, record *sarama.ConsumerMessage) {
		fmt.Printf("%d %s\n", record.Offset, record.Value)
	})
}

func (c saramaClient) relay(arguments []string) {
	source, group, target, p := arguments[0], arguments[1], arguments[2], c.producer("")
	c.consume(source, group, func(session sarama.ConsumerGroupSession, record *sarama.ConsumerMessage) {
		send(p, target, processed(record.Value))
		session.MarkMessage(record, "")
	})
	check(p.Close())
}

func (c saramaClient) transact(arguments []string) {
	source, group, target := arguments[0], arguments[1], arguments[2]
	p := c.producer(group)
	c.consume(source, group, func(_ sarama.ConsumerGroupSession, record *sarama.ConsumerMessage) {
		check(p.BeginTxn())
		send(p, target, processed(record.Value))
		check(p.AddMessageToTxn(record, group, nil))
		if value := string(record.Value); value == end || value == rejected {
			check(p.AbortTxn())
		} else {
			check(p.CommitTxn())
		}
	})
	check(p.Close())
}

func (c saramaClient) fence(arguments []string) {
	topic := arguments[0]
	zombie := c.producer(topic)
	check(zombie.BeginTxn())
	send(zombie, topic, []byte("zombie"))
	successor := c.producer(topic)
	fmt.Println(zombie.CommitTxn())
	check(successor.BeginTxn())
	send(successor, topic, []byte(end))
	check(successor.CommitTxn())
}
