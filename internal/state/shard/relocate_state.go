package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// relocationState says how far a queue has come in relocating. Everything goes through the outbox, so each step is
// taken exactly once, whoever leads either shard. relocate.go drives the steps.
//
// While copying, a stream's messages are copied and it stays in use. Then the queue is paused: it is dormant, but still
// stores what is published. When all is copied it is relocated, and the other shard starts serving it. What remains
// here forwards whatever still comes for it, for as long as the queue exists.
type relocationState struct {
	number   uint64 // the catalog's number for its latest relocation, to or from here
	to       uint32
	stage    stage
	arriving bool
}

type stage uint8

const (
	notRelocating stage = iota
	copying
	paused
	relocated
)

func (t relocationState) servesHere() bool { return t.stage < paused && !t.arriving }

func appendRelocation(b []byte, kind record.Kind, id uint64, t relocationState) []byte {
	start := len(b)
	return record.End(record.AppendBool(record.AppendNumbers(b, kind, id, t.number, uint64(t.to), uint64(t.stage)), t.arriving), start)
}

func readRelocation(fields *record.Reader) relocationState {
	return relocationState{fields.Uint(), uint32(fields.UpTo(math.MaxUint32)), stage(fields.UpTo(int(relocated))), fields.Bool()}
}

// appendRelocations encodes the queues' relocation states for a manifest.
func (s *Shard) appendRelocations(image []byte) []byte {
	for _, q := range s.queues {
		if q.relocation.number == 0 {
			continue
		}
		image = appendRelocation(image, kindRelocation, q.id, q.relocation)
		for _, l := range q.allLanes() {
			if l.copied > 0 {
				image = record.AppendNumbers(image, kindCopied, q.id, l.Lane, l.copied)
			}
		}
	}
	return image
}

func (s *Shard) applyRelocateOut(q *liveQueue, fields *record.Reader) error {
	switch next := readRelocation(fields); {
	case q == nil:
	case next.stage != relocated:
		q.relocation = next
	case q.uncopied() == 0: // or else more has come since this was proposed
		q.relocation = next
		s.dropCopy(q)
		s.applyForward(next.to, appendRelocation(nil, kindRelocateIn, q.id, relocationState{number: next.number}))
	}
	return fields.Done()
}

func (q *replicatedState) uncopied() (positions uint64) {
	for _, l := range q.allLanes() {
		positions += l.Next() - min(l.copied, l.Next())
	}
	return positions
}

// dropCopy empties a queue that has relocated, or whose arrival is cancelled. Positions are not reused, so that if the
// queue comes back no late ack hits another message. A stream starts afresh, to keep its offsets.
func (s *Shard) dropCopy(q *liveQueue) {
	for _, l := range q.allLanes() {
		l.Remove(backlog.Range{To: l.Next()})
		l.Bytes, l.copied = 0, 0
		if l.held() {
			s.dropLane(l)
		} else if l.IsStream() {
			s.store.Drop(l.Queue)
			q.lanes = q.lanes[:len(q.lanes)-1]
			s.newLane(q, 0)
		}
	}
	for group := range q.offsets {
		s.removeOffset(q, group)
	}
	q.producers, q.dedup = nil, nil
}

func (s *Shard) applyRelocateIn(q *liveQueue, fields *record.Reader) error {
	if !s.replicated() {
		return record.ErrMalformed // queues relocate only in a cluster
	}
	if next := readRelocation(fields); next.arriving {
		q.relocation.number, q.relocation.arriving = next.number, true // the stage stays, so what it still forwards comes back in order
	} else {
		q.relocation = next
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

// applyImportNote marks the message that has just been imported as possibly delivered, and restores its note.
func (l *lane) applyImportNote(fields *record.Reader) {
	note := backlog.ReadNote(fields)
	note.Position, l.Mark = l.Next()-1, l.Next()
	if note.Returns > 0 || note.DeathReason != 0 {
		l.Annotate(note)
	}
}
