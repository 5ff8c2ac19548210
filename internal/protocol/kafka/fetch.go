package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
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
	// largeBatch is a size from which a block has few batches.
	largeBatch = 128 << 10
	// prefetchedFetches is how many fetches ahead of a client that is catching up the disk is read.
	prefetchedFetches = 4
	// maxWait bounds a long poll.
	maxWait = 30 * time.Second

	// The first versions of a fetch that have zstd, topics named by id, and the addresses of new leaders.
	fetchZstd  = 10
	fetchByID  = 13
	fetchHints = 16
	// kafkaGoFetch is the last that kafka-go's Reader speaks.
	kafkaGoFetch = 10
)

func dialectOf(fetchVersion int16) kafkabatch.Dialect {
	return kafkabatch.Dialect{Magic: int8(min(fetchVersion/2, 2)), Zstd: fetchVersion >= fetchZstd, NeedsRecord: fetchVersion <= kafkaGoFetch}
}

// A fetch is one request, while its records are being read.
type fetch struct {
	*connection
	session  *fetchSession
	response *fetchResponse
	parts    []*partitionFetch // in the order in which they were first read

	bytes, room int
	// ready says that waiting would gain nothing: there is an error to tell, or more than fits.
	ready bool
}

// A partitionFetch is what a fetch has read of one partition.
type partitionFetch struct {
	kafkabatch.Writer
	partition *sessionPartition
	shard     *shard.Shard
	stream    uint64
	bounds    shard.Bounds
	cutShort  bool // there is more than it had room for
	err       error
}

func (c *connection) fetch(request kmsg.Request) kmsg.Response {
	r, cache := request.(*kmsg.FetchRequest), &c.server.fetchSessions
	response := &fetchResponse{FetchResponse: r.ResponseKind().(*kmsg.FetchResponse)}
	s, err := c.takeFetchSession(r)
	if err != nil {
		response.ErrorCode = codeOf(err)
		return response
	}
	f := &fetch{connection: c, session: s, response: response, room: min(int(r.MaxBytes), maxFetched)}
	f.refreshTopics()
	var listed []*sessionPartition
	incremental := r.SessionEpoch > 0
	if incremental {
		s.amend(r, f.findTopic)
	} else {
		listed = s.replace(r, f.findTopic)
	}
	kept := cache.charge(s)
	if kept {
		response.SessionID = s.advance(r.SessionEpoch)
		defer cache.put(s)
	} else {
		defer cache.drop(s)
	}
	if incremental && !kept { // the client then names all its partitions, which needs no room between fetches
		response.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return response
	}
	f.gather(int(r.MinBytes), min(time.Duration(r.MaxWaitMillis)*time.Millisecond, maxWait))
	if incremental {
		listed = f.changedPartitions()
	}
	c.count(counters.DeliverNoAck, f.describe(listed))
	f.requeue()
	return response
}

// takeFetchSession takes the connection's session out of the cache, or begins one for a full fetch.
func (c *connection) takeFetchSession(r *kmsg.FetchRequest) (*fetchSession, error) {
	s, cache := c.fetchSession, &c.server.fetchSessions
	switch cached := cache.take(s); {
	case cached && r.SessionEpoch > 0:
		if err := s.checkFollows(r); err != nil {
			cache.put(s)
			return nil, err
		}
	case r.SessionEpoch > 0:
		return nil, kerr.FetchSessionIDNotFound
	case !cached:
		c.fetchSession = newFetchSession()
	}
	return c.fetchSession, nil
}

func (c *connection) endFetchSession() {
	if cache := &c.server.fetchSessions; cache.take(c.fetchSession) {
		cache.drop(c.fetchSession)
	}
}

// checkFollows refuses an incremental fetch that is not the session's next.
func (s *fetchSession) checkFollows(r *kmsg.FetchRequest) error {
	switch {
	case s.id == 0 || r.SessionID != s.id:
		return kerr.FetchSessionIDNotFound
	case r.SessionEpoch != s.nextEpoch:
		return kerr.InvalidFetchSessionEpoch
	case r.Version >= fetchByID != (s.version >= fetchByID):
		return kerr.FetchSessionTopicIDError
	}
	return nil
}

// advance counts a fetch, and returns the id to answer with. The epoch 0 asks for a new one, and -1 for none.
func (s *fetchSession) advance(epoch int32) (id int32) {
	switch {
	case epoch < 0:
		s.id, s.nextEpoch = 0, 0
	case epoch == 0:
		s.id, s.nextEpoch = 1+rand.Int32N(math.MaxInt32), 1
	default:
		s.nextEpoch = epoch%math.MaxInt32 + 1
	}
	return s.id
}

func (f *fetch) findTopic(key topicKey) topic { return f.find(f.client.ReadTopic, key.name, key.id) }

func (f *fetch) refreshTopics() { f.session.refreshTopics(f.broker.Catalog().Version(), f.findTopic) }

// gather reads until there are enough bytes, or the time is up.
func (f *fetch) gather(enough int, wait time.Duration) {
	f.readDue()
	if !f.ready && f.bytes < enough && f.session.partitions > 0 {
		ctx, cancel := context.WithTimeout(f.hungUp, wait)
		defer cancel()
		defer context.AfterFunc(f.untilHung, cancel)()
		for !f.ready && f.bytes < enough && ctx.Err() == nil {
			f.session.watcher.AwaitChange(ctx)
			if f.isLoginNeeded() {
				break // its next request is refused
			}
			f.refreshTopics()
			f.readDue()
		}
	}
	f.recheckOutOfRange()
	if f.takePrompt() {
		f.prompt()
	}
}

// recheckOutOfRange confirms the leadership behind each error that an offset is past the end, on which a client would give
// up its place: a later leader may have written that offset.
func (f *fetch) recheckOutOfRange() {
	var again []*sessionPartition
	confirm := f.leadershipChecker()
	for _, p := range f.parts {
		if errors.Is(p.err, shard.ErrOutOfRange) && p.Next > p.bounds.Next {
			p.err, again = confirm(p.shard), append(again, p.partition)
		}
	}
	f.readWithinQuota(again)
}

func (f *fetch) readDue() { f.readWithinQuota(f.session.takeDue()) }

// readWithinQuota reads as much as it can reserve memory for. The bytes count twice, since buffers are rounded up and
// short records are copied into the frame.
func (f *fetch) readWithinQuota(partitions []*sessionPartition) {
	if len(partitions) == 0 {
		return
	}
	reservation := f.broker.BufferQuota().Try(2*max(f.room, smallFetch), f.holder())
	if reservation == nil {
		f.room = min(f.room, smallFetch)
		reservation, _ = f.broker.BufferQuota().Await(f.ctx, 2*smallFetch, f.holder()) // it fails only as the connection ends
	}
	before := f.bytes
	for _, partition := range partitions {
		p := f.partOf(partition)
		if p.err == nil {
			p.err = f.read(p)
		}
		if p.err != nil || p.cutShort {
			f.ready = true
		} else {
			f.session.watcher.Start(&partition.watch, p.shard, p.stream, p.bounds)
		}
	}
	if f.bytes <= bufferquota.Small || f.bytes == before {
		reservation.Release()
		return
	}
	reservation.Resize(2 * (f.bytes - before))
	f.response.reservations = append(f.response.reservations, reservation)
}

func (f *fetch) partOf(partition *sessionPartition) *partitionFetch {
	if partition.part == nil {
		// A negative offset becomes one that is far out of range.
		writer := kafkabatch.Writer{Dialect: dialectOf(f.session.version), Next: uint64(partition.offset)}
		partition.part = &partitionFetch{Writer: writer, partition: partition}
		f.parts = append(f.parts, partition.part)
	}
	return partition.part
}

// maxSkipped bounds the aborted batches that one response passes over, since those are read too, but fill nothing.
const maxSkipped = 1024

// read adds what has come to a partition since it was last read.
func (f *fetch) read(p *partitionFetch) error {
	asked := p.partition
	led, err := f.partitionAtEpoch(asked.topic.found, asked.number, asked.leaderEpoch)
	if err != nil {
		return err
	}
	if p.shard != nil && p.stream != led.stream { // the topic has been deleted and created again
		return shard.ErrNoQueue
	}
	before, allowance := p.Len(), int(asked.maxBytes)
	p.shard, p.stream, p.LeaderEpoch = led.shard, led.stream, led.epoch
	p.Limit, p.AtLeastOne = min(allowance, before+f.room), f.bytes == 0
	if p.Limit <= before && !p.AtLeastOne {
		p.bounds, err = p.shard.Bounds(p.stream)
		p.cutShort = p.Next != visibleEnd(p.bounds, f.session.isolation)
		return err
	}
	read, fitted, full, fault := p.shard.Read, true, false, error(nil)
	if f.session.isolation == readCommitted {
		read = p.shard.ReadCommitted
	}
	skipped := 0
	p.bounds, err = read(p.stream, p.Next, func(offset uint64, m message.Stored) bool {
		fitted, fault = p.Add(offset, m)
		// After a large batch that leaves no room for its like, the next would most likely be read from disk for nothing.
		full = len(m) >= largeBatch && p.Len()+len(m) > p.Limit
		if kafkabatch.IsGap(m) && f.session.isolation == readCommitted {
			skipped++
			full = skipped >= maxSkipped && p.Len() > 0
		}
		return fitted && !full
	})
	fitted = fitted && (!full || p.Next >= visibleEnd(p.bounds, f.session.isolation))
	if !fitted && p.Len() > before {
		p.shard.Prefetch(p.stream, p.Next, min(prefetchedFetches*p.Len(), maxFetched))
	}
	f.bytes, f.room, p.cutShort = f.bytes+p.Len()-before, f.room-(p.Len()-before), !fitted
	if !fitted && p.Limit < allowance {
		f.room = 0 // which spares the other partitions a read for nothing
	}
	return cmp.Or(err, fault)
}

// requeue ends the fetch. The partitions that have had no room are due first next time, and those that gave records last:
// the client may ask for the same again.
func (f *fetch) requeue() {
	s := f.session
	for _, p := range f.parts {
		if p.cutShort && p.Len() == 0 {
			s.makeDue(p.partition)
		}
	}
	s.collectChanged()
	for _, p := range f.parts {
		if p.Len() > 0 || p.err != nil {
			s.makeDue(p.partition)
		}
		if p.partition.topic.found.err != nil {
			s.catalogVersion = 0 // a pattern that ran out of time may match at the next try
		}
		p.partition.part = nil
	}
}
