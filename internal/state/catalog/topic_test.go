package catalog

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

func (n *node) hasTopic(name, streams string) {
	n.t.Helper()
	if t, _ := n.Topic("/", name); namesOf(t.Partitions) != streams {
		n.t.Fatalf("topic %s has %q, want %q", name, namesOf(t.Partitions), streams)
	}
}

func TestATopicIsWholeThroughARestartAndAnExport(t *testing.T) {
	n := newNode(t)
	n.ok(n.client.CreateTopic(TopicSpec{Name: "t", Partitions: 2, Arguments: table("x-max-age", "1h")}))
	before, _ := n.Topic("/", "t")
	n.ok(n.client.GrowTopic(TopicSpec{Name: "t", Partitions: 12}))
	imported := newNode(t)
	imported.ok(imported.Define(n.Export()))
	for _, n := range []*node{n, n.restart(), imported} {
		topic, _ := n.Topic("/", "t")
		if len(topic.Partitions) != 12 || topic.Partitions[10].Name != "t-10" || topic.Partitions[11].Settings().Stream.MaxAge != 3_600_000 {
			t.Fatalf("the topic has %s", namesOf(topic.Partitions))
		}
		if _, partition, found := n.TopicOf("/", topic.Partitions[10].ID); !found || partition != 10 || len(n.TopicsIn("/")) != 1 {
			t.Errorf("t-10 is partition %d, among %v", partition, n.TopicsIn("/"))
		}
	}
	if len(before.Partitions) != 2 {
		t.Error("a Topic changed under its holder")
	}
}

func TestAPartitionGoesOnlyWithItsTopicOrItsExchange(t *testing.T) {
	n := newNode(t)
	n.ok(n.client.CreateTopic(TopicSpec{Name: "t", Partitions: 2}))
	const whole = "queue 't-1' in vhost '/' is partition 1 of topic 't', and goes only with the whole topic"
	n.refused(n.client.DeleteQueue("t-1", always), refusal.Precondition, whole)
	n.refused(n.client.Unbind(Binding{Source: "t", Destination: "t-1", Key: "1"}), refusal.Precondition, whole)
	n.refused(n.client.Bind(Binding{Source: "t", Destination: "t-1", Key: "2"}), refusal.Precondition, "partition 2 of topic 't' can only be a stream called 't-2'")
	n.hasTopic("t-1", "")

	n.ok(n.client.DeleteExchange("t", false))
	n.hasTopic("t-1", "t-1")
	if err := n.client.CreateTopic(TopicSpec{Name: "t", Partitions: 3}); !errors.Is(err, ErrTopicName) || n.hasExchange("t") {
		t.Errorf("a topic whose streams' names are taken gives %v", err)
	}
	if err := n.client.GrowTopic(TopicSpec{Name: "t-1", Partitions: 2}); !errors.Is(err, ErrPartitions) {
		t.Errorf("growing a plain stream gives %v", err)
	}
	n.ok(n.client.DeleteTopic("t-1"))
	n.hasTopic("t-1", "")
}

func TestAStreamIsAdoptedOnlyByOneWhoMayReadIt(t *testing.T) {
	n := newNode(t)
	n.declare(QueueSpec{Name: "pay-0", Durable: true, Arguments: table("x-queue-type", "stream")})
	n.ok(n.PutUser("eve", "secret", nil))
	n.ok(n.SetPermissions("eve", "/", Permissions{Configure: "^pay$", Write: ".*", Read: "^pay$"}))
	eve, err := n.Connect(InternalUser("eve"), "/")
	n.ok(errors.Join(err, eve.DeclareExchange(ExchangeSpec{Name: "pay", Type: routing.Partitioned, Durable: true})))
	adoption := Binding{Source: "pay", Destination: "pay-0", Key: "0"}
	if err := eve.Bind(adoption); !refusal.Is(err, refusal.Denied) {
		t.Errorf("binding gives %v", err)
	}
	n.ok(n.client.Bind(adoption))
	n.hasTopic("pay", "pay-0")
}

func TestABindingIsAdmittedAgainIfItsSourceIsReplacedWhileItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.declare(QueueSpec{Name: "pay-0", Durable: true, Arguments: table("x-queue-type", "stream")})
		n.exchange("pay", "direct")
		n.ok(n.PutUser("eve", "secret", nil))
		n.ok(n.SetPermissions("eve", "/", Permissions{Write: ".*", Read: ".*"}))
		eve, err := n.Connect(InternalUser("eve"), "/")
		n.ok(err)
		outcome := make(chan error)
		n.ok(n.exclusively(func() error {
			go func() { outcome <- eve.Bind(Binding{Source: "pay", Destination: "pay-0", Key: "0"}) }()
			synctest.Wait()
			replacement := new(plan)
			replacement.deleteExchange(eve.vhost.exchanges["pay"])
			replacement.addExchange("/", ExchangeSpec{Name: "pay", Type: routing.Partitioned, Durable: true})
			return n.commit(replacement)
		}))
		n.refused(<-outcome, refusal.Denied, "configure access to queue 'pay-0' IV refused for user 'eve'")
		n.hasTopic("pay", "")
	})
}

func TestATopicThatIsPutTogetherByHandDoesNotChangeUnderItsHolder(t *testing.T) {
	n := newNode(t)
	n.exchange("t", routing.Partitioned)
	var held []Topic
	for _, key := range []string{"2", "0", "1"} {
		n.declare(QueueSpec{Name: "t-" + key, Durable: true, Arguments: table("x-queue-type", "stream")})
		n.ok(n.client.Bind(Binding{Source: "t", Destination: "t-" + key, Key: key}))
		topic, _ := n.Topic("/", "t")
		held = append(held, topic)
	}
	n.hasTopic("t", "t-0 t-1 t-2")
	if held[0].Partitions[0] != nil || held[1].Partitions[1] != nil {
		t.Errorf("its holders have %v", held)
	}
}
