package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/kafkatxn"
	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// knowsFenced is the version from which most requests about a transaction have PRODUCER_FENCED.
const knowsFenced = 2

func (c *connection) caller(transactionalID string, producer int64, epoch int16) kafkatxn.Caller {
	return kafkatxn.Caller{Name: c.transactionName(transactionalID), User: c.client.User(), Producer: shard.Producer{ID: producer, Epoch: epoch}}
}

func (c *connection) transactionName(id string) shard.TransactionName {
	return shard.TransactionName{Vhost: c.client.Vhost(), ID: id}
}

// coordinate runs a request that only the coordinator's own node takes. One that another node passed on could arrive after its
// client had given up on it and begun the next transaction.
func (c *connection) coordinate(request func(context.Context, *kafkatxn.Coordinator) error) error {
	err := c.broker.Coordinate(c.ctx, request)
	if errors.Is(err, shard.ErrElsewhere) {
		return kerr.NotCoordinator
	}
	return err
}

func transactionCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return codeOf(ofCoordinator(err))
}

// mayAccessTransaction reports whether the client may see a transactional id, or take it over. Ids have no permissions of their
// own, so it must be the same user, or able to write to one of the topics of the id's latest transaction.
func (c *connection) mayAccessTransaction(t shard.Transaction) bool {
	topics := slices.Collect(maps.Keys(c.partitionsOf(t.Written)))
	return t.User == c.client.User() || len(topics) == 0 || slices.ContainsFunc(topics, func(name string) bool {
		_, mayWrite, _ := c.client.TopicRights(name)
		return mayWrite
	})
}

// partitionsOf returns the partitions that some streams are, by topic.
func (c *connection) partitionsOf(streams []uint64) map[string][]int32 {
	partitions := map[string][]int32{}
	for _, stream := range streams {
		if t, n, found := c.broker.Catalog().TopicOf(c.client.Vhost(), stream); found {
			partitions[t.Name] = append(partitions[t.Name], int32(n))
		}
	}
	return partitions
}

// addPartitionsToTransaction adds none unless the client may write to them all, as in Kafka.
func (c *connection) addPartitionsToTransaction(r *kmsg.AddPartitionsToTxnRequest, reply *kmsg.AddPartitionsToTxnResponse) {
	var streams []uint64
	var codes []*int16
	var failure error
	for _, wanted := range r.Topics {
		t, result := c.find(c.client.WriteTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		partitions := distinct(wanted.Partitions, itself)
		result.Topic, result.Partitions = wanted.Topic, make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(partitions))
		for i, partition := range partitions {
			q, err := t.partition(partition)
			result.Partitions[i].Partition, result.Partitions[i].ErrorCode = partition, codeOf(err)
			if err != nil {
				failure = kerr.OperationNotAttempted
			} else {
				streams, codes = append(streams, q.ID), append(codes, &result.Partitions[i].ErrorCode)
			}
		}
	}
	refusals := make([]error, len(streams))
	if failure == nil {
		failure = c.coordinate(func(ctx context.Context, coordinator *kafkatxn.Coordinator) error {
			verdicts, err := coordinator.Add(ctx, c.caller(r.TransactionalID, r.ProducerID, r.ProducerEpoch), streams)
			copy(refusals, verdicts)
			return err
		})
	}
	for i, code := range codes {
		*code = transactionCode(cmp.Or(failure, refusals[i]), r.Version >= knowsFenced)
	}
}

// addGroupToTransaction only begins the transaction. Offsets lie with their partitions, which the commit itself will name.
func (c *connection) addGroupToTransaction(r *kmsg.AddOffsetsToTxnRequest, reply *kmsg.AddOffsetsToTxnResponse) {
	err := checkGroupName(r.Group)
	if err == nil {
		err = c.coordinate(func(ctx context.Context, coordinator *kafkatxn.Coordinator) error {
			_, err := coordinator.Add(ctx, c.caller(r.TransactionalID, r.ProducerID, r.ProducerEpoch), nil)
			return err
		})
	}
	reply.ErrorCode = transactionCode(err, r.Version >= knowsFenced)
}

func (c *connection) commitOffsetsInTransaction(r *kmsg.TxnOffsetCommitRequest, reply *kmsg.TxnOffsetCommitResponse) {
	var changes commit
	refused := c.checkCommitter(r)
	for _, wanted := range r.Topics {
		t, result := c.find(c.client.ReadTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		t.err, result.Topic = cmp.Or(t.err, refused), wanted.Topic
		result.Partitions = make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(wanted.Partitions))
		for i, p := range wanted.Partitions {
			result.Partitions[i].Partition = p.Partition
			changes.add(t, p.Partition, committedOffset(r.Group, p.Offset, p.LeaderEpoch, p.Metadata), &result.Partitions[i].ErrorCode)
		}
	}
	if len(changes.offsets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, 2*broker.TransactionWait)
	defer cancel()
	verdicts := c.broker.CommitOffsetsInTransaction(ctx, c.caller(r.TransactionalID, r.ProducerID, r.ProducerEpoch), changes.offsets)
	// From now on a partition's next owner waits for the transaction. One that came in between has not, and this finds it.
	refused = c.checkCommitter(r)
	for i, err := range verdicts {
		*changes.codes[i] = transactionCode(cmp.Or(err, refused), false)
	}
}

// checkCommitter refuses a transaction's offsets unless its consumer still has its place in the group. One that names no member
// is fenced by its transactional id alone.
func (c *connection) checkCommitter(r *kmsg.TxnOffsetCommitRequest) error {
	who := group.Identity{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}
	if err := checkGroupName(r.Group); err != nil || r.Generation < 0 && who.Member == "" {
		return cmp.Or(err, c.server.coordinates(r.Group))
	}
	if err := c.loadGroup(r.Group); err != nil {
		return err
	}
	switch err := c.server.groups.MayCommit(r.Group, who, r.Generation); {
	case errors.Is(err, kerr.RebalanceInProgress): // it is of the new generation already
		return nil
	case errors.Is(err, kerr.StaleMemberEpoch):
		return kerr.IllegalGeneration
	default:
		return err
	}
}

func (c *connection) endTransaction(r *kmsg.EndTxnRequest, reply *kmsg.EndTxnResponse) {
	err := c.coordinate(func(ctx context.Context, coordinator *kafkatxn.Coordinator) error {
		return coordinator.End(ctx, c.caller(r.TransactionalID, r.ProducerID, r.ProducerEpoch), r.Commit)
	})
	reply.ErrorCode = transactionCode(err, r.Version >= knowsFenced)
}
