package shard

import (
	"hash/maphash"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/message"
)

// A selection is some of a queue's messages, known by where they lie. While it is in its queue's list it follows
// a held message that descends to a finer lane. Any other move takes a message out of it.
type selection struct {
	// lanes goes by pointer, since a lane that is made again may use its positions again.
	lanes map[*lane]*selected
	// descending counts those that are between two lanes.
	descending map[fingerprint]int
}

// selected is a selection's part of one lane.
type selected struct {
	positions
	from uint64 // those below have been dealt with
	// disturbed is set whenever one of the others leaves for a finer lane.
	disturbed bool
}

// A fingerprint tells a descending message from others that arrive in its new lane. Two that have the same one
// arrived in the same millisecond, and differ in nothing.
type fingerprint struct {
	arrived, due            int64
	route, properties, body uint64
}

var fingerprintSeed = maphash.MakeSeed()

func fingerprintOf(m message.Stored) fingerprint {
	route, properties, body := m.Parts()
	hash := func(part []byte) uint64 { return maphash.Bytes(fingerprintSeed, part) }
	return fingerprint{m.Time(), m.Extras().Due, hash(route), hash(properties), hash(body)}
}

// newSelection adds an empty one to the queue's list.
func (q *liveQueue) newSelection() *selection {
	c := &selection{lanes: map[*lane]*selected{}, descending: map[fingerprint]int{}}
	q.selections = append(q.selections, c)
	return c
}

func (q *liveQueue) forgetSelection(c *selection) {
	q.selections = slices.DeleteFunc(q.selections, func(other *selection) bool { return other == c })
}

func (c *selection) add(l *lane, position uint64) {
	part := c.lanes[l]
	if part == nil {
		part = new(selected)
		c.lanes[l] = part
	}
	part.positions = part.with(position)
}

// copyFrom fills an empty selection.
func (c *selection) copyFrom(other *selection) {
	maps.Copy(c.descending, other.descending)
	for l, part := range other.lanes {
		c.lanes[l] = &selected{positions: slices.Clone(part.positions)}
	}
}

// noteDescent is told of a held message that the courier has taken, to put it in a finer lane.
func (l *lane) noteDescent(position uint64, m message.Stored) {
	var mark fingerprint
	for _, c := range l.owner.selections {
		part := c.lanes[l]
		if part == nil || position < part.from || !part.has(position) {
			continue
		}
		if mark == (fingerprint{}) {
			mark = fingerprintOf(m)
		}
		c.descending[mark]++
		part.disturbed = true
	}
}

// noteArrival is told of the message that has just been appended to a lane of held ones.
func (l *lane) noteArrival(m message.Stored) {
	var mark fingerprint
	for _, c := range l.owner.selections {
		if len(c.descending) == 0 {
			continue
		}
		if mark == (fingerprint{}) {
			mark = fingerprintOf(m)
		}
		if c.descending[mark] == 0 {
			continue
		}
		c.add(l, l.Next()-1)
		c.descending[mark]--
		if c.descending[mark] == 0 {
			delete(c.descending, mark)
		}
	}
}
