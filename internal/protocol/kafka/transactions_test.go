package kafka

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A rawProducer makes each request of a transaction by itself, for partition 0 of the topic "t" and the group "g".
type rawProducer struct {
	rawClient
	name     string
	id       int64
	epoch    int16
	sequence int32
}

func (s *testNode) rawProducer(name string, timeout time.Duration) *rawProducer {
	s.Helper()
	p := &rawProducer{rawClient: s.dial(), name: name, id: -1, epoch: -1}
	must(s, p.init(timeout))
	return p
}

func (p *rawProducer) init(timeout time.Duration) error {
	reply := p.call(&kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &p.name, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: p.id, ProducerEpoch: p.epoch,
	}).(*kmsg.InitProducerIDResponse)
	if reply.ErrorCode == 0 {
		p.id, p.epoch, p.sequence = reply.ProducerID, reply.ProducerEpoch, 0
	}
	return kerr.ErrorForCode(reply.ErrorCode)
}

func (p *rawProducer) add(partitions ...int32) error {
	return kerr.ErrorForCode(p.call(&kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: partitions}},
	}).(*kmsg.AddPartitionsToTxnResponse).Topics[0].Partitions[0].ErrorCode)
}

func (p *rawProducer) write(values ...string) error {
	_, err := outcomeOf(p.call(produceRequest("t", 0, batchOf(func(b *kmsg.RecordBatch) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1<<4, p.id, p.epoch, p.sequence
	}, values...))))
	if err == nil {
		p.sequence += int32(len(values))
	}
	return err
}

func (p *rawProducer) begin(values ...string) {
	p.Helper()
	must(p, errors.Join(p.add(0), p.write(values...)))
}

func (p *rawProducer) commitOffset(offset int64, member string, generation int32) error {
	return kerr.ErrorForCode(p.call(&kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: p.name, Group: "g", ProducerID: p.id, ProducerEpoch: p.epoch, MemberID: member, Generation: generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
}

func (p *rawProducer) end(commit bool) error {
	return kerr.ErrorForCode(p.call(&kmsg.EndTxnRequest{
		Version: 3, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	}).(*kmsg.EndTxnResponse).ErrorCode)
}

func committedFrom(offset int64) *kmsg.FetchRequest {
	r := fetchRequest("t", offset)
	r.IsolationLevel = 1
	return r
}

func TestReadersGetOnlyWhatIsCommitted(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l, slow, fast := s.dial(), s.rawProducer("slow", time.Minute), s.rawProducer("fast", time.Minute)
	live, err := s.channel().Consume("t-0", "", false, false, false, false, nil)
	must(t, err)
	l.produce("t", batchOf(nil, "plain"), 0, nil)
	slow.begin("s1", "s2")
	fast.begin("f1")
	must(t, fast.end(true))
	l.fetch(committedFrom(0), "0:plain")
	l.fetch(fetchRequest("t", 0), "0:plain 1:s1 2:s2 3:f1")
	if p := l.call(committedFrom(0)).(*kmsg.FetchResponse).Topics[0].Partitions[0]; p.LastStableOffset != 1 || p.HighWatermark != 5 {
		t.Errorf("the stable offset is %d, and the end %d", p.LastStableOffset, p.HighWatermark)
	}
	must(t, slow.end(false))
	slow.begin("s3")
	must(t, slow.end(true))
	fast.begin("f2")
	must(t, fast.end(false))
	for _, want := range []string{"plain", "f1", "s3"} {
		if d := <-live; string(d.Body) != want {
			t.Errorf("an AMQP consumer gets %q for %q", d.Body, want)
		}
	}
	for range 2 {
		s.dial().fetch(committedFrom(0), "0:plain 3:f1 6:s3")
		s.dial().fetch(committedFrom(2), "3:f1 6:s3")
		if last := s.pushed("t-0", "last", 1)[0]; string(last.Body) != "s3" {
			t.Errorf("the last message is %q", last.Body)
		}
		s.restart()
	}
}

func TestAProducerIsFencedByItsSuccessor(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	zombie := s.rawProducer("id", time.Minute)
	refuses(t, "a write outside the transaction", zombie.write("early"), kerr.InvalidTxnState)
	refuses(t, "a commit of nothing", zombie.end(true), kerr.InvalidTxnState)
	refuses(t, "a partition beside a missing one", zombie.add(0, 7), kerr.OperationNotAttempted)
	zombie.begin("lost")
	successor := s.rawProducer("id", time.Minute)
	refuses(t, "its write", zombie.write("late"), kerr.InvalidProducerEpoch)
	refuses(t, "its commit", zombie.end(true), kerr.ProducerFenced)
	refuses(t, "its next transaction", zombie.add(0), kerr.ProducerFenced)
	refuses(t, "its offsets", zombie.commitOffset(1, "", -1), kerr.InvalidProducerEpoch)
	refuses(t, "its new start", zombie.init(time.Minute), kerr.ProducerFenced)
	successor.begin("kept")
	must(t, errors.Join(successor.end(true), successor.end(true)))
	refuses(t, "an abort after the commit", successor.end(false), kerr.InvalidTxnState)
	refuses(t, "a write after the commit", successor.write("late"), kerr.InvalidTxnState)
	successor.fetch(committedFrom(0), "2:kept")

	retry := *successor
	must(t, errors.Join(successor.init(time.Minute), retry.init(time.Minute)))
	if retry.epoch != successor.epoch || successor.epoch != 2 {
		t.Errorf("a new epoch is %d, and %d when asked for again", successor.epoch, retry.epoch)
	}
	refuses(t, "a long timeout", successor.init(time.Hour), kerr.InvalidTransactionTimeout)
	successor.name = strings.Repeat("n", 513)
	refuses(t, "a long id", successor.init(time.Minute), kerr.InvalidRequest)
	refuses(t, "an unknown id", successor.end(true), kerr.InvalidProducerIDMapping)
}

func TestATransactionTimesOutAlsoAfterARestart(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	p := s.rawProducer("id", 2*time.Second)
	p.begin("abandoned")
	p.produce("t", batchOf(nil, "behind"), 1, nil)
	s.restart()
	if got := valuesOf(s.poll(s.client(kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), 1)); got != "1:behind" {
		t.Errorf("a reader gets %q", got)
	}
	p.rawClient = s.dial()
	refuses(t, "its commit", p.end(true), kerr.ProducerFenced)
	must(t, p.init(time.Minute)) // nobody has taken its place
	p.begin("again")
	must(t, p.end(true))
	p.fetch(committedFrom(0), "1:behind 3:again")
}

func TestOffsetsCountWhenTheirTransactionCommits(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	p := s.rawProducer("id", time.Minute)
	wantOffset := func(stable bool, offset int64, refused error) {
		t.Helper()
		got := p.call(&kmsg.OffsetFetchRequest{
			Version: 7, Group: "g", RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
		}).(*kmsg.OffsetFetchResponse).Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(got.ErrorCode); got.Offset != offset || !errors.Is(err, refused) {
			t.Errorf("the offset is %d, with %v", got.Offset, err)
		}
	}
	refuses(t, "offsets before a transaction", p.commitOffset(5, "", -1), kerr.InvalidTxnState)
	must(t, errors.Join(p.add(0), p.commitOffset(5, "", -1)))
	refuses(t, "a stranger's offsets", p.commitOffset(6, "stranger", 3), kerr.UnknownMemberID)
	s.restart()
	p.rawClient = s.dial()
	wantOffset(false, -1, nil)
	wantOffset(true, -1, kerr.UnstableOffsetCommit)
	must(t, p.end(true))
	wantOffset(true, 5, nil)
	must(t, errors.Join(p.add(0), p.commitOffset(9, "", -1), p.end(false)))
	wantOffset(true, 5, nil)
	p.produce("t", batchOf(nil, "first"), 0, nil) // a transaction without records leaves no marker
}

func TestOperatorsSeeWhatIsOpen(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	s.addUser("outsider", catalog.Permissions{Configure: "^own", Write: "^own", Read: "^own"})
	s.rawProducer("idle", time.Minute)
	p := s.rawProducer("busy", time.Minute)
	p.produce("t", batchOf(nil, "plain"), 0, nil)
	p.begin("a", "b")
	listed, err := s.admin().ListTransactions(s.ctx, nil, []string{"Ongoing"})
	must(t, err)
	described, err := s.admin().DescribeTransactions(s.ctx, "busy", "none")
	must(t, err)
	producers, err := s.admin().DescribeProducers(s.ctx, kadm.TopicsSet{"t": {0: {}}})
	must(t, err)
	busy, producer := described["busy"], producers["t"].Partitions[0].ActiveProducers[p.id]
	if len(listed) != 1 || listed["busy"].ProducerID != p.id || busy.State != "Ongoing" || !busy.Topics.Lookup("t", 0) ||
		producer.CurrentTxnStartOffset != 1 || producer.LastSequence != 1 {
		t.Errorf("the list is %+v, the transaction %+v, and its producer %+v", listed, busy, producer)
	}
	refuses(t, "an unknown id", described["none"].Err, kerr.TransactionalIDNotFound)

	login := kgo.SASL(plain.Auth{User: "outsider", Pass: "outsider"}.AsMechanism())
	_, _, err = s.client(login, kgo.TransactionalID("busy")).ProducerID(s.ctx)
	refuses(t, "another user's id", err, kerr.TransactionalIDAuthorizationFailed)
	if listed, _ := s.admin(login).ListTransactions(s.ctx, []int64{p.id}, nil); len(listed) > 0 {
		t.Errorf("another user sees %+v", listed)
	}
	must(t, p.end(true))
}

func TestManyAbortedTransactionsAreRemoved(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	p := s.rawProducer("id", time.Minute)
	var want []string
	for i := range 300 {
		p.begin(strconv.Itoa(i))
		must(t, p.end(i%100 == 7))
		if i%100 == 7 {
			want = append(want, fmt.Sprintf("%d:%d", 2*i, i))
		}
	}
	all := fetchRequest("t", 0)
	s.await("the aborted records are gone", func() bool { return strings.HasPrefix(fetched(all, p.call(all)), want[0]+" "+want[1]) })
	p.fetch(committedFrom(0), strings.Join(want, " "))
}

func TestDeleteRecordsCutsAtAnyOffset(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	cut := func(offset, want int64, refused error) {
		t.Helper()
		got, err := s.admin().DeleteRecords(s.ctx, kadm.Offsets{"t": {0: {Topic: "t", At: offset}}})
		if p := got["t"][0]; p.LowWatermark != want || !errors.Is(errors.Join(p.Err, err), refused) {
			t.Errorf("deleting before %d gives %+v and %v", offset, p, err)
		}
	}
	s.dial().produce("t", batchOf(nil, "a", "b", "c"), 0, nil)
	p := s.rawProducer("id", time.Minute)
	p.begin("x", "y")
	cut(2, 2, nil)
	cut(1, 2, nil)
	cut(6, -1, kerr.OffsetOutOfRange)
	s.restart()
	p.rawClient = s.dial()
	p.fetch(fetchRequest("t", 1), "OFFSET_OUT_OF_RANGE")
	p.fetch(committedFrom(2), "2:c")
	if first := s.pushed("t-0", "first", 1)[0]; string(first.Body) != "c" {
		t.Errorf("the first message is %q", first.Body)
	}

	cut(4, 4, nil) // into the batch of a transaction that is then aborted
	live, err := s.channel().Consume("t-0", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(t, err)
	must(t, p.end(false))
	p.produce("t", batchOf(nil, "d"), 6, nil)
	p.fetch(committedFrom(4), "6:d")
	if d := <-live; string(d.Body) != "d" {
		t.Errorf("an AMQP consumer gets %q", d.Body)
	}
	cut(-1, 7, nil)
	p.produce("t", batchOf(nil, "e"), 7, nil)
}

func TestAMarkerHasNoTimestampToFind(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	p := s.rawProducer("id", time.Minute)
	p.begin("a", "b")
	must(t, p.end(true))
	found, err := s.admin().ListMaxTimestampOffsets(s.ctx, "t")
	if got := found["t"][0]; err != nil || got.Offset != 1 || got.Timestamp != 1010 {
		t.Errorf("the latest record is %+v, %v", got, err)
	}
}

func TestAFetchPassesOverALongAbortInSteps(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	p := s.rawProducer("id", time.Minute)
	must(t, p.add(0))
	for range maxSkipped + 10 {
		must(t, p.write("aborted"))
	}
	must(t, p.end(false))
	p.produce("t", batchOf(nil, "next"), maxSkipped+11, nil)
	p.fetch(committedFrom(0), "")
	if got := s.poll(s.client(kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted())), 1); string(got[0].Value) != "next" {
		t.Errorf("a consumer gets %s", valuesOf(got))
	}
}
