package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// A body is:
//
//	+--------------+--------------+-----------------------------------+
//	| producer u16 | sequence u48 | noise, from an offset they choose |
//	+--------------+--------------+-----------------------------------+
//
// So a body that is spliced from two messages does not pass for either, and none compresses.
const (
	idSize       = 8
	sequenceBits = 48
	offsetBits   = 12
)

// bodies makes the bodies of one size.
type bodies struct {
	size  int
	noise []byte
}

func newBodies(size int) bodies {
	noise := make([]byte, 1<<offsetBits+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	return bodies{size: size, noise: noise}
}

func (b *bodies) filler(id uint64) []byte {
	const scatter = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio
	return b.noise[id*scatter>>(64-offsetBits):][:b.size-idSize]
}

func (b *bodies) append(dst []byte, producer int, sequence uint64) []byte {
	id := uint64(producer)<<sequenceBits | sequence
	return append(binary.BigEndian.AppendUint64(dst, id), b.filler(id)...)
}

// A checker knows which message must come next from each queue and producer, and accepts no other.
type checker struct {
	topology  *topology
	bodies    bodies
	producers int
	cursors   []cursor // by queue, then by producer

	// anyOrder, if set, judges the sequence number of each intact message in place of the cursors.
	anyOrder func(sequence uint64) error
}

// A cursor walks the sequence numbers that reach one queue.
type cursor struct {
	next  uint64
	round uint64 // the sequence number at which this pass over the keys began
	index int    // into the queue's keyIndexes
}

func newChecker(t *topology, size, producers int) *checker {
	c := &checker{topology: t, bodies: newBodies(size), producers: producers}
	for _, keyIndexes := range t.keyIndexes {
		first := cursor{next: math.MaxUint64}
		if len(keyIndexes) > 0 {
			first.next = keyIndexes[0]
		}
		c.cursors = append(c.cursors, slices.Repeat([]cursor{first}, producers)...)
	}
	return c
}

// check verifies one delivery from a queue.
func (c *checker) check(queue int, body []byte) error {
	if len(body) != c.bodies.size {
		return c.wrongSize(queue, uint64(len(body)))
	}
	id := binary.BigEndian.Uint64(body)
	producer, sequence := int(id>>sequenceBits), id&(1<<sequenceBits-1)
	if producer >= c.producers || !bytes.Equal(body[idSize:], c.bodies.filler(id)) {
		return c.errorf(queue, "a message was altered: no producer sent the body that begins %x", body[:idSize])
	}
	if c.anyOrder != nil {
		return c.anyOrder(sequence)
	}
	at := &c.cursors[queue*c.producers+producer]
	if sequence != at.next {
		return c.outOfOrder(queue, producer, sequence, at.next)
	}
	keyIndexes := c.topology.keyIndexes[queue]
	at.index++
	if at.index == len(keyIndexes) {
		at.index = 0
		at.round += uint64(len(c.topology.keys))
	}
	at.next = at.round + keyIndexes[at.index]
	return nil
}

func (c *checker) wrongSize(queue int, size uint64) error {
	return c.errorf(queue, "a message was altered: it has %d bytes, not %d", size, c.bodies.size)
}

func (c *checker) outOfOrder(queue, producer int, got, due uint64) error {
	key := got % uint64(len(c.topology.keys))
	switch {
	case !slices.Contains(c.topology.keyIndexes[queue], key):
		return c.errorf(queue, "a message was misrouted: key %q does not lead here", c.topology.keys[key])
	case got < due:
		return c.errorf(queue, "message %d of producer %d was repeated", got, producer)
	default:
		return c.errorf(queue, "message %d of producer %d was lost or reordered: %d came in its place", due, producer, got)
	}
}

func (c *checker) errorf(queue int, format string, args ...any) error {
	return fmt.Errorf("queue %q: %s", c.topology.queues[queue], fmt.Sprintf(format, args...))
}

// consumed is how many of a sole producer's messages have come out of all their queues, with no gap.
func (c *checker) consumed() uint64 {
	low := uint64(math.MaxUint64)
	for i := range c.cursors {
		low = min(low, c.cursors[i].next)
	}
	return low
}

// firstMissing finds a cursor that still expects messages, among the queues from first up to end, given how many each
// producer sent.
func (c *checker) firstMissing(first, end int, sent []uint64) (index int, found bool) {
	for i := first * c.producers; i < end*c.producers; i++ {
		if c.cursors[i].next < sent[i%c.producers] {
			return i, true
		}
	}
	return 0, false
}

func (c *checker) isMissing(first, end int, sent []uint64) bool {
	_, found := c.firstMissing(first, end, sent)
	return found
}

// explainStall adds to a stall the message that was expected. That is the only way in which the loss of a queue's last
// messages shows.
func (c *checker) explainStall(err error, first, end int, sent []uint64) error {
	if i, found := c.firstMissing(first, end, sent); found && errors.Is(err, errStalled) {
		return fmt.Errorf("%w; %w", err,
			c.errorf(i/c.producers, "message %d of producer %d was lost or is held back", c.cursors[i].next, i%c.producers))
	}
	return err
}
