package broker

import (
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Produce adds a copy of some records to a batch, for a partition of a topic that WriteTopic returned.
// outcome is set by the time that the batch's sequence is committed.
func (c *Client) Produce(batch *Batch, t catalog.Topic, partition *catalog.Queue, records kafkabatch.Batch, outcome *shard.Appended) {
	m := message.Message{Format: message.KafkaBatch, Body: records}
	if !t.Plain {
		m.Exchange = []byte(t.Name) // as if they had come through it
	}
	c.stamp(batch, &m)
	c.CountProduced(t, uint64(records.Count()))
	batch.partFor(partition).Append(&m, partition.ID, outcome)
}
