package loader

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// copyGroup names the hidden group whose offset says how far a stream has been copied from a partition of another Kafka.
func copyGroup(origin string) string { return broker.HiddenGroupPrefix + "kafka\x00" + origin }

func partitionOf(b *broker.Broker, vhost, name string, n int) (t catalog.Topic, q *catalog.Queue) {
	t, _ = b.Catalog().Topic(vhost, name)
	if n >= 0 && n < len(t.Partitions) {
		q = t.Partitions[n]
	}
	return t, q
}

// LoadSections appends parts of another Kafka's partitions to a vhost's topics, and says of each section how far its partition has
// then been copied. One that does not begin where the copy had come to changes nothing, so a load may be repeated. The topics'
// configs refuse and alter nothing, since the other Kafka has applied them.
func LoadSections(ctx context.Context, b *broker.Broker, vhost string, given []kafkabatch.Section) ([]apitypes.PartitionCopy, error) {
	copies, sections := make([]apitypes.PartitionCopy, len(given)), make([]broker.Section, len(given))
	var checking errgroup.Group
	checking.SetLimit(runtime.GOMAXPROCS(0))
	weight := 0
	for i, from := range given {
		s := &sections[i]
		s.Topic, s.Partition = partitionOf(b, vhost, from.Topic, int(from.Partition))
		copies[i].Missing = s.Partition == nil
		if copies[i].Missing {
			continue
		}
		s.Section = shard.Section{Stream: s.Partition.ID, Group: copyGroup(from.Origin), From: from.From, To: from.To, First: from.First}
		weight += len(from.Batches)
		checking.Go(func() error {
			if err := adoptBatches(&s.Section, from.Batches); err != nil {
				copies[i].Refusal = err.Error()
			}
			return nil
		})
	}
	_ = checking.Wait() // none fails
	if filled := slices.DeleteFunc(slices.Clone(sections), func(s broker.Section) bool { return s.To <= s.From }); len(filled) > 0 {
		if err := appendSections(ctx, b, vhost, filled, weight); err != nil {
			return nil, err
		}
	}
	return copies, describeCopies(ctx, b, sections, copies)
}

// adoptBatches gives a section its batches. If one is invalid, the section ends with the one before it.
func adoptBatches(s *shard.Section, batches []byte) error {
	for next := s.From; len(batches) > 0; {
		batch, rest, err := kafkabatch.Cut(batches)
		if err == nil {
			err = batch.Adopt()
		}
		if err != nil {
			s.To = min(s.To, next)
			return fmt.Errorf("from offset %d: %w", max(next, s.First), err)
		}
		from, to := batch.Offsets()
		if from < next || to > s.To {
			s.To = min(s.To, next)
			return fmt.Errorf("the batch at offset %d overlaps another, or lies outside its section", from)
		}
		s.Batches, batches, next = append(s.Batches, batch), rest, to
	}
	return nil
}

func appendSections(ctx context.Context, b *broker.Broker, vhost string, sections []broker.Section, weight int) error {
	c, err := b.Connect(catalog.Owner, vhost, func() {})
	if err != nil {
		return err
	}
	defer c.Close()
	release, err := b.Admit(weight, broker.Refuse)
	if err != nil {
		return err
	}
	defer release()
	if !c.Throttle(ctx.Done()) {
		return shard.ErrStopped
	}
	return broker.QueueError(sections[0].Partition, c.AppendSections(new(broker.Batch), sections))
}

func describeCopies(ctx context.Context, b *broker.Broker, sections []broker.Section, copies []apitypes.PartitionCopy) error {
	var streams []*catalog.Queue
	groups := map[string]bool{}
	for _, s := range sections {
		if s.Partition != nil {
			streams, groups[s.Group] = append(streams, s.Partition), true
		}
	}
	if streams == nil {
		return nil
	}
	marks, err := b.OffsetsIn(ctx, slices.Collect(maps.Keys(groups)), streams)
	if err != nil {
		return err
	}
	bounds, err := b.Survey(ctx, streams, slices.Repeat([]shard.Cursor{{Start: shard.AtOffset, Offset: apitypes.FromNowhere}}, len(streams)))
	if err != nil {
		return err
	}
	for i, s := range sections {
		if s.Partition == nil {
			continue
		}
		c, mark := &copies[i], marks[broker.StreamGroup{Stream: s.Stream, Group: s.Group}]
		c.CopiedBelow, c.First, c.End, bounds = uint64(mark.Offset), bounds[0].First, bounds[0].End, bounds[1:]
		if c.CopiedBelow > 0 {
			c.IdleMillis = max(clock.Now()-mark.Time, 0)
		}
		shifts := mark.Shifts()
		if len(shifts) > 0 {
			c.Shift = shifts[len(shifts)-1].By
		}
		if c.CopiedBelow < s.To && len(shifts) == shard.MaxShifts {
			c.Refusal = fmt.Sprintf("other producers have come between its records here %d times, which is the limit", shard.MaxShifts)
		}
	}
	return nil
}
