package console_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/config"
)

// commit sets a group's offsets in a topic's first partitions, as a Kafka client that stays connected.
func (s site) commit(group, topic string, offsets ...int64) {
	s.Helper()
	addr, _ := s.node.Addr(config.Kafka)
	client, err := kgo.NewClient(kgo.SeedBrokers(addr.String()), kgo.ClientID("reader"))
	must(s, err)
	s.Cleanup(client.Close)
	lookUp := kmsg.NewPtrMetadataRequest()
	lookUp.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	found, err := lookUp.RequestWith(s.Context(), client)
	must(s, err)
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = group, []kmsg.OffsetCommitRequestTopic{{Topic: topic, TopicID: found.Topics[0].TopicID}}
	for n, offset := range offsets {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: int32(n), Offset: offset})
	}
	response, err := request.RequestWith(s.Context(), client)
	must(s, err)
	if code := response.Topics[0].Partitions[0].ErrorCode; code != 0 {
		s.Fatalf("the commit got the error code %d", code)
	}
}

func TestATopicIsCreatedGrownAndDeleted(t *testing.T) {
	s := start(t)
	form := s.logIn("guest").get("topics").says("There are no topics yet").follow("Create a topic")
	form.submit("name", "orders", "partitions", "two").is(400).says("“Partitions” must be a whole number")
	for _, size := range []string{"lots", "0", "1,5GB"} {
		form.submit("name", "orders", "max_bytes", size).is(400).says("“" + size + "” is no size")
	}
	form.submit("name", "orders", "max_age", "a week").is(400).says("such as '7D'")
	form.submit("name", "a b").is(400).says("letters, digits")
	s.lacks("usagi/topics/%2F/orders")

	topic := form.submit("name", " orders ", "partitions", "2", "max_age", "7D", "max_bytes", "1 GiB").isAt("topic?name=orders&vhost=%2F")
	topic.says("Created the topic", "Partitions 2 Messages 0", `x-max-age "7D"`, "x-max-length-bytes 1073741824")
	form.submit("name", "orders").is(409).says("exists already")
	topic.follow("Grow").submit("partitions", "2").is(400).says("can only get more").submit("partitions", "3").says("now has 3 partitions", "orders-2")

	topic.follow("Publish").submit("key", "k").says("Published")
	s.commit("billing", "orders", 0)
	question := topic.follow("Delete").says("discards 1 message for good", "the exchange and 3 streams", "the offsets of 1 group")
	s.holds("usagi/topics/%2F/orders", `"messages":1`)
	question.submit().isAt("topics?vhost=%2F").says("Deleted the topic “orders”")
	s.lacks("queues/%2F/orders-0")
	topic.follow("Summary").is(404).says("The topic “orders” does not exist")
}

func TestAGroupsLagLeadsToWhatItHasYetToRead(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":12}`)
	s.publish("t-1", "first", "second", "third", "fourth", "fifth")
	s.commit("ahead", "t", 0, 5)
	s.commit(hostile, "t", 0, 3)
	v := s.logIn("guest")
	topic := v.get("topic?name=t").says("Partitions 12 Messages 5", "ahead 0 2 of 12 partitions", "t-1 0 5 5", "t-9", "1–10 of 12").omits("t-10")
	topic.follow("Next").says("t-10", "t-11").omits("t-9")
	topic.follow("Partition").follow("Partition").says("Size t-11 0 0 0 0 B t-10 0 0 0 0 B t-9")
	topic.follow("Lag").says("commit " + termsafe.Line(hostile) + " 2 2")
	topic.follow("5").says("first", "fifth")

	lagging := topic.follow(termsafe.Line(hostile)).says("Lag t-1 0 5 5", " 3 2 t-0 0 0 0 0 B 0 0 t-2 0 0 0 0 B – 0")
	if strings.Contains(lagging.html, "<img src=x") || termsafe.Text(lagging.html) != lagging.html {
		t.Error("a group's name does not stay text")
	}
	lagging.follow("2").says("fourth", "fifth").omits("third")
	lagging.follow("Without the group").omits("Group’s offset")
	v.get("topic?name=t&group=gone&part_sort=nothing&part_page=99").is(200).says("11–12 of 12")
}

func TestLagCountsThePartitionsWithNoOffset(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":3}`)
	s.publish("t-0", "a", "b")
	s.publish("t-1", "first", "second", "third")
	s.publish("t-2", "c")
	s.commit("billing", "t", 1)
	s.holds("usagi/topics/%2F/t", `"lag":5,"lag_without_offset":4`)
	s.logIn("guest").get("topic?name=t").says("billing 5 4 where it has no offset 1 of 3 partitions").
		follow("billing").says("Lag t-1 0 3 3", " – 3 t-0").follow("3").says("first", "third")
}

func TestATopicThatKafkaCannotSeeSaysSo(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/seen {"partitions":1}`, "PUT vhosts/other {}", `PUT users/ann {"password":"ann","tags":"management"}`,
		`PUT permissions/other/ann {"configure":".*","write":".*","read":".*"}`)
	s.logIn("ann").get("create-topic").says("see only the topics of another vhost").submit("name", "unseen").says("Created", "see only the topics of another vhost")
	v := s.logIn("guest")
	const hint = "Kafka's clients see only the topics of the vhost '/'"
	list := v.get("topics").says(hint, " seen / 1", "unseen AMQP only other")
	list.follow("unseen").says(hint)
	list.follow("seen").omits(hint)
}

func TestTheExchangeAndTheStreamsOfATopicLeadToIt(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":1}`, `PUT queues/%2F/log {"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	v := s.logIn("guest")
	const topic = "topic?name=t&vhost=%2F"
	v.get("queues").says("log stream", "t-0 partition").follow("t-0").omits("Unbind", "Delete").follow("Topic").isAt(topic)
	v.get("exchanges").follow("x-partitioned").isAt(topic)
	exchange := v.get(topic).follow("Exchange").omits("Unbind", "Add a binding")
	exchange.follow("Topic").isAt(topic)
	exchange.follow("Delete").says("its partitions stay as plain streams")
	v.get("explain?exchange=t&key=k").says("hashes to partition 0").follow("topic").isAt(topic)

	s.api(`PUT queues/%2F/t {"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	v.get("queue?name=t").says("Messages 0 Map Ready") // the topic of that name is not this stream

	v.get("topics").says("log plain stream 1")
	plain := v.get("queue?name=log").says("Delete").follow("Topic").omits("Grow")
	plain.follow("Publish").submit().says("Published")
	plain.follow("Delete").says("discards 1 message", "removes 1 stream").submit().says("Deleted")
}

func TestPartitionsCrowdNeitherTheMapNorTheOverview(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":12}`)
	s.publish("t-1", "kept", "kept")
	v := s.logIn("guest")
	v.get("map").says("12 partitions").omits("t-1")
	v.get("explain?exchange=t&key=k").says("11 more partitions", "stream · ")
	v.get("").says("There are only streams")
	s.api("PUT queues/%2F/jobs {}")
	v.get("").says("jobs").omits("t-1")
}

func TestAStreamShowsNoOffsetThatItHasYetToGive(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":1}`,
		`POST exchanges/%2F/t/publish {"routing_key":"later","properties":{"headers":{"x-deliver-after":3600000}},"payload_encoding":"string","payload":""}`)
	v := s.logIn("guest")
	v.get("messages?name=t-0&state=scheduled").says("Search later due in")
	v.get("messages?name=t-0&offset=7").says("no message from the offset 7 on")
}

func TestATopicsExchangeIsNotDeclaredAlone(t *testing.T) {
	s := start(t)
	v := s.logIn("guest")
	v.get("declare-exchange").says("fanout").omits("x-partitioned").follow("Create a topic").isAt("create-topic")
	v.get("declare-exchange?type=x-partitioned").isAt("create-topic")

	s.api(`PUT exchanges/%2F/bare {"type":"x-partitioned","durable":true}`)
	v.get("topic?name=bare").says("No stream is bound").follow("Grow").submit("partitions", "1").says("bare-0")
}

func TestTopicsFollowPermissions(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":1}`, "PUT vhosts/other {}", `POST usagi/topics/other/secret {"partitions":1}`)
	s.addUser("ann", "management", "^mine$")
	v := s.logIn("ann")
	v.get("topics").says("1–1 of 1").omits("secret")
	s.commit("billing", "t", 0)
	s.logIn("guest").get("topic?name=t").says("billing")
	v.get("topic?name=t").says("t-0", "only to a user with read permission").omits("billing")
	v.get("topic?vhost=other&name=secret").is(403)
	v.get("create-topic").submit("name", "theirs").is(403)
	v.get("grow-topic?name=t").submit("partitions", "2").is(403)
	v.get("delete-topic?name=t").submit().is(403)
	s.holds("usagi/topics/%2F/t", `"partitions":1`)
	v.get("create-topic").submit("name", "mine").says("Created")
}

func TestAKafkaConnectionHasNoChannels(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":1}`)
	s.commit("g", "t", 0)
	s.dial("/", "worker")
	v := s.logIn("guest")
	list := v.get("connections?filter=kafka").says("reader Kafka", "running –").omits("worker")
	list.follow("reader").says("Protocol Kafka").omits("Heartbeat", "no channel").follow("Close").says("discards no message").submit().says("Closed")
	v.get("connections").follow("worker").says("Channels 1", "Heartbeat")
}

func TestATopicIsConfigured(t *testing.T) {
	s := start(t)
	form := s.logIn("guest").get("create-topic")
	form.submit("name", "t", "configs", "segment.ms").is(400).says("has no value")
	topic := form.submit("name", "t", "max_age", "1h", "configs", " segment.ms = 5\r\n\r\nflush.ms=1").says(`retention.ms "3600000"`, `segment.ms "5"`)
	s.publish("t-0", "a", "b")
	form = topic.follow("Configure")
	form.submit().says("nothing would change")
	form.submit("configs", "compression.type=zip").is(400).says("one of producer")
	question := form.submit("configs", "segment.ms=5\ncleanup.policy=compact").says(`retention.ms: "3600000" → none`, "Compaction discards", "2 messages")
	s.holds("usagi/topics/%2F/t", `{"name":"cleanup.policy","value":"delete","source":"default"}`)
	question.submit().says("Configured the topic", `cleanup.policy "compact"`, `segment.ms "5"`).omits("flush.ms", "retention.ms")
}
