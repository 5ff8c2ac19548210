package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/kbatch"
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/shard"
)

// Streams is the shard of every stream, for a door that has had the catalog's leave to read them.
func (b *Broker) Streams() *shard.Shard { return b.shards[dataShard] }

// Produce adds a copy of some records to a batch, for a partition of a topic that WriteTopic gave.
// outcome is set by the time that the batch's ticket is committed.
func (c *Client) Produce(batch *Batch, t catalog.Topic, partition *catalog.Queue, records kbatch.Batch, outcome *shard.Appended) {
	m := message.Message{Body: records}
	if !t.Plain {
		m.Exchange = []byte(t.Name) // as if they had come through it
	}
	c.sign(batch, &m)
	c.CountProduced(t, uint64(records.Count()))
	batch.partFor(partition).Append(&m, partition.ID, outcome)
}

// Stopped is closed once nothing more will be committed.
func (b *Broker) Stopped() <-chan struct{} { return b.stopped }

// DescribeTopic gives a topic's totals and, if asked, its partitions and its groups.
func (b *Broker) DescribeTopic(t catalog.Topic, inFull bool) answer.Topic {
	described := answer.Topic{Vhost: t.Vhost, Name: t.Name, Plain: t.Plain, Partitions: len(t.Partitions)}
	groups := map[string]answer.Group{}
	for n, q := range t.Partitions {
		if q == nil {
			continue
		}
		state, _ := b.Inspect(q)
		if described.Messages, described.Bytes = described.Messages+int64(state.Ready), described.Bytes+state.Bytes; !inFull {
			continue
		}
		described.Details = append(described.Details, answer.Partition{
			Partition: n, Stream: q.Name, First: state.FirstOffset, Next: state.NextOffset, Bytes: state.Bytes,
		})
		for _, mark := range b.Streams().BookmarksIn(q.ID) {
			// What retention has taken can no longer be read, and so is no lag.
			lag := state.NextOffset - min(max(uint64(mark.Offset), state.FirstOffset), state.NextOffset)
			g := groups[mark.Group]
			groups[mark.Group] = answer.Group{
				Name: mark.Group, Lag: g.Lag + lag, Committed: max(g.Committed, mark.Time),
				Offsets: append(g.Offsets, answer.Offset{Partition: n, Offset: mark.Offset, Lag: lag}),
			}
		}
	}
	described.Groups = slices.SortedFunc(maps.Values(groups), func(a, b answer.Group) int { return strings.Compare(a.Name, b.Name) })
	return described
}
