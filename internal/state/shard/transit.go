package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A queue goes to another shard through the outbox, so each step is taken exactly once, whoever leads
// either. This file has the state of that and its records; leave.go drives it.
//
// A stream's history is copied first, while it is in use. Then the queue is fenced: it is dormant, but
// still takes messages. When all are copied it is gone, and comes to life in the other shard. What
// remains here passes on whatever still comes for it, for as long as the queue exists.
type transit struct {
	move     uint64 // the catalog's number for its latest move, to or from here
	to       uint32
	stage    stage
	arriving bool
}

type stage uint8

const (
	staying stage = iota
	copying
	fenced
	gone
)

func (t transit) servesHere() bool { return t.stage < fenced && !t.arriving }

func appendTransit(b []byte, kind record.Kind, id uint64, t transit) []byte {
	start := len(b)
	return record.End(record.AppendBool(record.AppendNumbers(b, kind, id, t.move, uint64(t.to), uint64(t.stage)), t.arriving), start)
}

func readTransit(fields *record.Reader) transit {
	return transit{fields.Uint(), uint32(fields.UpTo(math.MaxUint32)), stage(fields.UpTo(int(gone))), fields.Bool()}
}

// appendTransits encodes them for a manifest.
func (s *Shard) appendTransits(image []byte) []byte {
	for _, q := range s.queues {
		if q.transit.move == 0 {
			continue
		}
		image = appendTransit(image, kindTransit, q.id, q.transit)
		for _, l := range q.allLanes() {
			if l.copied > 0 {
				image = record.AppendNumbers(image, kindCopied, q.id, l.Lane, l.copied)
			}
		}
	}
	return image
}

func (s *Shard) applyLeave(q *liveQueue, fields *record.Reader) error {
	switch next := readTransit(fields); {
	case q == nil:
	case next.stage != gone:
		q.transit = next
	case q.uncopied() == 0: // or else more has come since this was proposed
		q.transit = next
		s.vacate(q)
		s.applyForward(next.to, appendTransit(nil, kindArrive, q.id, transit{move: next.move}))
	}
	return fields.Done()
}

func (q *liveQueue) uncopied() (positions uint64) {
	for _, l := range q.allLanes() {
		positions += l.Next() - min(l.copied, l.Next())
	}
	return positions
}

// vacate empties a queue that has gone. Should it come back, no late ack may find another message at
// the old position, but a stream's offsets must be what they are elsewhere.
func (s *Shard) vacate(q *liveQueue) {
	for _, l := range q.allLanes() {
		l.Settle(backlog.Range{To: l.Next()})
		l.Bytes, l.copied = 0, 0
		if l.held() {
			s.dropLane(l)
		} else if l.IsStream() {
			s.store.Drop(l.Queue)
			q.lanes = q.lanes[:len(q.lanes)-1]
			s.newLane(q, 0)
		}
	}
	for group := range q.bookmarks {
		s.removeBookmark(q, group)
	}
	q.producers, q.window = nil, nil
}

func (s *Shard) applyArrive(q *liveQueue, fields *record.Reader) error {
	if !s.replicated() {
		return record.ErrMalformed // queues move only in a cluster
	}
	if next := readTransit(fields); next.arriving {
		q.transit.move, q.transit.arriving = next.move, true // what it passes on meanwhile comes back in its turn
	} else {
		q.transit = next
		s.reconcile(q.id)
	}
	return fields.Done()
}

func appendCopy(b []byte, kind record.Kind, key backlog.Key, stored message.Stored) []byte {
	_, _, body := stored.Parts()
	b, start := record.Begin(b, kind)
	b = appendTarget(record.AppendUint(b, 1), key, true)
	return record.End(append(record.AppendUint(b, uint64(len(body))), stored...), start)
}

// applyHistory is for the message that has just been imported.
func (l *lane) applyHistory(fields *record.Reader) {
	note := backlog.ReadNote(fields)
	note.Position, l.Mark = l.Next()-1, l.Next()
	if note.Returns > 0 || note.DeathReason != 0 {
		l.Annotate(note)
	}
}
