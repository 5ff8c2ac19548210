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

// A group's offset in a partition is a bookmark in that partition's shard, and moves with it. So any node
// reads and sets them by asking the shards' leaders, and asks again while one is being elected or a
// partition is between two shards. When its context ends first, the error is [shard.ErrElsewhere].

var (
	readOffsetsCall   = shardCall[streamQuery, shard.OffsetListing]{"broker.offsets.read", readOffsetsHere}
	commitOffsetsCall = shardCall[bookmarkChange, []int]{"broker.offsets.commit", commitOffsetsHere}
)

// HiddenGroupPrefix begins the name of a group that no list shows. Its offsets say how far a stream has been copied.
const HiddenGroupPrefix = "\x00"

// A CommittedOffset is one of a partition.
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

// CommittedOffsets gives, in no order, those that some groups have in some streams of a vhost. For either, none
// means all. Any that was set before the call is there. Beside an error it gives those that it could get.
func (b *Broker) CommittedOffsets(ctx context.Context, vhost string, groups []string, streams []*catalog.Queue) ([]CommittedOffset, error) {
	found := map[uint32][]CommittedOffset{}
	for lastMove := b.catalog.LastRelocation(); ; {
		queries := b.streamQueries(groups, streams)
		maps.DeleteFunc(queries, func(number uint32, _ streamQuery) bool { _, has := found[number]; return has })
		surveys, err := readOffsetsCall.askLeaders(ctx, b, queries)
		for number, survey := range surveys {
			if bookmarks, whole := b.sift(vhost, number, survey); whole {
				found[number] = bookmarks
			} else {
				err = shard.ErrElsewhere
			}
		}
		if now := b.catalog.LastRelocation(); now != lastMove { // a stream may have slipped between two answers
			lastMove, found, err = now, map[uint32][]CommittedOffset{}, shard.ErrElsewhere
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
		surveys, err := readOffsetsCall.askLeaders(ctx, b, b.streamQueries([]string{group}, []*catalog.Queue{stream}))
		for _, survey := range surveys {
			if len(survey.Offsets) > 0 {
				return uint64(survey.Offsets[0].Offset), nil
			} else if len(survey.Away) > 0 {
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

// sift keeps the bookmarks of the partitions that the catalog has in a shard, and says whether the shard
// could answer for all of those.
func (b *Broker) sift(vhost string, number uint32, survey shard.OffsetListing) (bookmarks []CommittedOffset, whole bool) {
	held := func(stream uint64) (topic string, partition int, ok bool) {
		t, n, found := b.catalog.TopicOf(vhost, stream)
		return t.Name, n, found && t.Partitions[n].Shard() == number
	}
	for _, stream := range survey.Away {
		if _, _, ok := held(stream); ok {
			return nil, false
		}
	}
	for _, mark := range survey.Offsets {
		if topic, partition, ok := held(mark.Stream); ok && !strings.HasPrefix(mark.Group, HiddenGroupPrefix) {
			bookmarks = append(bookmarks, CommittedOffset{mark, topic, partition})
		}
	}
	return bookmarks, true
}

func readOffsetsHere(ctx context.Context, b *Broker, query streamQuery) (shard.OffsetListing, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return shard.OffsetListing{}, err
	}
	return s.ListOffsets(query.Groups, query.Streams)
}

type bookmarkChange struct {
	Shard     uint32
	Bookmarks []shard.CommittedOffset
}

// bookmarkVerdicts are what may become of a bookmark. Nodes tell each other the place in this list.
var bookmarkVerdicts = []error{nil, shard.ErrNoQueue, shard.ErrTooManyOffsets, shard.ErrElsewhere}

// CommitOffsets returns once those for a vhost's streams are on disk. It gives an error for each, which is nil
// if that was set. Those of one shard are one entry of its log.
func (b *Broker) CommitOffsets(ctx context.Context, vhost string, bookmarks []shard.CommittedOffset) []error {
	verdicts := slices.Repeat([]error{shard.ErrElsewhere}, len(bookmarks))
	for {
		changes, places := map[uint32]bookmarkChange{}, map[uint32][]int{}
		for i, mark := range bookmarks {
			if !errors.Is(verdicts[i], shard.ErrElsewhere) {
				continue
			}
			if t, n, found := b.catalog.TopicOf(vhost, mark.Stream); found {
				number := t.Partitions[n].Shard()
				changes[number], places[number] = bookmarkChange{number, append(changes[number].Bookmarks, mark)}, append(places[number], i)
			} else {
				verdicts[i] = shard.ErrNoQueue
			}
		}
		answers, err := commitOffsetsCall.askLeaders(ctx, b, changes)
		for number, places := range places {
			for k, i := range places {
				verdicts[i] = err
				if answers[number] != nil {
					verdicts[i] = bookmarkVerdicts[answers[number][k]]
				}
			}
		}
		if !slices.Contains(verdicts, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return verdicts
		}
	}
}

func commitOffsetsHere(_ context.Context, b *Broker, change bookmarkChange) (verdicts []int, _ error) {
	s, err := b.Replica(change.Shard)
	if err != nil {
		return nil, err
	}
	refusals, err := s.CommitOffsets(change.Bookmarks)
	for _, refused := range refusals {
		verdicts = append(verdicts, slices.Index(bookmarkVerdicts, refused))
	}
	return verdicts, err
}
