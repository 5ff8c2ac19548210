package backlog

import (
	"slices"

	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A Note is what must survive a restart about a rejected or returned message. It lasts until the message is removed.
type Note struct {
	Position uint64
	Returns  uint32
	// DeathReason, if not zero, says that the message is on its way out of the queue, and why.
	DeathReason uint8
	Size        int // of its body
}

// Annotate stores a note, replacing any earlier one, if its message still exists.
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

// AppendNotes appends a record of a kind for each note.
func (q *Queue) AppendNotes(b []byte, kind record.Kind) []byte {
	if q.notes != nil {
		q.notes.Ascend(func(note Note) bool {
			b = AppendNote(b, kind, q.Key, note)
			return true
		})
	}
	return b
}

// ResetCursor forgets what has been taken, as after a replay. Rewind must follow before anything is taken again.
func (q *Queue) ResetCursor() {
	q.cursor, q.reading, q.requeued, q.withdrawn, q.untaken = 0, nil, nil, nil, 0
}

// Rewind makes all stored messages ready, for a restart or a new leader, when no consumer has any. Messages whose notes
// have a DeathReason are left taken instead, and those notes are returned.
func (q *Queue) Rewind() (leaving []Note) {
	q.ResetCursor()
	q.deliveredBelow = min(q.Mark, q.next)
	for _, e := range q.extents {
		q.untaken += int(e.live)
	}
	if q.notes == nil {
		return nil
	}
	// Every live message up to the last note was unsettled before the restart, which bounds this list.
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
