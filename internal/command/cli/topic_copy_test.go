package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestATopicComesFromKafkaAndIsCopiedOnFromTheShell(t *testing.T) {
	startLocalNode(t)
	fake, err := kfake.NewCluster(kfake.SeedTopics(2, "orders"))
	check(t, err)
	defer fake.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...), kgo.DefaultProduceTopic("orders"))
	check(t, err)
	defer producer.Close()
	check(t, producer.ProduceSync(t.Context(), kgo.StringRecord("a"), kgo.StringRecord("b"), kgo.StringRecord("c")).FirstErr())

	fails(t, "--from-kafka is for Kafka and --batch for RabbitMQ", "migrate", "--from-kafka", fake.ListenAddrs()[0], "--batch", "5")
	fails(t, "must be HOST:PORT", "migrate", "--from-kafka", "kafka://ann:secret@"+fake.ListenAddrs()[0])
	t.Setenv("USAGI_FROM_KAFKA", strings.Join(fake.ListenAddrs(), ", "))
	fails(t, `no vhost "typo"`, "migrate", "-p", "typo")
	shows(t, succeed(t, "", "migrate", "--dry-run"), "to be created", "Would copy 3 offsets of 1 topic to the vhost /", "This node has no Kafka listener")
	fails(t, "no topic 'orders'", "topic", "copy", "orders", "--as", "backup")
	shows(t, succeed(t, "", "migrate", "--json"), `{"name":"orders","partitions":2,"created":true,"copied":3,"left":0,"positions":0}`)

	fails(t, "name a partition: one of orders-0 to orders-1", "peek", "orders")
	fails(t, "name a partition: one of orders-0 to orders-1", "consume", "orders")
	fails(t, "is the source itself", "topic", "copy", "orders")
	shows(t, succeed(t, "", "topic", "copy", "orders", "--as", "backup"), "Started the shovel backup.")
	fails(t, `there is a shovel "backup" already`, "topic", "copy", "orders", "--as", "backup")
	shows(t, succeed(t, "", "ctl", "shovel_status"), "\torders\tbackup\n")
	for deadline := time.Now().Add(20 * time.Second); !strings.Contains(succeed(t, "", "topic", "list", "--json"), `"backup","plain_stream":false,"partitions":2,"messages":3`); {
		if time.Now().After(deadline) {
			t.Fatal("the topic is not copied")
		}
		time.Sleep(10 * time.Millisecond)
	}
}
