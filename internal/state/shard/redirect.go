package shard

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// redirectDeduplicated forwards messages with de-duplication ids to the new shard of a queue that has relocated. Other
// messages for such a queue are forwarded as they are applied, which is after admission, when the ids are lost. Only
// the new shard can recognise a duplicate, so these go earlier, with their ids.
func (s *Shard) redirectDeduplicated(b *Batch) {
	for {
		i := slices.IndexFunc(b.guards, func(g guard) bool {
			q := s.lookup(g.target.Queue)
			return g.hasID && q != nil && q.relocation.stage == relocated
		})
		if i < 0 {
			return
		}
		id := b.guards[i].target.Queue
		s.proposeToOutbox(s.lookup(id).relocation.to, b.extract(id).Encode(0))
	}
}

// extract takes one queue's messages out of a batch.
func (b *Batch) extract(id uint64) *Batch {
	taken, guards := &Batch{Mode: Forced}, map[int]guard{} // by offset
	b.guards = slices.DeleteFunc(b.guards, func(g guard) bool {
		guards[g.offset] = g
		return g.target.Queue == id
	})
	for rest := b.records; len(rest) > 0; {
		var kind record.Kind
		var payload []byte
		kind, payload, rest, _ = record.Next(rest)
		if kind != kindEnqueue { // the batch made them itself
			continue
		}
		fields := record.NewReader(payload)
		for range fields.Count() {
			offset := len(b.records) - len(rest) - fields.Len()
			key, _ := readTarget(&fields)
			if key.Queue != id {
				continue
			}
			stored, g := enqueued(payload), guards[offset]
			m, extras := stored.Message(), stored.Extras()
			if extras.Any() {
				m.Extras = &extras
			}
			var check Check
			b.records[offset] |= flagVoid
			if g.hasID {
				check.ID = &g.id
			}
			taken.Enqueue(&m, []Target{{Key: key, Persistent: true, GuardFlags: GuardFlags{Guarded: g.hasID}}}, check)
		}
	}
	return taken
}
