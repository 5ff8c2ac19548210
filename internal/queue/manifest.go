package queue

import (
	"fmt"
	"math"

	"github.com/usagi-mq/usagi/internal/pack"
	"github.com/usagi-mq/usagi/internal/record"
)

// A store's state in a manifest is a batch of these records, whose fields are varints:
//
//	pack     id | size
//	queue    id | next position | delivery mark
//	extent   queue | first | count | stored | weight | pack | offset | length | words | word ...
//
// An extent follows its queue, its pack and the queue's earlier extents. Its words are a bitmap of
// the positions that are dead after a restart: settled, never used, or transient.
const (
	kindPack record.Kind = iota + 1
	kindQueue
	kindExtent
)

// Image encodes the store, but for its dirty extents. Plan a flush in the same breath, and once
// that has run, its AppendImage supplies them.
func (s *Store) Image() []byte {
	var image []byte
	for _, file := range s.files {
		if file.extents > 0 {
			image = record.AppendNumbers(image, kindPack, file.id, uint64(file.size))
		}
	}
	for _, q := range s.queues {
		image = record.AppendNumbers(image, kindQueue, q.ID, q.next, q.Mark)
		for _, e := range q.extents {
			if e.file != nil {
				image = appendExtent(image, q, e, e.location())
			}
		}
	}
	return image
}

// AppendImage completes the Image that was taken when this flush was planned. It needs no lock.
func (j *Job) AppendImage(image []byte) []byte {
	if !j.Empty() {
		image = record.AppendNumbers(image, kindPack, j.id, uint64(j.size))
	}
	for _, p := range j.parts {
		e := p.sources[0].then
		e.stored, e.weight = p.stored, p.weight
		image = appendExtent(image, p.queue, &e, p.at)
	}
	return image
}

func appendExtent(image []byte, q *Queue, e *extent, at pack.Location) []byte {
	dead := e.dead
	if e.transient != nil {
		if dead = union(dead, e.transient); dead.count() == int(e.count) {
			return image
		}
	}
	start := len(image)
	image = record.AppendNumbers(image, kindExtent, q.ID, e.first, uint64(e.count), uint64(e.stored), uint64(e.weight),
		at.Pack, uint64(at.Offset), uint64(at.Length))
	return record.End(dead.appendTo(image), start)
}

// Restore fills an empty store from an image, and checks that the packs which it names are there.
func (s *Store) Restore(image []byte) error {
	return record.Each(image, func(kind record.Kind, fields *record.Reader) error {
		switch kind {
		case kindPack:
			id, size := fields.Uint(), int64(fields.UpTo(math.MaxInt))
			if err := fields.Done(); err != nil {
				return err
			}
			if s.files[id] == nil {
				return fmt.Errorf("%s is missing", s.dir.Path(id))
			}
			s.files[id].size = size
			return s.dir.Check(id, size)
		case kindQueue:
			q := s.Create(fields.Uint())
			q.next, q.Mark = fields.Uint(), fields.Uint()
			return fields.Done()
		case kindExtent:
			return s.restoreExtent(fields)
		}
		return record.UnknownKind(kind)
	})
}

func (s *Store) restoreExtent(fields *record.Reader) error {
	q := s.queues[fields.Uint()]
	e := &extent{first: fields.Uint(), count: int32(fields.UpTo(maxPositions))}
	e.stored, e.weight = int32(fields.UpTo(int(e.count))), int32(fields.UpTo(math.MaxInt32))
	at := pack.Location{Pack: fields.Uint(), Offset: int64(fields.UpTo(math.MaxInt)), Length: fields.UpTo(math.MaxInt32)}
	for range fields.UpTo(maxPositions / 64) {
		e.dead = append(e.dead, fields.Uint())
	}
	e.live = e.count - int32(e.dead.count())

	file := s.files[at.Pack]
	if fields.Done() != nil || q == nil || file == nil || at.Offset > file.size-int64(at.Length) ||
		e.live <= 0 || e.live > e.stored || e.dead.length() > int(e.count) ||
		e.first > q.next || e.end() > q.next || q.search(e.first) < len(q.extents) {
		return record.ErrMalformed
	}
	s.place(e, at)
	q.extents = append(q.extents, e)
	return nil
}
