package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

func TestAnOldClientsMessagesAreLimitedByTheSizeInWhichTheyAreKept(t *testing.T) {
	for limit, maxMessageSize := range map[int]int{1 << 20: 1 << 20, kafkabatch.MaxSize: 2 * kafkabatch.MaxSize} {
		s := start(t)
		s.options.MaxMessageSize = maxMessageSize
		s.restart()
		s.topic("t", 1)
		old := s.client(kgo.MaxVersions(kversion.V0_10_2()), kgo.DisableIdempotentWrite(),
			kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.ProducerBatchMaxBytes(2*kafkabatch.MaxSize))
		must(t, old.ProduceSync(s.ctx, &kgo.Record{Topic: "t", Value: make([]byte, 1<<19)}).FirstErr())
		refuses(t, "a set that inflates", old.ProduceSync(s.ctx, &kgo.Record{Topic: "t", Value: make([]byte, limit)}).FirstErr(), kerr.MessageTooLarge)
	}
}

func TestASegmentOfNoBytesIsAnInvalidConfig(t *testing.T) {
	s := start(t)
	_, err := s.admin().CreateTopic(s.ctx, 1, 1, map[string]*string{"segment.bytes": new("0")}, "t")
	refuses(t, "creating", err, kerr.InvalidConfig)
}

func TestANameThatNoResponseCanRepeatEndsOnlyItsConnection(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	for _, r := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new(overlong)}}},
		&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{overlong}},
		produceRequest(overlong, 0, batchOf(nil, "a")),
		fetchRequest(overlong, 0),
	} {
		l := s.dial()
		l.send(r)
		l.isHungUp()
	}
	s.dial().produce("t", batchOf(nil, "a"), 0, nil)
}
