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
	// maxFetched bounds an answer, whatever the client allows, but for its first batch.
	maxFetched = 8 << 20
	// scantFetch takes its place while memory is short.
	scantFetch = 256 << 10
	// maxWait bounds a long poll.
	maxWait = 30 * time.Second
)

func dialectOf(fetchVersion int16) kafkabatch.Dialect {
	return kafkabatch.Dialect{Magic: int8(min(fetchVersion/2, 2)), Zstd: fetchVersion >= 10}
}

// A haul is the answer to a fetch, in the making.
type haul struct {
	*kmsg.FetchResponse
	parts       []*part
	bytes, room int
	claims      []*bufferquota.Reservation
	// ready says that waiting would gain nothing: there is an error to tell, or more than fits.
	ready bool
}

// A part is that of one partition.
type part struct {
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
	h := &haul{FetchResponse: r.ResponseKind().(*kmsg.FetchResponse), room: min(int(r.MaxBytes), maxFetched)}
	if r.SessionID != 0 && r.SessionEpoch > 0 {
		h.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return h
	}
	names := make([]string, 0, len(r.Topics))
	for _, wanted := range r.Topics {
		t, reply := c.find(c.client.ReadTopic, wanted.Topic, wanted.TopicID), add(&h.Topics)
		reply.Topic, reply.TopicID, names = wanted.Topic, wanted.TopicID, append(names, t.Name)
		for _, partition := range wanted.Partitions {
			add(&reply.Partitions).Partition = partition.Partition
			// A negative offset becomes one that is far out of range.
			p := &part{Writer: kafkabatch.Writer{Dialect: dialectOf(r.Version), Next: uint64(partition.FetchOffset)}, allowance: int(partition.PartitionMaxBytes)}
			if q, s, err := c.led(t, partition.Partition); err != nil {
				p.err, h.ready = err, true
			} else {
				p.shard, p.stream = s, q.ID
			}
			h.parts = append(h.parts, p)
		}
	}
	patience, cancel := context.WithTimeout(c.hungUp, min(time.Duration(r.MaxWaitMillis)*time.Millisecond, maxWait))
	defer cancel()
	for c.gather(h); !h.ready && h.bytes < int(r.MinBytes) && patience.Err() == nil; c.gather(h) {
		shard.AwaitGrowth(patience, h.ends())
		if c.isLoginNeeded() || !c.mayReadAll(names) {
			break // its next request is refused
		}
	}
	if h.doubt(c.confirmer()) {
		c.gather(h)
	}
	c.count(counters.DeliverNoAck, h.finish())
	return h
}

func (h *haul) ends() map[*shard.Shard]map[uint64]uint64 {
	ends := map[*shard.Shard]map[uint64]uint64{}
	for _, p := range h.parts {
		if ends[p.shard] == nil {
			ends[p.shard] = make(map[uint64]uint64, len(h.parts))
		}
		ends[p.shard][p.stream] = p.bounds.Next
	}
	return ends
}

// doubt takes back each verdict that an offset is past the end, on which a client would give up its place: a
// later leader may have given that offset. It says whether there is any to be judged again.
func (h *haul) doubt(confirm func(*shard.Shard) error) (again bool) {
	for _, p := range h.parts {
		if errors.Is(p.err, shard.ErrOutOfRange) && p.Next > p.bounds.Next {
			p.err, again = confirm(p.shard), true
		}
	}
	return again
}

// gather is the haul's, within the room that it can claim. The bytes count twice, since the frame copies them.
func (c *connection) gather(h *haul) {
	claim := c.broker.BufferQuota().Try(2*max(h.room, scantFetch), c.holder())
	if claim == nil {
		h.room = min(h.room, scantFetch)
		claim, _ = c.broker.BufferQuota().Await(c.life, 2*scantFetch, c.holder()) // it fails only as the connection ends
	}
	before := h.bytes
	h.gather()
	if h.bytes <= bufferquota.Small || h.bytes == before {
		claim.Release()
		return
	}
	claim.Resize(2 * (h.bytes - before))
	h.claims = append(h.claims, claim)
}

// gather adds what has come since it last ran.
func (h *haul) gather() {
	for _, p := range h.parts {
		if p.err != nil {
			continue
		}
		before := p.Len()
		p.Limit, p.AtLeastOne = min(p.allowance, before+h.room), h.bytes == 0
		if p.Limit <= before && !p.AtLeastOne {
			p.bounds, p.err = p.shard.Bounds(p.stream)
			h.ready = true
			continue
		}
		fitted, fault := true, error(nil)
		p.bounds, p.err = p.shard.Read(p.stream, p.Next, func(offset uint64, m message.Stored) bool {
			fitted, fault = p.Add(offset, m)
			return fitted
		})
		p.err = cmp.Or(p.err, fault)
		h.bytes, h.room, h.ready = h.bytes+p.Len()-before, h.room-(p.Len()-before), h.ready || !fitted || p.err != nil
		if !fitted && p.Limit < p.allowance {
			h.room = 0 // which spares the other partitions a read for nothing
		}
	}
}

// finish fills in the answer, and says how many records it has.
func (h *haul) finish() (records int) {
	parts := h.parts
	for _, t := range h.Topics {
		for i := range t.Partitions {
			reply, p := &t.Partitions[i], parts[0]
			parts = parts[1:]
			if p.err != nil {
				p.Release()
				reply.ErrorCode, reply.HighWatermark, reply.RecordBatches = codeOf(p.err), -1, []byte{}
				continue
			}
			reply.LogStartOffset, reply.HighWatermark, reply.LastStableOffset = int64(p.bounds.First), int64(p.bounds.Next), int64(p.bounds.Next)
			reply.RecordBatches = p.Bytes()
			if p.Count > 0 {
				p.shard.Pulled(p.stream, p.Count)
				records += p.Count
			}
		}
	}
	return records
}

func (h *haul) size() int { return h.bytes + 64*(len(h.Topics)+len(h.parts)) }

func (h *haul) releaseClaims() {
	for _, claim := range h.claims {
		claim.Release()
	}
}

func (h *haul) release() {
	for _, p := range h.parts {
		p.Release()
	}
}
