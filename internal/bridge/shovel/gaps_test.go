package shovel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func (s *site) transact(end kgo.TransactionEndTry, records []*kgo.Record) {
	s.Helper()
	c := s.producer(kgo.TransactionalID("id"))
	defer c.Close()
	must(s.T, c.BeginTransaction())
	must(s.T, c.ProduceSync(s.Context(), records...).FirstErr())
	must(s.T, c.EndTransaction(s.Context(), end))
}

// numbersIn lists those of a topic's first so many records, by partition.
func (s *site) numbersIn(topic string, count int) string {
	numbers := map[int32][]string{}
	for partition, records := range s.records(topic, count) {
		for _, r := range records {
			numbers[partition] = append(numbers[partition], string(r.Headers[0].Value))
		}
	}
	return fmt.Sprint(numbers)
}

// withGaps has a topic "t" of two partitions, which begin and end with offsets that have no message.
func withGaps(t *testing.T) *site {
	s := start(t)
	s.do(createTopic("t", 2))
	s.transact(kgo.TryAbort, spread(100, 104, 2))
	s.transact(kgo.TryCommit, spread(0, 4, 2))
	s.transact(kgo.TryAbort, spread(104, 108, 2))
	s.transact(kgo.TryCommit, spread(4, 6, 2))
	s.transact(kgo.TryAbort, spread(108, 112, 2))
	return s
}

func (s *site) hasNoComplaint() {
	s.Helper()
	if strings.Contains(s.logged(), `level=WARN msg="shovel`) || strings.Contains(s.logged(), "a shovel's") {
		s.Error(s.logged())
	}
}

func TestGapsAreNeitherBacklogNorLoss(t *testing.T) {
	t.Parallel()
	here, there := withGaps(t), start(t)
	there.do(topicShovel(`"src-uri":%q`, here.uri()))
	here.do(shovel(`"src-queue":"t-1","dest-queue":"out",%s`, fromFirst))
	there.awaitTopic("t", 2, 6)
	here.awaitLength("out", 3)
	here.shows(`"offset":14,`)
	eventually(t, "the offsets after the gaps are stored", func() bool {
		s, _ := there.Broker().Catalog().Shovel("/", "s")
		return s.Partitions[0].Offset == 14 && s.Partitions[1].Offset == 14
	})
	here.transact(kgo.TryAbort, spread(112, 116, 2))
	for _, s := range []*site{here, there} {
		s.awaitBacklog(0)
		s.do(restart)
	}
	here.transact(kgo.TryCommit, spread(6, 8, 2))
	there.awaitTopic("t", 2, 8)
	here.awaitLength("out", 4)
	if got := there.numbersIn("t", 8); got != "map[0:[0 2 4 6] 1:[1 3 5 7]]" {
		t.Errorf("the copy has %s", got)
	}
	here.hasNoComplaint()
	there.hasNoComplaint()
}

func TestAShovelStopsAtTheEndThoughThatIsAGap(t *testing.T) {
	t.Parallel()
	s := withGaps(t)
	s.do(shovel(`"src-uri":%q,"src-queue":"t-0","dest-queue":"out","src-delete-after":"queue-length",%s`, s.uri(), fromFirst))
	s.awaitNoShovel()
	s.awaitLength("out", 3)

	s.do(topicShovel(`"dest-topic":"copy","dest-predeclared":true,"src-delete-after":"queue-length"`))
	s.shows("no topic 'copy'", `"remaining_unacked":22,`)
	s.produce(spread(6, 10, 2)) // after the end
	s.do(createTopic("copy", 2))
	s.awaitNoShovel()
	s.awaitTopic("copy", 2, 6)
}

func TestWhatIsNextIsFoundInAStreamThatEndsInAGap(t *testing.T) {
	t.Parallel()
	s := withGaps(t)
	s.do(shovel(`"src-uri":%q,"src-queue":"t-0","dest-queue":"out"`, s.uri()))
	s.shows(running, `"offset":14,`)
	s.produce(spread(6, 8, 2))
	s.awaitLength("out", 1)
}

func TestAShovelGoesOnWhenCompactionHasTakenItsLastMessage(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.do(`POST api/usagi/topics/%2F/t {"partitions":1,"configs":{"cleanup.policy":"compact","segment.ms":"1","max.compaction.lag.ms":"1"}}`)
	there.do(createTopic("t", 1))
	keyed := func(from, to int) []*kgo.Record {
		records := spread(from, to, 1)
		for i, r := range records {
			r.Key, r.Value = fmt.Append(nil, i%2), []byte("v")
		}
		return records
	}
	here.produce(keyed(0, 2))
	there.do(topicShovel(`"src-uri":%q`, here.uri()))
	there.awaitTopic("t", 1, 2)
	there.do(topicShovel(`"src-uri":%q,"reconnect-delay":0,"dest-topic":"missing","dest-predeclared":true`, here.uri()))
	there.shows(`"state":"terminated"`)
	here.produce(keyed(2, 10))
	eventually(t, "the topic is compacted", func() bool {
		streams, err := here.Broker().Survey(t.Context(), []*catalog.Queue{here.Broker().Catalog().Queue("/", "t-0")}, []shard.Cursor{{Start: shard.AtOffset}})
		return err == nil && streams[0].Next == 8
	})
	there.do(topicShovel(`"src-uri":%q`, here.uri()))
	there.awaitTopic("t", 1, 4)
	there.awaitBacklog(0)
	if got := there.numbersIn("t", 4); got != "map[0:[0 1 8 9]]" || strings.Contains(there.logged(), "removed before") {
		t.Errorf("the copy has %s, and the log %s", got, there.logged())
	}
}
