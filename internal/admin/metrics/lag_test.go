package metrics

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func TestTheDefaultScrapeNamesTheQueuesThatAreFurthestBehind(t *testing.T) {
	f := start(t)
	f.declare("stream", amqp.Table{"x-queue-type": "stream"})
	f.declare("wait", amqp.Table{"x-message-ttl": 86_400_000, "x-dead-letter-exchange": ""})
	f.declare("tomorrow", nil)
	f.declare("z oldest", nil)
	for _, queue := range []string{"stream", "wait", "z oldest"} {
		f.publish(queue, nil)
	}
	f.publish("tomorrow", amqp.Table{"x-deliver-after": 86_400_000})
	clock.Jump(time.Hour)
	defer clock.Jump(-time.Hour)
	for i := range worstQueues + 5 {
		_, err := f.QueueDeclare(strconv.Itoa(i), false, false, false, false, nil)
		must(t, err)
		f.publish(strconv.Itoa(i), nil)
	}
	f.publish("99", nil)

	const age = "\nusagi_queue_oldest_message_age_seconds{"
	body := f.expect("/metrics", `usagi_queue_backlog_messages{queue="99",vhost="/"} 2`)
	old := regexp.MustCompile(regexp.QuoteMeta(age)+`queue="(.*)",vhost="/"} 3\d{3}\b`).FindAllStringSubmatch(body, -1)
	if len(old) != 1 || old[0][1] != "z oldest" {
		t.Errorf("these are an hour old: %q", old)
	}
	if got := strings.Count(body, age); got != worstQueues {
		t.Errorf("%d queues are named", got)
	}
	if got := strings.Count(f.expect("/metrics/per-object"), age); got != worstQueues+6 {
		t.Errorf("%d queues are named per object", got)
	}
}

func TestCapacityAndHeadTimestampAreOnlyPerObject(t *testing.T) {
	f := start(t)
	f.declare("q", nil)
	f.declare("served", nil)
	_, err := f.Consume("served", "", true, false, false, false, nil)
	must(t, err)
	confirm, err := f.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Timestamp: time.Unix(1234, 0)})
	must(t, err)
	confirm.Wait()
	f.expect("/metrics/detailed?family=queue_metrics", `rabbitmq_detailed_queue_head_message_timestamp{queue="q",vhost="/"} 1234`,
		`rabbitmq_detailed_queue_consumer_utilisation{queue="q",vhost="/"} 0`, `rabbitmq_detailed_queue_consumer_capacity{queue="served",vhost="/"} 1`)
	if body := f.expect("/metrics"); strings.Contains(body, "head_message") || strings.Contains(body, "utilisation") {
		t.Error("they are summed")
	}
}

func TestAStreamsLagIsThatOfItsSlowestConsumer(t *testing.T) {
	f := start(t)
	must(t, f.Qos(2, 0, false))
	for i, queue := range []string{"a", "b"} {
		f.declare(queue, amqp.Table{"x-queue-type": "stream"})
		for range 10 + i {
			f.publish(queue, nil)
		}
		for _, offset := range []any{"next", 1000} {
			_, err := f.Consume(queue, "", false, false, false, false, amqp.Table{"x-stream-offset": offset})
			must(t, err)
		}
		f.expect("/metrics", fmt.Sprintf(`usagi_stream_consumer_lag_messages{queue=%q,vhost="/"} 0`, queue))
		deliveries, err := f.Consume(queue, "", false, false, false, false, amqp.Table{"x-stream-offset": 3})
		must(t, err)
		<-deliveries
		<-deliveries
	}
	f.expect("/metrics", `usagi_stream_consumer_lag_messages{queue="a",vhost="/"} 5`, "rabbitmq_stream_consumer_max_offset_lag 6")
}

func TestAGroupsLagIncludesThePartitionsInWhichItHasNoOffset(t *testing.T) {
	f := start(t)
	owner, err := f.broker.Catalog().Connect(catalog.Owner, "/")
	must(t, err)
	must(t, owner.CreateTopic(catalog.TopicSpec{Name: "t", Partitions: 2}))
	topic := f.broker.Catalog().TopicsIn("/")[0]
	for _, n := range []int{0, 0, 0, 1} {
		f.publish(topic.Partitions[n].Name, nil)
	}
	for _, group := range []string{"g", "not UTF-8 \xff", broker.HiddenGroupPrefix + "copy"} {
		must(t, f.broker.CommitOffsets(t.Context(), "/", []shard.CommittedOffset{{Stream: topic.Partitions[0].ID, Group: group, Offset: 1}})[0])
	}
	body := f.expect("/metrics",
		`kafka_consumergroup_lag{consumergroup="g",partition="0",topic="t"} 2`, `kafka_consumergroup_current_offset{consumergroup="g",partition="0",topic="t"} 1`,
		`kafka_consumergroup_lag{consumergroup="g",partition="1",topic="t"} 1`, `kafka_consumergroup_current_offset{consumergroup="g",partition="1",topic="t"} -1`)
	if got := strings.Count(body, "\nkafka_consumergroup_lag{"); got != 4 {
		t.Errorf("there are %d series of lag", got)
	}
}
