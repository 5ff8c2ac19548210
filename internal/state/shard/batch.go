package shard

import (
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
)

const (
	// A batch's buffer comes from the pool up to this size. A larger one is handed on with its records, so that a huge
	// message is not copied again.
	pooledBatch = 1 << 20
	// A first message of this size is likely to be the batch's only one, and gets an unpooled buffer too.
	soleMessage = 256 << 10
	// messageCost is the memory that a message takes in a queue beyond its bytes.
	messageCost = 16
)

// A Batch collects one client's publishes and settlements for a shard, without its lock. The zero Batch is empty.
type Batch struct {
	Mode Mode
	// Returnable says that a forwarded batch is answered with a [Reply], which may give messages back.
	Returnable bool

	records    []byte
	front      []byte   // unused bytes that lie just before records, in the same buffer
	unpooled   bool     // records is not from the pool, so the log may keep it
	targets    []Target // of its messages, without immediate repeats
	guards     []guard
	appends    []*Appended
	persistent bool
	weight     int

	settlements []settlement
	fallbacks   map[uint32]Fallbacks // for Forward, by shard
}

// Mode says what happens to a batch when a queue is full.
type Mode uint8

// The modes.
const (
	// Each message is taken or refused by itself.
	Each Mode = iota
	// Atomic takes the batch whole or not at all. Its settlements are awaited, and its transient
	// messages wait with them.
	Atomic
	// Forced takes every message.
	Forced
	// Strict is Atomic for a forwarded batch whose transaction is prepared in other shards. It is taken only while the
	// remote subscriptions whose deliveries it settles still exist, and so never long after it was sent.
	Strict
)

// A Check is what a guarded queue needs to know about a message.
type Check struct {
	Token uint64   // names the message if it is refused
	ID    *DedupID // for de-duplication, or nil
}

// Enqueue adds a copy of a message, for the given lanes. It may take the message's buffer.
func (b *Batch) Enqueue(m *message.Message, targets []Target, check Check) {
	size, start := m.Size(), len(b.records)
	placed := func(t Target, offset int) {
		g := guard{target: t, record: start, offset: offset, size: len(m.Body), token: check.Token, hasID: check.ID != nil}
		if g.hasID {
			g.id = *check.ID
		}
		b.guards = append(b.guards, g)
	}
	if size < soleMessage || start > 0 {
		b.reserve(size + 20*len(targets) + 32)
		b.records = appendEnqueue(b.records, m, targets, placed)
	} else {
		b.beginWith(appendEnqueueHead(nil, m, targets, placed), m)
	}
	if size >= sharedMessage {
		b.weight += size + messageCost*len(targets)
	} else {
		b.weight += (size + messageCost) * len(targets)
	}
	if seen := len(b.targets) - len(targets); seen < 0 || !slices.Equal(b.targets[seen:], targets) {
		b.targets = append(b.targets, targets...)
		b.persistent = b.persistent || slices.ContainsFunc(targets, func(t Target) bool { return t.Persistent })
	}
}

// beginWith makes a large message the first record, if it can in the buffer in which its body arrived.
func (b *Batch) beginWith(head []byte, m *message.Message) {
	buffer := m.TakeBuffer()
	if start := len(buffer) - len(m.Body) - len(head); start >= 0 {
		copy(buffer[start:], head)
		b.front, b.records = buffer[:start], buffer[start:]
	} else {
		b.records = head
		b.records = append(b.records, m.Body...) // which makes room for it without first clearing that
	}
	b.records, b.unpooled = record.End(b.records, 0), true
}

func (b *Batch) reserve(more int) {
	size := len(b.records) + more
	if size <= cap(b.records) {
		return
	}
	old, wasUnpooled := b.records, b.unpooled
	b.front, b.unpooled = nil, size > pooledBatch
	if !b.unpooled {
		b.records = pool.Get(min(max(size, 8*cap(old), 4<<10), pooledBatch))[:0]
	} else {
		b.records = make([]byte, 0, max(size+entrySlack, len(old)*3/2))
	}
	b.records = append(b.records, old...)
	if !wasUnpooled {
		pool.Put(old)
	}
}

// message returns the message that a guard is for.
func (b *Batch) message(g *guard) message.Stored {
	_, payload, _, _ := record.Next(b.records[g.record:]) // Enqueue wrote it
	return enqueued(payload)
}

// Settle adds the end of a delivery.
func (b *Batch) Settle(receipt Receipt, outcome Outcome) {
	b.settlements = append(b.settlements, settlement{Receipt: receipt, outcome: outcome})
}

// Stamp gives all of the batch's messages a new time of arrival.
func (b *Batch) Stamp(time int64) {
	for rest := b.records; len(rest) > 0; {
		var payload []byte
		_, payload, rest, _ = record.Next(rest) // Enqueue wrote them
		enqueued(payload).SetTime(time)
	}
}

// Empty says that the batch has nothing to carry out.
func (b *Batch) Empty() bool { return len(b.records)+len(b.settlements) == 0 }

// Weight is the memory that the batch's messages will take in their queues.
func (b *Batch) Weight() int { return b.weight }

// Reset empties the batch, and lets go of its large buffers.
func (b *Batch) Reset() {
	if cap(b.records) > 0 && !b.unpooled {
		pool.Put(b.records)
	}
	clear(b.settlements)
	if cap(b.targets)+cap(b.guards)+cap(b.settlements) > 16<<10 {
		*b = Batch{}
	}
	*b = Batch{targets: b.targets[:0], guards: b.guards[:0], settlements: b.settlements[:0]}
}

const (
	// entrySlack is room in an entry for the settlements that join it.
	entrySlack = 256
	// BufferFront is the room that a [message.Buffer] should have before its body, besides that for the route and the properties.
	BufferFront = 2 << 10
	// BufferBack is the room that it should have after its body.
	BufferBack = entrySlack
)

// entry returns the batch's records, or nil if they are too few to be a log entry by themselves. With toKeep, which a
// cluster needs, the result is not a pooled buffer.
func (b *Batch) entry(toKeep bool) []byte {
	switch {
	case b.unpooled, len(b.records) >= ownEntry && !toKeep:
		return b.records
	case len(b.records) >= ownEntry:
		// Growing a full slice copies it without first clearing the new one.
		return slices.Grow(slices.Clip(b.records), entrySlack)
	}
	return nil
}
