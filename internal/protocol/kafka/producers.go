package kafka

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker/kafkatxn"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const defaultMaxTransactionTimeout = 15 * time.Minute

func (c *connection) initProducer(r *kmsg.InitProducerIDRequest, reply *kmsg.InitProducerIDResponse) {
	const initKnowsFenced = 4 // from that version
	if r.TransactionalID == nil {
		reply.ProducerID = kafkatxn.NewProducerID()
		return
	}
	given, name, timeout := shard.Producer{ID: -1, Epoch: -1}, *r.TransactionalID, time.Duration(r.TransactionTimeoutMillis)*time.Millisecond
	var err error
	switch longest := cmp.Or(c.server.options.MaxTransactionTimeout, defaultMaxTransactionTimeout); {
	case name == "": // some clients write this for none
		given = shard.Producer{ID: kafkatxn.NewProducerID()}
	case len(name) > kafkatxn.MaxName || strings.HasPrefix(name, shard.RestoredPrefix), (r.ProducerID < 0) != (r.ProducerEpoch < 0):
		err = kerr.InvalidRequest
	case timeout <= 0 || timeout > longest:
		err = kerr.InvalidTransactionTimeout
		c.server.warnings.Do(func() {
			c.server.options.Logger.Warn("a Kafka producer's transaction.timeout.ms is out of range; kafka.transaction_max_timeout_ms raises the limit",
				"transactional_id", name, "timeout", timeout, "limit", longest)
		})
	default:
		err = c.coordinate(func(ctx context.Context, coordinator *kafkatxn.Coordinator) error {
			producer, err := coordinator.Init(ctx, c.caller(name, r.ProducerID, r.ProducerEpoch), timeout, c.mayAccessTransaction)
			if err == nil {
				given = producer
			}
			return err
		})
	}
	reply.ErrorCode, reply.ProducerID, reply.ProducerEpoch = transactionCode(err, r.Version >= initKnowsFenced), given.ID, given.Epoch
}

func (c *connection) describeProducers(r *kmsg.DescribeProducersRequest, reply *kmsg.DescribeProducersResponse) {
	for _, wanted := range distinct(r.Topics, func(t kmsg.DescribeProducersRequestTopic) string { return t.Topic }) {
		t, described := c.find(c.client.ReadTopic, wanted.Topic, topicID{}), add(&reply.Topics)
		described.Topic = wanted.Topic
		for _, partition := range distinct(wanted.Partitions, itself) {
			var producers []shard.ProducerState
			q, s, err := c.ledPartition(t, partition)
			if err == nil {
				producers, err = s.Producers(q.ID)
			}
			p := add(&described.Partitions)
			p.Partition = partition
			p.ErrorCode, p.ErrorMessage = codeAndText(err)
			for _, state := range producers {
				active := add(&p.ActiveProducers)
				active.ProducerID, active.ProducerEpoch, active.LastSequence = state.ID, int32(state.Epoch), state.LastSequence
				active.LastTimestamp, active.CurrentTxnStartOffset = state.Seen, state.OpenFrom
			}
		}
	}
}
