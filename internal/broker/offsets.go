package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A group's offset in a partition is stored in that partition's shard, and is relocated with it. So any node
// reads and commits offsets by asking the shards' leaders, and asks again while one is being elected or a
// partition is between two shards. When its context ends first, the error is [shard.ErrElsewhere].

var (
	readOffsetsCall   = shardCall[streamQuery, shard.OffsetListing]{"broker.offsets.read", readOffsetsHere}
	commitOffsetsCall = shardCall[offsetCommit, []int]{"broker.offsets.commit", commitOffsetsHere}
)

// HiddenGroupPrefix begins the name of a group that no list shows. Its offsets say how far a stream has been copied.
const HiddenGroupPrefix = "\x00"

// A CommittedOffset is a group's position in a partition of a topic.
type CommittedOffset struct {
	shard.CommittedOffset
	Topic     string
	Partition int
}

type streamQuery struct {
	Shard   uint32
	Groups  []string
	Streams []uint64
}

// CommittedOffsets returns, in no order, the offsets of some groups in some streams of a vhost. For either list, empty
// means all. Any that was committed before the call is included. With an error it returns those that it could get.
func (b *Broker) CommittedOffsets(ctx context.Context, vhost string, groups []string, streams []*catalog.Queue) ([]CommittedOffset, error) {
	return b.listOffsets(ctx, vhost, groups, streams, false)
}

// OffsetsWithPending is CommittedOffsets with those of open transactions too. Each of these comes after the one it would replace.
func (b *Broker) OffsetsWithPending(ctx context.Context, vhost string, groups []string, streams []*catalog.Queue) ([]CommittedOffset, error) {
	return b.listOffsets(ctx, vhost, groups, streams, true)
}

func (b *Broker) listOffsets(ctx context.Context, vhost string, groups []string, streams []*catalog.Queue, pending bool) ([]CommittedOffset, error) {
	found := map[uint32][]CommittedOffset{}
	for lastRelocation := b.catalog.LastRelocation(); ; {
		queries := b.streamQueries(groups, streams)
		maps.DeleteFunc(queries, func(number uint32, _ streamQuery) bool { _, has := found[number]; return has })
		listings, err := readOffsetsCall.askLeaders(ctx, b, queries)
		for number, listing := range listings {
			if pending {
				listing.Offsets = append(listing.Offsets, listing.Pending...)
			}
			if offsets, whole := b.partitionOffsets(vhost, number, listing); whole {
				found[number] = offsets
			} else {
				err = shard.ErrElsewhere
			}
		}
		if now := b.catalog.LastRelocation(); now != lastRelocation { // a stream may have slipped between two responses
			lastRelocation, found, err = now, map[uint32][]CommittedOffset{}, shard.ErrElsewhere
		}
		if !errors.Is(err, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return slices.Concat(slices.Collect(maps.Values(found))...), err
		}
	}
}

// HiddenOffset returns the offset that a hidden group has in a stream, or zero if it has none.
func (b *Broker) HiddenOffset(ctx context.Context, group string, stream *catalog.Queue) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, Failover)
	defer cancel()
	for {
		listings, err := readOffsetsCall.askLeaders(ctx, b, b.streamQueries([]string{group}, []*catalog.Queue{stream}))
		for _, listing := range listings {
			if len(listing.Offsets) > 0 {
				return uint64(listing.Offsets[0].Offset), nil
			} else if len(listing.Away) > 0 {
				err = shard.ErrElsewhere
			}
		}
		if !errors.Is(err, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return 0, QueueError(stream, err)
		}
	}
}

func (b *Broker) streamQueries(groups []string, streams []*catalog.Queue) map[uint32]streamQuery {
	queries := map[uint32]streamQuery{}
	for _, q := range streams {
		number := q.Shard()
		queries[number] = streamQuery{number, groups, append(queries[number].Streams, q.ID)}
	}
	if len(streams) == 0 {
		for number := uint32(dataShard); number <= b.lastDataShard(); number++ {
			queries[number] = streamQuery{Shard: number, Groups: groups}
		}
	}
	return queries
}

// partitionOffsets keeps, of a shard's listing, the offsets of the partitions that the catalog has in that shard.
// whole says that none of those was missing from it.
func (b *Broker) partitionOffsets(vhost string, number uint32, listing shard.OffsetListing) (offsets []CommittedOffset, whole bool) {
	held := func(stream uint64) (topic string, partition int, ok bool) {
		t, n, found := b.catalog.TopicOf(vhost, stream)
		return t.Name, n, found && t.Partitions[n].Shard() == number
	}
	for _, stream := range listing.Away {
		if _, _, ok := held(stream); ok {
			return nil, false
		}
	}
	for _, offset := range listing.Offsets {
		if topic, partition, ok := held(offset.Stream); ok && !strings.HasPrefix(offset.Group, HiddenGroupPrefix) {
			offsets = append(offsets, CommittedOffset{offset, topic, partition})
		}
	}
	return offsets, true
}

func readOffsetsHere(ctx context.Context, b *Broker, query streamQuery) (shard.OffsetListing, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return shard.OffsetListing{}, err
	}
	return s.ListOffsets(query.Groups, query.Streams)
}

type offsetCommit struct {
	Shard   uint32
	Offsets []shard.CommittedOffset
}

// commitResults are the outcomes of committing one offset. Nodes send each other the index.
var commitResults = []error{nil, shard.ErrNoQueue, shard.ErrTooManyOffsets, shard.ErrElsewhere}

// CommitOffsets returns once some offsets in a vhost's streams are on disk, with an error for each, which is nil if it
// was committed. Those of one shard are one entry of its log.
func (b *Broker) CommitOffsets(ctx context.Context, vhost string, offsets []shard.CommittedOffset) []error {
	return changeStreams(ctx, b, vhost, commitOffsetsCall, offsets,
		func(offset shard.CommittedOffset) uint64 { return offset.Stream },
		func(number uint32, offsets []shard.CommittedOffset) offsetCommit {
			return offsetCommit{number, offsets}
		})
}

// changeStreams takes each change to the leader of its stream's shard, with one request for each shard, and returns its verdict.
func changeStreams[C, Q any](ctx context.Context, b *Broker, vhost string, call shardCall[Q, []int], changes []C,
	streamOf func(C) uint64, requestFor func(shard uint32, changes []C) Q,
) []error {
	verdicts := slices.Repeat([]error{shard.ErrElsewhere}, len(changes))
	for {
		shares, places := map[uint32][]C{}, map[uint32][]int{}
		for i, change := range changes {
			if !errors.Is(verdicts[i], shard.ErrElsewhere) {
				continue
			}
			if t, n, found := b.catalog.TopicOf(vhost, streamOf(change)); found {
				number := t.Partitions[n].Shard()
				shares[number], places[number] = append(shares[number], change), append(places[number], i)
			} else {
				verdicts[i] = shard.ErrNoQueue
			}
		}
		requests := map[uint32]Q{}
		for number, share := range shares {
			requests[number] = requestFor(number, share)
		}
		responses, err := call.askLeaders(ctx, b, requests)
		for number, places := range places {
			for k, i := range places {
				verdicts[i] = err
				if responses[number] != nil {
					verdicts[i] = commitResults[responses[number][k]]
				}
			}
		}
		if !slices.Contains(verdicts, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return verdicts
		}
	}
}

func commitOffsetsHere(_ context.Context, b *Broker, change offsetCommit) ([]int, error) {
	s, err := b.Replica(change.Shard)
	if err != nil {
		return nil, err
	}
	refusals, err := s.CommitOffsets(change.Offsets)
	return encodeVerdicts(refusals), err
}

func encodeVerdicts(refusals []error) (verdicts []int) {
	for _, refused := range refusals {
		index := slices.Index(commitResults, refused)
		if index < 0 { // a node is stopping
			index = slices.Index(commitResults, shard.ErrElsewhere)
		}
		verdicts = append(verdicts, index)
	}
	return verdicts
}
