package shard

import (
	"bytes"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/record"
)

const (
	// A batch's buffer comes from the pool up to this size. A larger one is given away with its
	// records, so that a huge message is not copied again.
	pooledBatch = 1 << 20
	// messageCost is what a message weighs in a queue beyond its bytes.
	messageCost = 16
)

// Batch collects one client's publishes and settlements for a shard, away from the shard's lock.
// The zero Batch is empty.
type Batch struct {
	// Atomic has the batch's settlements awaited, and its transient messages wait with them.
	Atomic bool

	records    []byte
	targets    []Target // of its messages, without immediate repeats
	persistent bool
	weight     int

	settlements []settlement
	ranges      []queue.Range // scratch
	settles     []byte        // scratch
}

type settlement struct {
	Receipt
	requeue bool
}

// Enqueue adds a copy of a message, for the given queues.
func (b *Batch) Enqueue(m *message.Message, targets []Target) {
	size := m.Size()
	b.reserve(size + 10*len(targets) + 16)
	b.records = appendEnqueue(b.records, m, targets)
	if size >= sharedMessage {
		b.weight += size + messageCost*len(targets)
	} else {
		b.weight += (size + messageCost) * len(targets)
	}
	if seen := len(b.targets) - len(targets); seen < 0 || !slices.Equal(b.targets[seen:], targets) {
		b.targets = append(b.targets, targets...)
		b.persistent = b.persistent || slices.ContainsFunc(targets, func(t Target) bool { return !t.transient() })
	}
}

func (b *Batch) reserve(more int) {
	size := len(b.records) + more
	if size <= cap(b.records) {
		return
	}
	old := b.records
	if size <= pooledBatch {
		b.records = append(pool.Get(min(max(size, 8*cap(old), 4<<10), pooledBatch))[:0], old...)
	} else {
		b.records = append(make([]byte, 0, max(size+256, len(old)*3/2)), old...)
	}
	recycle(old)
}

func recycle(records []byte) {
	if cap(records) <= pooledBatch {
		pool.Put(records)
	}
}

// Settle adds the end of a delivery: its message is removed, or with requeue made ready again.
func (b *Batch) Settle(receipt Receipt, requeue bool) {
	b.settlements = append(b.settlements, settlement{receipt, requeue})
}

// Empty says that the batch has nothing to carry out.
func (b *Batch) Empty() bool { return len(b.records)+len(b.settlements) == 0 }

// Weight is the memory that the batch's messages will take in their queues.
func (b *Batch) Weight() int { return b.weight }

// Reset empties the batch. An idle one holds on to little.
func (b *Batch) Reset() {
	if cap(b.records) > 0 {
		recycle(b.records)
	}
	clear(b.settlements)
	b.records, b.targets, b.settlements, b.persistent, b.weight = nil, b.targets[:0], b.settlements[:0], false, 0
	if cap(b.targets)+cap(b.settlements) > 16<<10 {
		*b = Batch{Atomic: b.Atomic}
	}
}

// encodeSettles returns the records that remove the batch's settled persistent messages.
func (b *Batch) encodeSettles() []byte {
	b.settles = b.settles[:0]
	for rest := b.settlements; len(rest) > 0; {
		q := rest[0].consumer.queue
		for b.ranges = b.ranges[:0]; len(rest) > 0 && rest[0].consumer.queue == q; rest = rest[1:] {
			if !rest[0].requeue && !rest[0].transient {
				b.ranges = queue.Extend(b.ranges, rest[0].position)
			}
		}
		if len(b.ranges) > 0 {
			b.settles = appendSettle(b.settles, q.backlog.ID, b.ranges)
		}
	}
	return b.settles
}

// entry returns the batch's records followed by more, in a buffer that is the caller's to keep
// if owned is set.
func (b *Batch) entry(more []byte) (records []byte, owned bool) {
	b.reserve(len(more))
	b.records = append(b.records, more...)
	switch {
	case cap(b.records) > pooledBatch:
		return b.records, true
	case len(b.records) >= ownEntry:
		return bytes.Clone(b.records), true
	}
	return b.records, false
}

// Submit carries out a batch and resets it. What it changes durably is one entry of the log. If
// its messages must wait for that, Submit returns true, and done is called once they are in their
// queues; such calls come in the order of submission. Nobody waits for a settlement: use Sync.
func (s *Shard) Submit(b *Batch, done func()) (waiting bool) {
	if b.Empty() {
		return false
	}
	defer b.Reset()
	settles := b.encodeSettles()
	var entry []byte
	var owned bool
	logged := b.persistent || b.Atomic && len(settles) > 0
	if logged {
		entry, owned = b.entry(settles)
	}

	s.lock()
	defer s.unlock()
	s.release(b.settlements)
	if !logged {
		if s.enqueueUnlogged(b) {
			if len(settles) > 0 {
				s.propose(settles, background)
			}
			return false
		}
		entry, owned = b.entry(settles)
	}
	s.proposeEnqueues(b, entry, owned)
	s.await(done)
	return true
}

// enqueueUnlogged applies a batch of transient messages at once, unless that would put them ahead
// of messages that are waiting for the log.
func (s *Shard) enqueueUnlogged(b *Batch) bool {
	if s.durable() {
		for _, t := range b.targets {
			if q := s.lookup(t.queue()); q != nil && q.lastProposal > s.committed {
				return false
			}
		}
		for _, t := range b.targets {
			if q := s.lookup(t.queue()); q != nil {
				q.unlogged = true
			}
		}
	}
	if err := s.apply(b.records, cap(b.records) > pooledBatch); err != nil {
		s.options.Fail(err)
	}
	return true
}

func (s *Shard) proposeEnqueues(b *Batch, entry []byte, owned bool) {
	s.targets = s.targets[:0]
	for _, t := range b.targets {
		q := s.lookup(t.queue())
		if q == nil {
			continue
		}
		if q.unlogged {
			q.unlogged = false
			s.propose(record.AppendNumbers(s.scratch[:0], kindAdvance, t.queue(), q.backlog.Next()), awaited)
		}
		s.targets = append(s.targets, target{queue: q})
	}
	if owned {
		s.proposeEntry(entry)
	} else {
		s.propose(entry, awaited)
	}
	for _, t := range s.targets {
		t.queue.lastProposal = s.newest.number
	}
	s.newest.weight += b.weight
	s.options.Budget.uncommitted.add(b.weight)
}

// release takes deliveries back from their consumers. Persistent messages that were settled stay
// stored, out of reach, until their record is applied.
func (s *Shard) release(settlements []settlement) {
	for len(settlements) > 0 {
		c, n := settlements[0].consumer, 0
		q := c.queue
		for s.ranges = s.ranges[:0]; n < len(settlements) && settlements[n].consumer == c; n++ {
			switch done := &settlements[n]; {
			case q.closed:
			case done.requeue:
				q.backlog.Requeue(done.position, done.returns+1)
			case done.transient:
				s.ranges = queue.Extend(s.ranges, done.position)
			}
		}
		for _, r := range s.ranges {
			q.backlog.Settle(r)
		}
		q.credit(c, n)
		s.wake(q)
		settlements = settlements[n:]
	}
}
