package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// relocationState says how far a queue has come in relocating. Everything goes through the outbox, so each step is
// taken exactly once, whoever leads either shard. relocate.go drives the steps.
//
// While it is copied the queue stays in use (relocate_copy.go). When little is left it is sealed, the rest is copied, and it
// is relocated: the other shard starts serving it. What remains here gives back or passes on whatever still comes for it
// (redirect.go), for as long as the queue exists.
type relocationState struct {
	number    uint64 // the catalog's number for its latest relocation, to or from here
	to        uint32
	stage     stage
	arriving  bool
	arrivedBy uint64 // the number of the relocation that last brought it here
	// keptPositions says that its messages have the same positions in the shard that it has left for.
	keptPositions bool
}

type stage uint8

// The stages are stored. Format version 1 copied a queue to other positions, and only while it was dormant. A relocation that
// it left in one of its two stages begins again.
const (
	notRelocating stage = iota
	copyingV1
	pausedV1
	relocated
	copying
)

func (t relocationState) servesHere() bool {
	return t.stage != pausedV1 && t.stage != relocated && !t.arriving
}

func appendRelocation(b []byte, kind record.Kind, id uint64, t relocationState) []byte {
	start := len(b)
	b = record.AppendBool(record.AppendNumbers(b, kind, id, t.number, uint64(t.to), uint64(t.stage)), t.arriving)
	if t.arrivedBy != 0 || t.keptPositions {
		b = record.AppendBool(record.AppendUint(b, t.arrivedBy), t.keptPositions)
	}
	return record.End(b, start)
}

func readRelocation(fields *record.Reader) relocationState {
	t := relocationState{number: fields.Uint(), to: uint32(fields.UpTo(math.MaxUint32)), stage: stage(fields.UpTo(int(copying))), arriving: fields.Bool()}
	if fields.Len() > 0 {
		t.arrivedBy, t.keptPositions = fields.Uint(), fields.Bool()
	}
	return t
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
	next := readRelocation(fields)
	if q == nil {
		return fields.Done()
	}
	next.arrivedBy = q.relocation.arrivedBy
	switch {
	case next.stage == notRelocating, next.stage == copying:
		q.relocation = next
		for _, l := range q.allLanes() {
			l.copied = 0
		}
		if s.replicated() && !q.serving {
			s.reconcile(q.id)
		}
	case next.stage != relocated:
		q.relocation = next
	case q.uncopied() == 0: // or else more has come since this was proposed
		next.keptPositions = q.relocation.stage == copying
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

// uncopiedBytes estimates what is left to copy, and stops counting once that is more than enough.
func (q *replicatedState) uncopiedBytes(enough int64) (bytes int64) {
	for _, l := range q.allLanes() {
		bytes += l.WeightFrom(l.copied, enough-bytes)
	}
	return bytes
}

// dropCopy empties a queue that has relocated, or is to arrive afresh. A stream starts again, to keep its offsets.
func (s *Shard) dropCopy(q *liveQueue) {
	for _, l := range q.allLanes() {
		l.Remove(backlog.Range{To: l.Next()})
		l.Bytes, l.copied = 0, 0
		if l.held() {
			s.dropLane(l)
		} else if l.IsStream() {
			s.resetLane(l)
		}
	}
	s.dropOwnState(q)
}

// dropOwnState drops what appendOwnState encodes.
func (s *Shard) dropOwnState(q *liveQueue) {
	for group := range q.offsets {
		s.removeOffset(q, group)
	}
	q.streamState, q.dedup = streamState{}, nil
	delete(s.enlistedStreams, q.id)
}

func (s *Shard) applyRelocateIn(q *liveQueue, fields *record.Reader) error {
	if !s.replicated() {
		return record.ErrMalformed // queues relocate only in a cluster
	}
	if next := readRelocation(fields); next.arriving {
		q.relocation.number, q.relocation.arriving = next.number, true // the stage stays, so what it still forwards comes back in order
	} else {
		q.relocation, q.relocation.arrivedBy = next, next.number
		s.reconcile(q.id)
	}
	return fields.Done()
}
