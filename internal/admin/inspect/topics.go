package inspect

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// DescribeTopic returns a topic's totals and, if asked, its partitions and its groups. A partition whose leader
// does not respond is marked, and counts for nothing.
func DescribeTopic(b *broker.Broker, t catalog.Topic, inFull bool) apitypes.Topic {
	described := apitypes.Topic{Vhost: t.Vhost, Name: t.Name, Plain: t.Plain, Partitions: len(t.Partitions)}
	inspect := b.Inspect
	if inFull {
		inspect = b.InspectStreams(t.Partitions)
		for _, c := range b.WithNodeDefaults(t.Configs()) {
			described.Configs = append(described.Configs, apitypes.TopicConfig{Name: c.Name, Value: c.Value, Source: string(c.Source)})
		}
	}
	details := make([]apitypes.Partition, len(t.Partitions))
	var reached []*catalog.Queue
	for n, q := range t.Partitions {
		if q == nil {
			continue
		}
		state, _ := inspect(q)
		if state.Away {
			described.Unavailable++
		} else {
			reached = append(reached, q)
		}
		described.Messages, described.Bytes = described.Messages+int64(state.Ready), described.Bytes+state.Bytes
		if inFull {
			details[n] = apitypes.Partition{
				Partition: n, Stream: q.Name, First: state.FirstOffset, Next: state.NextOffset, Bytes: state.Bytes, Unavailable: state.Away,
			}
			described.Details = append(described.Details, details[n])
		}
	}
	if inFull && len(reached) > 0 {
		ctx, cancel := context.WithTimeout(b.Context(), broker.CallTimeout)
		defer cancel()
		offsets, err := b.CommittedOffsets(ctx, t.Vhost, nil, reached)
		described.Groups, described.GroupsIncomplete = describeGroups(offsets, details), err != nil
		if err == nil { // or else a missing offset may only be unknown
			addLagWithoutOffset(described.Groups, details)
		}
	}
	return described
}

// LagOf is how many messages a group with an offset has yet to read in a partition. It leaves out what retention has
// taken, which can no longer be read. A negative offset is no position, and like a missing one leaves the whole partition unread.
func LagOf(offset int64, p apitypes.Partition) uint64 {
	return p.Next - min(max(uint64(max(offset, 0)), p.First), p.Next)
}

// addLagWithoutOffset counts for each group all messages of the partitions in which it has committed nothing.
func addLagWithoutOffset(groups []apitypes.Group, partitions []apitypes.Partition) {
	var all uint64
	for _, p := range partitions {
		all += p.Messages()
	}
	for i := range groups {
		g := &groups[i]
		g.LagWithoutOffset = all
		for _, o := range g.Offsets {
			g.LagWithoutOffset -= partitions[o.Partition].Messages()
		}
		g.Lag += g.LagWithoutOffset
	}
}

func describeGroups(offsets []broker.CommittedOffset, partitions []apitypes.Partition) []apitypes.Group {
	groups := map[string]apitypes.Group{}
	slices.SortFunc(offsets, func(a, b broker.CommittedOffset) int { return a.Partition - b.Partition })
	for _, offset := range offsets {
		if offset.Partition >= len(partitions) { // its plain stream has become part of a topic meanwhile
			continue
		}
		g, lag := groups[offset.Group], LagOf(offset.Offset, partitions[offset.Partition])
		groups[offset.Group] = apitypes.Group{
			Name: offset.Group, Lag: g.Lag + lag, Committed: max(g.Committed, offset.Time),
			Offsets: append(g.Offsets, apitypes.Offset{Partition: offset.Partition, Offset: offset.Offset, Lag: lag}),
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b apitypes.Group) int { return strings.Compare(a.Name, b.Name) })
}
