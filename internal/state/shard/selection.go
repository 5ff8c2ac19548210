package shard

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// A selection is a set of a queue's messages, by location. While it is in its queue's list, it follows a message that
// the mover puts in another lane of the queue.
type selection struct {
	// lanes is keyed by pointer, since a lane that is created again may reuse its positions.
	lanes map[*lane]*selected
	// heldOnly keeps it from following a message that was ready, and is retried or parked.
	heldOnly bool

	// moving has the selected messages that the mover took in the MoveBatch numbered moveBatch, until they arrive.
	// Those that leave the queue instead are forgotten at the next batch, by when the mover has finished with this one.
	moving    map[message.LocalID]bool
	moveBatch uint64
	// movesUnawaited says that the mover has taken some since the scan last waited for it.
	movesUnawaited bool
}

// selected is a selection's part of one lane.
type selected struct {
	positions
	from uint64 // those below have been dealt with
	// disturbed is set whenever the mover takes a selected message that has not been dealt with.
	disturbed bool
}

// newSelection adds an empty selection to the queue's list.
func (q *leaderState) newSelection() *selection {
	sel := &selection{lanes: map[*lane]*selected{}, moving: map[message.LocalID]bool{}}
	q.selections = append(q.selections, sel)
	return sel
}

func (q *leaderState) forgetSelection(sel *selection) {
	q.selections = slices.DeleteFunc(q.selections, func(other *selection) bool { return other == sel })
}

func (sel *selection) add(l *lane, position uint64) {
	part := sel.lanes[l]
	if part == nil {
		part = new(selected)
		sel.lanes[l] = part
	}
	part.positions = part.with(position)
}

// addAll adds every position that a lane has used.
func (sel *selection) addAll(l *lane) { sel.lanes[l] = &selected{positions: positionsBelow(l.Next())} }

// copyFrom fills an empty selection.
func (sel *selection) copyFrom(other *selection) {
	maps.Copy(sel.moving, other.moving)
	sel.moveBatch, sel.movesUnawaited = other.moveBatch, true
	for l, part := range other.lanes {
		sel.lanes[l] = &selected{positions: slices.Clone(part.positions)}
	}
}

// noteTaken tells the queue's selections that the mover has taken a message.
func (l *lane) noteTaken(position uint64, m message.Stored, moveBatch uint64) {
	for _, sel := range l.owner.selections {
		part := sel.lanes[l]
		if part == nil || position < part.from || !part.has(position) || sel.heldOnly && !l.held() {
			continue
		}
		if sel.moveBatch != moveBatch {
			clear(sel.moving)
		}
		sel.moving[m.IDAt(l.Lane, position)] = true
		sel.moveBatch, sel.movesUnawaited, part.disturbed = moveBatch, true, true
	}
}

// noteArrival tells the queue's selections of the message that has just been appended to a lane.
func (l *lane) noteArrival(m message.Stored) {
	id := m.Extras().ID
	if id == (message.LocalID{}) { // it is new to the queue
		return
	}
	for _, sel := range l.owner.selections {
		if sel.moving[id] {
			delete(sel.moving, id)
			sel.add(l, l.Next()-1)
		}
	}
}
