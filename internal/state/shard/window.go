package shard

import "github.com/usagi-mq/usagi/internal/format/record"

// DedupID is a digest of the value by which a message is de-duplicated.
type DedupID [16]byte

// A window holds the ids that a queue has seen lately. An id counts from the moment that its message
// is submitted, but outlives a crash only along with that message: were it to survive alone, the
// publisher's retry would be dropped.
type window struct {
	sightings []sighting         // oldest first
	first     uint64             // the number of sightings[0]
	numbers   map[DedupID]uint64 // of each id's latest sighting
}

type sighting struct {
	id     DedupID
	time   int64
	logged bool
}

func (w *window) find(id DedupID) *sighting {
	if w == nil {
		return nil
	}
	if number, ok := w.numbers[id]; ok {
		return &w.sightings[number-w.first]
	}
	return nil
}

func (q *liveQueue) sight(seen sighting) {
	if q.window == nil {
		q.window = &window{numbers: map[DedupID]uint64{}}
	}
	w := q.window
	w.numbers[seen.id] = w.first + uint64(len(w.sightings))
	w.sightings = append(w.sightings, seen)
}

// slideWindow forgets the ids that are too old or too many.
func (q *liveQueue) slideWindow(now int64) {
	w, limits := q.window, q.Deduplication
	if w == nil || q.Definition == recovering {
		return
	}
	for limits != nil && len(w.sightings) > 0 && (int64(len(w.sightings)) > limits.Size || now-w.sightings[0].time > limits.TTL) {
		if id := w.sightings[0].id; w.numbers[id] == w.first {
			delete(w.numbers, id)
		}
		w.sightings, w.first = w.sightings[1:], w.first+1
	}
	if limits == nil || len(w.sightings) == 0 {
		q.window = nil
	}
}

// original returns the sighting of which a message is a duplicate, or nil.
func (s *Shard) original(q *liveQueue, g *guard) *sighting {
	if !g.hasID {
		return nil
	}
	q.slideWindow(s.now())
	return q.window.find(g.id)
}

func (s *Shard) remember(q *liveQueue, id DedupID, persistent bool) {
	seen := sighting{id: id, time: s.now()}
	q.sight(seen)
	if persistent {
		s.records = appendRemember(s.records, q.id, seen)
	}
}

func (s *Shard) applyRemember(q *liveQueue, fields *record.Reader) error {
	seen := sighting{time: int64(fields.Uint()), logged: true}
	copy(seen.id[:], fields.Take(len(seen.id)))
	if q == nil {
		return fields.Done()
	}
	if known := q.window.find(seen.id); known != nil && known.time == seen.time {
		known.logged = true
	} else if !q.live {
		q.sight(seen)
		q.slideWindow(seen.time)
	}
	return fields.Done()
}

// appendWindow encodes the window for a manifest.
func (q *liveQueue) appendWindow(image []byte) []byte {
	if q.window != nil {
		for _, seen := range q.window.sightings {
			if seen.logged {
				image = appendRemember(image, q.id, seen)
			}
		}
	}
	return image
}
