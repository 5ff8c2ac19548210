package shard

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// What must happen in two shards atomically is committed in one, with the other's part as a forwarded batch in an
// outbox. An outbox is a hidden, dormant queue, one for each other shard. The leader sends its batches on, numbered by
// their positions, and removes them once they have been accepted.

const (
	firstOutbox = 1 << 56 // plus the number of the shard that it is for
	// outboxChunkBytes is about how many bytes are sent at once.
	outboxChunkBytes = 2 << 20
)

func outboxFor(shard uint32) backlog.Key { return backlog.Key{Queue: firstOutbox + uint64(shard)} }

// Forward adds a batch for another shard, to go in the outbox when this batch commits.
func (b *Batch) Forward(to uint32, forwarded ForwardedBatch) {
	b.Enqueue(&message.Message{Properties: b.fallbacks[to], Body: forwarded}, []Target{{Key: outboxFor(to), Persistent: true}}, Check{})
	delete(b.fallbacks, to)
}

func forcedBatch(records []byte) ForwardedBatch {
	return (&Batch{Mode: Forced, records: records}).Encode(0)
}

// proposeForward has records applied in another shard, once those gathered so far are committed here.
func (s *Shard) proposeForward(to uint32, records []byte) {
	s.proposeToOutbox(to, forcedBatch(records))
}

func (s *Shard) proposeToOutbox(to uint32, forwarded ForwardedBatch) {
	s.records = appendEnqueue(s.records, &message.Message{Body: forwarded}, []Target{{Key: outboxFor(to), Persistent: true}}, nil)
}

// applyForward is proposeForward for use within Apply: every replica appends to the outbox directly.
func (s *Shard) applyForward(to uint32, records []byte) {
	s.lane(outboxFor(to)).Append((&message.Message{Body: forcedBatch(records)}).Append(nil), nil, false)
	notify.Signal(s.options.Outgoing)
}

// OutboxTargets lists the shards whose outboxes are not empty. A follower lists none.
func (s *Shard) OutboxTargets() (shards []uint32) {
	s.lock()
	defer s.unlock()
	for to := range s.outboxes {
		if s.started && !s.lane(outboxFor(to)).Empty() {
			shards = append(shards, to)
		}
	}
	return shards
}

// An OutboxChunk is the oldest batches of an outbox. Seq identifies the first.
type OutboxChunk struct {
	To      uint32
	Seq     BatchSeq
	Batches []ForwardedBatch

	fallbacks []Fallbacks // one for each batch; they are not sent
}

// AppendBinary encodes the chunk for another node: to | source | number | answered | (length | batch) ...
func (c *OutboxChunk) AppendBinary(b []byte) ([]byte, error) {
	size := 0
	for _, batch := range c.Batches {
		size += binary.MaxVarintLen32 + len(batch)
	}
	b = slices.Grow(record.AppendUints(b, uint64(c.To), c.Seq.Source, c.Seq.Number, c.Seq.Answered), size)
	for _, batch := range c.Batches {
		b = record.AppendBytes(b, []byte(batch))
	}
	return b, nil
}

// UnmarshalBinary undoes AppendBinary. The batches point into encoded.
func (c *OutboxChunk) UnmarshalBinary(encoded []byte) error {
	fields := record.NewReader(encoded)
	*c = OutboxChunk{To: uint32(fields.UpTo(math.MaxUint32)), Seq: BatchSeq{fields.Uint(), fields.Uint(), fields.Uint()}}
	for fields.Len() > 0 {
		c.Batches = append(c.Batches, fields.Bytes())
	}
	return fields.Done()
}

// Declinable says that a message may be declined, so the sender needs the refused tokens.
func (c *OutboxChunk) Declinable() bool {
	return slices.ContainsFunc(c.fallbacks, func(f Fallbacks) bool { return len(f) > 0 })
}

// Outgoing returns the oldest batches in the outbox for a shard, if there are any.
func (s *Shard) Outgoing(to uint32, recoveries uint64) (c OutboxChunk, err error) {
	s.lock()
	defer s.unlock()
	if !s.started {
		return c, ErrElsewhere
	}
	l := s.lane(outboxFor(to))
	first := l.Front().Position
	for bytes := 0; bytes < outboxChunkBytes && err == nil; {
		var more bool
		more, err = s.visitBlock(l, first+uint64(len(c.Batches)), func(item *backlog.Item) {
			_, fallbacks, body := message.Stored(item.Message).Parts()
			c.Batches, c.fallbacks = append(c.Batches, slices.Clone(body)), append(c.fallbacks, slices.Clone(fallbacks))
			bytes += len(body)
		})
		if !more {
			break
		}
	}
	if s.outboxHolds > 0 { // a hold may have begun while the lock was released
		return OutboxChunk{}, errHeld
	}
	c.To, c.Seq = to, BatchSeq{Source: SourceOf(s.options.Number, recoveries), Number: first + 1, Answered: first}
	return c, err
}

// SourceOf is the BatchSeq.Source of a shard's outboxes. It includes the count of recoveries, because a shard that has lost
// part of its log uses the same batch numbers again.
func SourceOf(number uint32, recoveries uint64) uint64 { return uint64(number) | recoveries<<32 }

var errHeld = errors.New("the outboxes are being held")

// HoldOutboxes stops the shard from sending or removing outbox batches until resume is called, which must happen once.
// While all shards are held, their states agree on each batch: it has been accepted, or is still in its outbox.
func (s *Shard) HoldOutboxes() (resume func()) {
	s.lock()
	defer s.unlock()
	s.outboxHolds++
	return func() {
		s.lock()
		defer s.unlock()
		s.outboxHolds--
	}
}

// visitBlock visits one block of a lane's ready messages, from a position on, and releases the lock meanwhile. It may
// visit none and yet have more.
func (s *Shard) visitBlock(l *lane, from uint64, visit func(*backlog.Item)) (more bool, err error) {
	peek := l.PlanPeek(backlog.Range{From: from, To: math.MaxUint64}, false)
	for peek != nil && len(peek.Items) == 0 {
		peek = l.PlanPeek(backlog.Range{From: peek.Next, To: math.MaxUint64}, false)
	}
	if peek == nil {
		return false, nil
	}
	return true, s.visitPeek(l, peek, visit)
}

// visitPeek reads and visits a lane's peek, and releases the lock meanwhile. It visits nothing if the peek is outdated.
func (s *Shard) visitPeek(l *lane, peek *backlog.Peek, visit func(*backlog.Item)) error {
	defer peek.Close()
	s.unlock()
	err := peek.Run()
	if err == nil {
		for i := range peek.Items {
			visit(&peek.Items[i])
		}
	}
	s.lock()
	if l.owner.closed {
		return l.owner.closedError()
	} else if err != nil {
		return s.checkReadError(peek, err)
	}
	return nil
}

// Delivered durably removes a chunk from its outbox, and puts back the messages that were declined. If the chunk is
// Declinable, refused has the tokens for each batch.
func (s *Shard) Delivered(c *OutboxChunk, refused [][]uint64) error {
	s.lock()
	if err := s.proposeDelivered(c, refused); err != nil {
		s.unlock()
		return err
	}
	return s.unlockAndSync()
}

func (s *Shard) proposeDelivered(c *OutboxChunk, refused [][]uint64) (err error) {
	if s.outboxHolds > 0 {
		return errHeld
	}
	if !s.started {
		return ErrElsewhere
	}
	exists := func(id uint64) bool {
		listed, _ := s.options.Directory.find(id)
		return listed.Definition != nil && (s.queues[id] == nil || !s.queues[id].closed)
	}
	var returns []byte
	outbox, first := s.lane(outboxFor(c.To)), c.Seq.Answered
	for i, tokens := range refused {
		if !outbox.Holds(first + uint64(i)) { // another leader has seen to it meanwhile
			continue
		}
		returns, err = s.appendReturns(returns, c.Batches[i], c.fallbacks[i], tokens, exists)
		if err != nil {
			return err
		}
	}
	s.records = appendRemove(append(s.records, returns...), outbox.Key, []backlog.Range{{To: first + uint64(len(c.Batches))}}, 0)
	return nil
}

// AwaitOutboxes returns once all that is now in the outboxes for some shards, by default all, has been committed there.
func (s *Shard) AwaitOutboxes(ctx context.Context, shards ...uint32) error {
	if shards == nil {
		shards = s.OutboxTargets()
	}
	s.lock()
	defer s.unlock()
	for _, to := range shards {
		if err := s.awaitOutbox(ctx, to, s.lane(outboxFor(to)).Next()); err != nil {
			return err
		}
	}
	if !s.started {
		return ErrElsewhere
	}
	return nil
}

// awaitOutbox returns once an outbox has nothing below a position, or the shard does not lead. It releases the lock meanwhile.
func (s *Shard) awaitOutbox(ctx context.Context, to uint32, end uint64) error {
	for s.started && s.lane(outboxFor(to)).Front().Position < end && ctx.Err() == nil {
		progress := s.outboxProgress.Next()
		s.unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		s.lock()
	}
	return ctx.Err()
}
