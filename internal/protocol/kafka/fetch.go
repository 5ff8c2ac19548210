package kafka

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	// maxFetched bounds a response, whatever the client allows, but for its first batch.
	maxFetched = 8 << 20
	// smallFetch is the bound while memory is short.
	smallFetch = 256 << 10
	// maxWait bounds a long poll.
	maxWait = 30 * time.Second
)

func dialectOf(fetchVersion int16) kafkabatch.Dialect {
	return kafkabatch.Dialect{Magic: int8(min(fetchVersion/2, 2)), Zstd: fetchVersion >= 10}
}

// A fetchResponse is the response to a fetch, while its records are being read.
type fetchResponse struct {
	*kmsg.FetchResponse
	parts        []*partitionFetch
	bytes, room  int
	reservations []*bufferquota.Reservation
	// ready says that waiting would gain nothing: there is an error to tell, or more than fits.
	ready bool
}

// A partitionFetch is one partition's part of a fetchResponse.
type partitionFetch struct {
	kafkabatch.Writer
	shard     *shard.Shard
	stream    uint64
	allowance int
	bounds    shard.Bounds
	err       error
}

// fetch keeps no sessions, which clients take to mean that each request must list all its partitions.
func (c *connection) fetch(request kmsg.Request) kmsg.Response {
	r := request.(*kmsg.FetchRequest)
	f := &fetchResponse{FetchResponse: r.ResponseKind().(*kmsg.FetchResponse), room: min(int(r.MaxBytes), maxFetched)}
	if r.SessionID != 0 && r.SessionEpoch > 0 {
		f.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return f
	}
	names := make([]string, 0, len(r.Topics))
	for _, wanted := range r.Topics {
		t, reply := c.find(c.client.ReadTopic, wanted.Topic, wanted.TopicID), add(&f.Topics)
		reply.Topic, reply.TopicID, names = wanted.Topic, wanted.TopicID, append(names, t.Name)
		for _, partition := range wanted.Partitions {
			add(&reply.Partitions).Partition = partition.Partition
			// A negative offset becomes one that is far out of range.
			p := &partitionFetch{
				Writer:    kafkabatch.Writer{Dialect: dialectOf(r.Version), Next: uint64(partition.FetchOffset)},
				allowance: int(partition.PartitionMaxBytes),
			}
			if q, s, err := c.ledPartition(t, partition.Partition); err != nil {
				p.err, f.ready = err, true
			} else {
				p.shard, p.stream = s, q.ID
			}
			f.parts = append(f.parts, p)
		}
	}
	ctx, cancel := context.WithTimeout(c.hungUp, min(time.Duration(r.MaxWaitMillis)*time.Millisecond, maxWait))
	defer cancel()
	for c.readWithinQuota(f); !f.ready && f.bytes < int(r.MinBytes) && ctx.Err() == nil; c.readWithinQuota(f) {
		shard.AwaitGrowth(ctx, f.ends())
		if c.isLoginNeeded() || !c.mayReadAll(names) {
			break // its next request is refused
		}
	}
	if f.recheckOutOfRange(c.leadershipChecker()) {
		c.readWithinQuota(f)
	}
	c.count(counters.DeliverNoAck, f.finish())
	return f
}

func (f *fetchResponse) ends() map[*shard.Shard]map[uint64]uint64 {
	ends := map[*shard.Shard]map[uint64]uint64{}
	for _, p := range f.parts {
		if ends[p.shard] == nil {
			ends[p.shard] = make(map[uint64]uint64, len(f.parts))
		}
		ends[p.shard][p.stream] = p.bounds.Next
	}
	return ends
}

// recheckOutOfRange confirms the leadership behind each error that an offset is past the end, on which a client would give
// up its place: a later leader may have written that offset. It reports whether any partition must be read again.
func (f *fetchResponse) recheckOutOfRange(confirm func(*shard.Shard) error) (again bool) {
	for _, p := range f.parts {
		if errors.Is(p.err, shard.ErrOutOfRange) && p.Next > p.bounds.Next {
			p.err, again = confirm(p.shard), true
		}
	}
	return again
}

// readWithinQuota reads as much as it can reserve memory for. The bytes count twice, since the frame copies them.
func (c *connection) readWithinQuota(f *fetchResponse) {
	reservation := c.broker.BufferQuota().Try(2*max(f.room, smallFetch), c.holder())
	if reservation == nil {
		f.room = min(f.room, smallFetch)
		reservation, _ = c.broker.BufferQuota().Await(c.ctx, 2*smallFetch, c.holder()) // it fails only as the connection ends
	}
	before := f.bytes
	f.readPartitions()
	if f.bytes <= bufferquota.Small || f.bytes == before {
		reservation.Release()
		return
	}
	reservation.Resize(2 * (f.bytes - before))
	f.reservations = append(f.reservations, reservation)
}

// readPartitions adds what has come since it last ran.
func (f *fetchResponse) readPartitions() {
	for _, p := range f.parts {
		if p.err != nil {
			continue
		}
		before := p.Len()
		p.Limit, p.AtLeastOne = min(p.allowance, before+f.room), f.bytes == 0
		if p.Limit <= before && !p.AtLeastOne {
			p.bounds, p.err = p.shard.Bounds(p.stream)
			f.ready = true
			continue
		}
		fitted, fault := true, error(nil)
		p.bounds, p.err = p.shard.Read(p.stream, p.Next, func(offset uint64, m message.Stored) bool {
			fitted, fault = p.Add(offset, m)
			return fitted
		})
		p.err = cmp.Or(p.err, fault)
		f.bytes, f.room, f.ready = f.bytes+p.Len()-before, f.room-(p.Len()-before), f.ready || !fitted || p.err != nil
		if !fitted && p.Limit < p.allowance {
			f.room = 0 // which spares the other partitions a read for nothing
		}
	}
}

// finish fills in the response, and returns how many records it has.
func (f *fetchResponse) finish() (records int) {
	parts := f.parts
	for _, t := range f.Topics {
		for i := range t.Partitions {
			reply, p := &t.Partitions[i], parts[0]
			parts = parts[1:]
			if p.err != nil {
				p.Release()
				reply.ErrorCode, reply.HighWatermark, reply.RecordBatches = codeOf(p.err), -1, []byte{}
				continue
			}
			reply.LogStartOffset, reply.HighWatermark, reply.LastStableOffset = int64(p.bounds.First), int64(p.bounds.Next), int64(p.bounds.Stable)
			reply.RecordBatches = p.Bytes()
			if p.Count > 0 {
				p.shard.Pulled(p.stream, p.Count)
				records += p.Count
			}
		}
	}
	return records
}

func (f *fetchResponse) size() int { return f.bytes + 64*(len(f.Topics)+len(f.parts)) }

func (f *fetchResponse) releaseReservations() {
	for _, reservation := range f.reservations {
		reservation.Release()
	}
}

func (f *fetchResponse) release() {
	for _, p := range f.parts {
		p.Release()
	}
}
