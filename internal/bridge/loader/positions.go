package loader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The limits of a commit by one of Kafka's clients.
const (
	maxGroupName = 255
	maxMetadata  = 4 << 10
)

// broughtGroup names the hidden group that has the offset which was last brought for a group. While the group's own is the same, it
// has committed nothing here, and follows the origin's, forwards or back.
func broughtGroup(group string) string { return broker.HiddenGroupPrefix + "group\x00" + group }

// translate returns the offset in the copy from which a group reads just what it had yet to read in the origin.
func translate(offset uint64, mark shard.CommittedOffset) int64 {
	offset = min(offset, uint64(mark.Offset)) // the rest has not come yet
	var by uint64
	for _, shift := range mark.Shifts() {
		if shift.From < offset { // at the shift itself, the messages that came between are unread too
			by = shift.By
		}
	}
	return int64(offset + by)
}

// LoadPositions commits, in the copy of a topic, the offsets that groups have in the original.
func LoadPositions(ctx context.Context, b *broker.Broker, vhost string, given apitypes.PositionsCopy) ([]apitypes.PositionOutcome, error) {
	outcomes, streams := make([]apitypes.PositionOutcome, len(given.Positions)), make([]*catalog.Queue, len(given.Positions))
	groups, distinct := map[string]bool{copyGroup(given.Origin): true}, map[*catalog.Queue]bool{}
	for i, p := range given.Positions {
		switch _, q := partitionOf(b, vhost, given.Topic, p.Partition); {
		case p.Group == "" || len(p.Group) > maxGroupName || strings.HasPrefix(p.Group, broker.HiddenGroupPrefix):
			outcomes[i].Refusal = "a group's name must have 1 to 255 bytes, of which the first is not zero"
		case len(p.Metadata) > maxMetadata:
			outcomes[i].Refusal = "an offset's metadata may have at most 4 KiB"
		case q != nil:
			streams[i], distinct[q], groups[p.Group], groups[broughtGroup(p.Group)] = q, true, true, true
		case !given.DryRun:
			outcomes[i].Refusal = "there is no such partition here"
		}
	}
	if len(distinct) == 0 {
		return outcomes, nil
	}
	here, err := b.OffsetsIn(ctx, slices.Collect(maps.Keys(groups)), slices.Collect(maps.Keys(distinct)))
	if err != nil {
		return nil, err
	}
	var commits []shard.CommittedOffset
	var places []int
	for i, p := range given.Positions {
		if streams[i] == nil {
			continue
		}
		find := func(group string) (shard.CommittedOffset, bool) {
			offset, found := here[broker.StreamGroup{Stream: streams[i].ID, Group: group}]
			return offset, found
		}
		mark, _ := find(copyGroup(given.Origin))
		own, hasOwn := find(p.Group)
		brought, wasBrought := find(broughtGroup(p.Group))
		offset := translate(p.Offset, mark)
		outcomes[i].Kept = hasOwn && own.Offset != offset && (!wasBrought || own.Offset != brought.Offset) && !given.Overwrite
		if !outcomes[i].Kept && !given.DryRun {
			commits = append(commits,
				shard.CommittedOffset{Stream: streams[i].ID, Group: p.Group, Offset: offset, Metadata: string(p.Metadata)},
				shard.CommittedOffset{Stream: streams[i].ID, Group: broughtGroup(p.Group), Offset: offset})
			places = append(places, i, i)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, broker.Failover)
	defer cancel()
	for k, err := range b.CommitOffsets(ctx, vhost, commits) {
		if errors.Is(err, shard.ErrTooManyOffsets) {
			outcomes[places[k]].Refusal = err.Error()
		} else if err != nil {
			return nil, refusal.New(refusal.Unavailable, "the offsets were not committed: %v", broker.QueueError(streams[places[k]], err))
		}
	}
	return outcomes, nil
}
