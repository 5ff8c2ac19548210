package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A Section is part of the copy of a partition, for a topic here.
type Section struct {
	shard.Section
	Topic     catalog.Topic
	Partition *catalog.Queue
}

// AppendSections returns once its shard has decided on each section. Only its hidden group's offset says whether it was taken.
func (c *Client) AppendSections(batch *Batch, sections []Section) error {
	defer batch.Reset()
	if err := c.submitter.begin(batch); err != nil {
		return err
	}
	for _, section := range sections {
		m := message.Message{Format: message.KafkaBatch, Time: clock.Now()}
		if !section.Topic.Plain {
			m.Exchange = []byte(section.Topic.Name) // as if they had come through it
		}
		batch.partFor(section.Partition).AddSection(section.Section, m)
	}
	c.Submit(batch)
	return c.Await()
}

// A StreamGroup names a committed offset.
type StreamGroup struct {
	Stream uint64
	Group  string
}

// OffsetsIn returns the offsets that some groups, hidden or not, have in some streams. Neither list may be empty.
func (b *Broker) OffsetsIn(ctx context.Context, groups []string, streams []*catalog.Queue) (map[StreamGroup]shard.CommittedOffset, error) {
	ctx, cancel := context.WithTimeout(ctx, Failover)
	defer cancel()
	for {
		lastRelocation, found := b.catalog.LastRelocation(), map[StreamGroup]shard.CommittedOffset{}
		listings, err := readOffsetsCall.askLeaders(ctx, b, b.streamQueries(groups, streams))
		for _, listing := range listings {
			if len(listing.Away) > 0 {
				err = shard.ErrElsewhere
			}
			for _, offset := range listing.Offsets {
				found[StreamGroup{offset.Stream, offset.Group}] = offset
			}
		}
		if err == nil && b.catalog.LastRelocation() != lastRelocation { // a stream may have left its shard with no trace
			err = shard.ErrElsewhere
		}
		if gone := slices.IndexFunc(streams, func(q *catalog.Queue) bool { return !b.catalog.Has(q) }); gone >= 0 {
			return nil, QueueError(streams[gone], shard.ErrNoQueue)
		}
		if !errors.Is(err, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return found, QueueError(streams[0], err)
		}
	}
}
