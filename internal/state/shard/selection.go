package shard

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// A selection is some of a queue's messages, known by where they lie. While it is in its queue's list it follows
// a message that the courier moves to another lane of the queue.
type selection struct {
	// lanes goes by pointer, since a lane that is made again may use its positions again.
	lanes map[*lane]*selected
	// heldOnly keeps it from following a message that was ready, and is retried or parked.
	heldOnly bool

	// moving has those that the courier took in one collection, until they arrive. Some leave the queue instead,
	// and are forgotten at the next, by when the courier has finished with all.
	moving    map[message.LocalID]bool
	moveBatch uint64
	// movesUnawaited says that some have been taken since its scan last waited for the courier.
	movesUnawaited bool
}

// selected is a selection's part of one lane.
type selected struct {
	positions
	from uint64 // those below have been dealt with
	// disturbed is set whenever one of the others is taken by the courier.
	disturbed bool
}

// newSelection adds an empty one to the queue's list.
func (q *leaderState) newSelection() *selection {
	c := &selection{lanes: map[*lane]*selected{}, moving: map[message.LocalID]bool{}}
	q.selections = append(q.selections, c)
	return c
}

func (q *leaderState) forgetSelection(c *selection) {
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

// addAll adds every position that a lane has used.
func (c *selection) addAll(l *lane) { c.lanes[l] = &selected{positions: positionsBelow(l.Next())} }

// copyFrom fills an empty selection.
func (c *selection) copyFrom(other *selection) {
	maps.Copy(c.moving, other.moving)
	c.moveBatch, c.movesUnawaited = other.moveBatch, true
	for l, part := range other.lanes {
		c.lanes[l] = &selected{positions: slices.Clone(part.positions)}
	}
}

// noteTaken is told of a message that the courier has taken, in a collection with a number.
func (l *lane) noteTaken(position uint64, m message.Stored, moveBatch uint64) {
	for _, c := range l.owner.selections {
		part := c.lanes[l]
		if part == nil || position < part.from || !part.has(position) || c.heldOnly && !l.held() {
			continue
		}
		if c.moveBatch != moveBatch {
			clear(c.moving)
		}
		c.moving[m.IDAt(l.Lane, position)] = true
		c.moveBatch, c.movesUnawaited, part.disturbed = moveBatch, true, true
	}
}

// noteArrival is told of the message that has just been appended to a lane.
func (l *lane) noteArrival(m message.Stored) {
	id := m.Extras().ID
	if id == (message.LocalID{}) { // it is new to the queue
		return
	}
	for _, c := range l.owner.selections {
		if c.moving[id] {
			delete(c.moving, id)
			c.add(l, l.Next()-1)
		}
	}
}
