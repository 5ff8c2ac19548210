package backlog

import (
	"slices"

	"github.com/google/btree"
)

// A Note is what must be remembered, through a restart, about a message that a consumer gave back.
// It lasts until the message is settled.
type Note struct {
	Position uint64
	Returns  uint32
	// DeathReason, if not zero, says that the message is on its way out of the queue, and why.
	DeathReason uint8
	Size        int // of its body
}

// Annotate keeps a note in place of any earlier one, if its message is there.
func (q *Queue) Annotate(note Note) {
	if q.liveExtent(note.Position) == nil {
		return
	}
	if q.notes == nil {
		q.notes = btree.NewG(16, func(a, b Note) bool { return a.Position < b.Position })
	}
	q.notes.ReplaceOrInsert(note)
}

func (q *Queue) forgetNotes(r Range) {
	var removed []Note
	q.notes.AscendRange(Note{Position: r.From}, Note{Position: r.To}, func(note Note) bool {
		removed = append(removed, note)
		return true
	})
	for _, note := range slices.Backward(removed) {
		q.notes.Delete(note)
	}
	if q.notes.Len() == 0 {
		q.notes = nil
	}
}

// NotesFrom gives the notes of the first extent that has messages from a position on, and of the next.
func (q *Queue) NotesFrom(position uint64) map[uint64]Note {
	i := q.search(position)
	if q.notes == nil || i == len(q.extents) {
		return nil
	}
	notes := map[uint64]Note{}
	q.notes.AscendRange(Note{Position: position}, Note{Position: q.extents[min(i+1, len(q.extents)-1)].end()}, func(note Note) bool {
		notes[note.Position] = note
		return true
	})
	return notes
}

// ResetCursor leaves the queue as a replay would: nothing has been taken, and Rewind is to come.
func (q *Queue) ResetCursor() {
	q.cursor, q.reading, q.requeued, q.withdrawn, q.untaken = 0, nil, nil, nil, 0
}

// Rewind makes the stored messages ready, as is due when nobody holds any: after a restart. Those
// with a fate are taken instead, and their notes returned.
func (q *Queue) Rewind() (leaving []Note) {
	q.ResetCursor()
	q.deliveredBelow = min(q.Mark, q.next)
	for _, e := range q.extents {
		q.untaken += int(e.live)
	}
	if q.notes == nil {
		return nil
	}
	// Everything up to the last note had been taken, so there are no more of them than were held.
	var taken []Note
	var item Item
	for last, _ := q.notes.Max(); q.cursor <= last.Position; q.Take() {
		q.head(&item)
		note, _ := q.notes.Get(Note{Position: item.Position})
		note.Position = item.Position
		taken = append(taken, note)
	}
	for _, note := range taken {
		if note.DeathReason != 0 {
			leaving = append(leaving, note)
		} else {
			q.Requeue(note.Position, note.Returns)
		}
	}
	return leaving
}
