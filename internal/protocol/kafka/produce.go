package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The first versions of a produce request that have record batches, zstd, and topics named by id.
const (
	produceBatches = 3
	produceZstd    = 7
	produceByID    = 13
)

// pendingProduce is a request whose response waits for the disk.
type pendingProduce struct {
	correlation int32
	reply       *kmsg.ProduceResponse
	seq         broker.PublishSeq
	outcomes    []shard.Appended // for each partition of the reply, in order
	records     int
	silent      bool // the producer wants no response
}

// produce treats acks=1 like acks=all: the response always follows the sync.
func (c *connection) produce(correlation int32, r *kmsg.ProduceRequest) error {
	p := pendingProduce{correlation: correlation, reply: r.ResponseKind().(*kmsg.ProduceResponse), silent: r.Acks == 0}
	var partitions, weight int
	for _, t := range r.Topics {
		partitions += len(t.Partitions)
		for _, partition := range t.Partitions {
			weight += len(partition.Records)
		}
	}
	p.outcomes = make([]shard.Appended, 0, partitions) // the shards keep pointers into it, so it must never grow
	admitted, refused := c.admit(r, weight)
	if refused == nil {
		defer admitted.Close()
	}
	var retryExpected bool
	for _, wanted := range r.Topics {
		t, reply := c.find(c.client.WriteTopic, wanted.Topic, wanted.TopicID), add(&p.reply.Topics)
		reply.Topic, reply.TopicID = wanted.Topic, wanted.TopicID
		if refused != nil {
			t.err = refused
		}
		for _, partition := range wanted.Partitions {
			produced := add(&reply.Partitions)
			produced.Partition = partition.Partition
			p.outcomes = append(p.outcomes, shard.Appended{})
			outcome := &p.outcomes[len(p.outcomes)-1]
			if count, err := c.appendPartition(admitted, t, partition, r.Version, outcome, &produced.LogAppendTime); errors.Is(err, errOvertaking) {
				return err
			} else if err != nil {
				outcome.Err, retryExpected = err, retryExpected || willBeRetried(err)
			} else {
				p.records += count
			}
		}
	}
	if retryExpected {
		c.retryExpected.Store(true)
	}
	if refused == nil {
		p.seq = admitted.Submit()
	}
	c.count(counters.Publish, p.records)
	c.responding.Add(1)
	c.pending <- p
	return nil
}

// A partition takes any sequence from a producer that it does not know, since it may have forgotten it.
// So a batch could overtake a first one that was refused, which the producer would then take for stored.
// Hanging up has it send again all that has had no response, in order.
var errOvertaking = errors.New("an idempotent producer has had a batch refused, and must connect again so that its batches keep their order")

func willBeRetried(err error) bool { return kerr.IsRetriable(kerr.ErrorForCode(codeOf(err))) }

// checkOrder refuses a batch that could overtake its producer's first.
func (c *connection) checkOrder(s *shard.Shard, stream uint64, records kafkabatch.Batch) error {
	id, _, sequence := records.Producer()
	follows := id >= 0 && sequence > 0
	if c.broker.Cluster() != nil {
		// Here the first may be refused while it is under way, as the leader changes or the partition moves.
		known, err := s.KnowsProducer(stream, id)
		if err == nil && follows && !known {
			c.responding.Wait()
			known, err = s.KnowsProducer(stream, id)
		}
		if err != nil || known {
			return err
		}
	}
	if follows && c.retryExpected.Load() {
		return errOvertaking
	}
	return nil
}

// appendPartition adds a partition's records to their request, and returns how many they are. It sets appendTime if it gives them one.
func (c *connection) appendPartition(
	to session.Records, t topic, given kmsg.ProduceRequestTopicPartition, version int16, outcome *shard.Appended, appendTime *int64,
) (int, error) {
	q, s, err := c.ledPartition(t, given.Partition)
	if err != nil {
		return 0, err
	}
	records, err := kafkabatch.Check(given.Records, version < produceBatches)
	if err != nil {
		return 0, err
	}
	if records.Zstd() && version < produceZstd {
		return 0, refuse(kerr.UnsupportedCompressionType, "zstd needs version %d of the request", produceZstd)
	}
	if rules := q.Rules(); rules != nil {
		now := clock.Now()
		records, err = rules.Conform(records, now)
		if err != nil {
			return 0, err
		}
		if rules.AppendTime {
			*appendTime = now
		}
	}
	if err := c.checkOrder(s, q.ID, records); err != nil {
		return 0, err
	}
	if err := to.Append(t.Topic, q, records, outcome); err != nil {
		return 0, refuse(kerr.MessageTooLarge, "%v", err)
	}
	return records.Count(), nil
}

// admit holds a request back while the node is short of memory or disk, for as long as its timeout.
func (c *connection) admit(r *kmsg.ProduceRequest, weight int) (session.Records, error) {
	if r.Acks < -1 || r.Acks > 1 {
		return session.Records{}, refuse(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1")
	}
	deadline := time.Now().Add(time.Duration(r.TimeoutMillis) * time.Millisecond)
	return c.publisher.AdmitRecords(weight, func(o *broker.Obstacle) error {
		ctx, cancel := context.WithDeadline(c.hungUp, deadline)
		defer cancel()
		if r.Acks == 0 {
			ctx = c.ctx // it cannot be told, so it is made to wait
		}
		c.blocked.Store(true)
		defer c.blocked.Store(false)
		return session.AwaitUntil(ctx, c.broker, o)
	}, c.ctx.Done())
}

func (c *connection) respondToProduces() {
	for p := range c.pending {
		if err := c.respondToProduce(&p); err != nil {
			c.cancel(err)
		}
		c.responding.Done()
	}
}

func (c *connection) respondToProduce(p *pendingProduce) error {
	for c.client.Committed() < p.seq {
		select {
		case <-c.committed:
		case <-c.broker.Stopped():
			return errShutdown
		case <-c.abandoned:
			return errShutdown
		}
	}
	var failure error
	outcomes := p.outcomes
	for _, t := range p.reply.Topics {
		for i := range t.Partitions {
			reply, outcome := &t.Partitions[i], outcomes[0]
			outcomes = outcomes[1:]
			if outcome.Err == nil {
				reply.BaseOffset, reply.LogStartOffset = int64(outcome.Offset), int64(outcome.First)
				continue
			}
			reply.BaseOffset, reply.LogAppendTime, failure = -1, -1, outcome.Err
			reply.ErrorCode, reply.ErrorMessage = codeAndText(failure)
			if errors.Is(failure, shard.ErrElsewhere) {
				c.retryExpected.Store(true)
			}
		}
	}
	switch {
	case !p.silent:
		return c.send(p.correlation, p.reply)
	case failure != nil: // as in Kafka, hanging up is the only way to tell it
		return fmt.Errorf("records that were sent with acks=0 are refused: %w", failure)
	}
	return nil
}
