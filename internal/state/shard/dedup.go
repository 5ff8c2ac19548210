package shard

import "github.com/usagi-mq/usagi/internal/format/record"

// DedupID is a digest of the value by which a message is de-duplicated.
type DedupID [16]byte

// A dedupWindow holds the de-duplication ids that a queue has seen lately. An id counts once its message is submitted,
// but survives a crash only together with that message: otherwise the publisher's retry would be dropped.
type dedupWindow struct {
	entries []dedupEntry       // oldest first
	first   uint64             // the number of entries[0]
	numbers map[DedupID]uint64 // the number of each id's latest entry
}

type dedupEntry struct {
	id     DedupID
	time   int64
	logged bool
}

func (w *dedupWindow) find(id DedupID) *dedupEntry {
	if w == nil {
		return nil
	}
	if number, ok := w.numbers[id]; ok {
		return &w.entries[number-w.first]
	}
	return nil
}

func (q *replicatedState) addDedupEntry(entry dedupEntry) {
	if q.dedup == nil {
		q.dedup = &dedupWindow{numbers: map[DedupID]uint64{}}
	}
	w := q.dedup
	w.numbers[entry.id] = w.first + uint64(len(w.entries))
	w.entries = append(w.entries, entry)
}

// expireDedup forgets the ids that are too old or too many.
func (q *liveQueue) expireDedup(now int64) {
	w, limits := q.dedup, q.Deduplication
	if w == nil || q.Definition == unknownDefinition {
		return
	}
	for limits != nil && len(w.entries) > 0 && (int64(len(w.entries)) > limits.Size || now-w.entries[0].time > limits.TTL) {
		if id := w.entries[0].id; w.numbers[id] == w.first {
			delete(w.numbers, id)
		}
		w.entries, w.first = w.entries[1:], w.first+1
	}
	if limits == nil || len(w.entries) == 0 {
		q.dedup = nil
	}
}

// findOriginal returns the entry of which a message is a duplicate, or nil.
func (s *Shard) findOriginal(q *liveQueue, g *guard) *dedupEntry {
	if !g.hasID {
		return nil
	}
	q.expireDedup(s.now())
	return q.dedup.find(g.id)
}

func (s *Shard) recordDedupID(q *liveQueue, id DedupID, persistent bool) {
	entry := dedupEntry{id: id, time: s.now()}
	q.addDedupEntry(entry)
	if persistent {
		s.records = appendDedup(s.records, q.id, entry)
	}
}

func (s *Shard) applyDedup(q *liveQueue, fields *record.Reader) error {
	entry := dedupEntry{time: int64(fields.Uint()), logged: true}
	copy(entry.id[:], fields.Take(len(entry.id)))
	if q == nil {
		return fields.Done()
	}
	if known := q.dedup.find(entry.id); known != nil && known.time == entry.time {
		known.logged = true
	} else if !q.serving {
		q.addDedupEntry(entry)
		q.expireDedup(entry.time)
	}
	return fields.Done()
}

// logged iterates over the entries that are in the log, oldest first. The window may be nil.
func (w *dedupWindow) logged(yield func(dedupEntry) bool) {
	for i := 0; w != nil && i < len(w.entries); i++ {
		if w.entries[i].logged && !yield(w.entries[i]) {
			return
		}
	}
}
