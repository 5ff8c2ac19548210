package exactlyonce

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func recordOf(offset uint64, route, body []byte) record {
	return record{offset, string(route[2+int(route[0]):]), string(body)}
}

// pull reads a stream as a Kafka consumer with read_committed does.
func pull(nodes Nodes, stream string) (records []record, _ error) {
	b, q, err := leaderOf(nodes, stream)
	if err != nil {
		return nil, err
	}
	var fault error
	_, err = b.Serving(q).ReadCommitted(q.ID, 0, func(offset uint64, m message.Stored) bool {
		if kafkabatch.IsBlank(m) {
			return true
		}
		var batch *kafkabatch.Unpacker
		batch, fault = kafkabatch.Unpack(m, false)
		for more := fault == nil; more; more = batch.Next() {
			route, _, body := batch.Message(math.MaxInt).Parts()
			records = append(records, recordOf(offset+batch.Delta(), route, body))
		}
		return fault == nil
	})
	return records, errors.Join(err, fault)
}

// push reads a stream as an AMQP consumer does, until nothing more comes.
func push(nodes Nodes, stream string) ([]record, error) {
	b, q, err := leaderOf(nodes, stream)
	if err != nil {
		return nil, err
	}
	in := new(inbox)
	consumer, err := b.Serving(q).Consume(q.ID, shard.Subscription{Cursor: &shard.Cursor{Start: shard.AtOffset}, AutoAck: true}, in)
	if err != nil {
		return nil, err
	}
	for seen := -1; seen < int(in.count.Load()); time.Sleep(100 * time.Millisecond) {
		seen = int(in.count.Load())
	}
	consumer.Cancel()
	return in.records, nil
}

type inbox struct {
	records []record
	count   atomic.Int64
}

func (*inbox) Started(*shard.Consumer) {}
func (*inbox) Cancelled()              {}
func (*inbox) Evicted()                {}
func (*inbox) Flush()                  {}
func (*inbox) Ready() bool             { return true }

func (in *inbox) Deliver(d *shard.Delivery) bool {
	in.records = append(in.records, recordOf(d.Offset, d.Route, d.Body))
	in.count.Add(1)
	return true
}
