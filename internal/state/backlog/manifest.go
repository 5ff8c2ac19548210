package backlog

import (
	"fmt"
	"math"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A store's state in a manifest is a batch of these records, whose fields are varints:
//
//	pack     id | size
//	backlog  queue | lane | next position | delivery mark | bytes | expiring
//	extent   queue | lane | first | count | stored | weight | pack | offset | length | words | word ... |
//	         in a stream: newest time | and, unless an earlier release wrote it, skew | latest timestamp
//	limits   queue | lane | bits of size | bits of time      makes the backlog a stream, whose bytes are summed afresh
//	skew     queue | lane | at the front | at the end        of a stream, unless both are zero
//	note     queue | lane | position | returns | death reason | size
//
// An extent comes after its pack, its backlog, that backlog's limits and its earlier extents. Its words are a bitmap of
// the positions that are dead after a restart: removed, never used, or transient. Notes come after all extents. Kinds
// from 16 up are left to the shard.
const (
	kindPack record.Kind = iota + 1
	kindBacklog
	kindExtent
	kindNote
	kindExtentLimits
	kindSkew
)

// Image is the state of a store at one moment, for a manifest.
type Image struct {
	// Flush writes the extents that were dirty to disk. Bytes may be called once it has run.
	Flush      *PackJob
	head, tail []byte // the records before those of the flush, and after
}

// Capture takes an image of the store, and ends it with the caller's own records.
func (s *Store) Capture(own []byte) *Image {
	var image, notes []byte
	for _, file := range s.files {
		if file.extents > 0 {
			image = record.AppendNumbers(image, kindPack, file.id, uint64(file.size))
		}
	}
	for _, q := range s.queues {
		start := len(image)
		image = record.AppendNumbers(image, kindBacklog, q.Queue, q.Lane, q.next, q.Mark, uint64(q.Bytes))
		image = record.End(record.AppendBool(image, q.Expiring), start)
		if q.IsStream() {
			image = AppendExtentLimits(image, kindExtentLimits, q.Key, q.ExtentLimits)
		}
		if q.skew > 0 {
			image = record.AppendNumbers(image, kindSkew, q.Queue, q.Lane, q.frontSkew, q.skew)
		}
		notes = q.AppendNotes(notes, kindNote)
		for _, e := range q.extents {
			if e.file != nil {
				image = appendExtent(image, q, e, e.location())
			}
		}
	}
	return &Image{Flush: s.PlanFlush(), head: image, tail: append(notes, own...)}
}

// Bytes returns the image's records. It needs no lock.
func (i *Image) Bytes() []byte {
	image, j := i.head, i.Flush
	if !j.Empty() {
		image = record.AppendNumbers(image, kindPack, j.id, uint64(j.size))
	}
	for _, p := range j.parts {
		e := p.sources[0].planned
		e.stored, e.weight = p.stored, p.weight
		image = appendExtent(image, p.queue, &e, p.at)
	}
	return append(image, i.tail...)
}

// AppendNote appends a note's record, which has the same fields in a manifest and in the log.
func AppendNote(b []byte, kind record.Kind, key Key, note Note) []byte {
	return record.AppendNumbers(b, kind, key.Queue, key.Lane, note.Position, uint64(note.Returns), uint64(note.DeathReason), uint64(note.Size))
}

// ReadNote reads the fields of a note's record that follow its key.
func ReadNote(fields *record.Reader) Note {
	return Note{fields.Uint(), uint32(fields.UpTo(math.MaxUint32)), uint8(fields.UpTo(math.MaxUint8)), fields.UpTo(math.MaxInt32)}
}

// AppendExtentLimits appends a record of extent limits, which has the same fields in a manifest and in the log.
func AppendExtentLimits(b []byte, kind record.Kind, key Key, limits ExtentLimits) []byte {
	return record.AppendNumbers(b, kind, key.Queue, key.Lane, uint64(limits.SizeBits), uint64(limits.TimeBits))
}

// ReadExtentLimits reads the fields of such a record that follow its key.
func ReadExtentLimits(fields *record.Reader) ExtentLimits {
	return ExtentLimits{uint8(fields.UpTo(coarsest)), uint8(fields.UpTo(coarsest))}
}

func readKey(fields *record.Reader) Key { return Key{fields.Uint(), fields.Uint()} }

func appendExtent(image []byte, q *Queue, e *extent, at pack.Location) []byte {
	dead := e.dead
	if e.transient != nil {
		dead = union(dead, e.transient)
		if dead.count() == int(e.count) {
			return image
		}
	}
	start := len(image)
	image = record.AppendNumbers(image, kindExtent, q.Queue, q.Lane, e.first, uint64(e.count), uint64(e.stored), uint64(e.weight),
		at.Pack, uint64(at.Offset), uint64(at.Length))
	image = dead.appendTo(image)
	if e.newest != 0 {
		image = record.AppendUints(image, uint64(e.newest), e.skew, uint64(e.stamp))
	}
	return record.End(image, start)
}

// Restore loads the next record of an image. It checks that the packs which are named exist.
func (s *Store) Restore(kind record.Kind, fields *record.Reader) error {
	switch kind {
	case kindPack:
		return s.restorePack(fields)
	case kindBacklog:
		key := readKey(fields)
		if s.queues[key] != nil {
			return record.ErrMalformed
		}
		q := s.Create(key)
		q.next, q.Mark, q.Bytes, q.Expiring = fields.Uint(), fields.Uint(), int64(fields.Uint()), fields.Bool()
	case kindExtent:
		return s.restoreExtent(fields)
	case kindNote, kindExtentLimits, kindSkew:
		q := s.queues[readKey(fields)]
		switch {
		case q == nil:
			return record.ErrMalformed
		case kind == kindNote:
			q.Annotate(ReadNote(fields))
		case kind == kindExtentLimits:
			q.ExtentLimits, q.Bytes = ReadExtentLimits(fields), 0
		default:
			q.frontSkew, q.skew = fields.Uint(), fields.Uint()
		}
	default:
		return record.UnknownKind(kind)
	}
	return fields.Done()
}

func (s *Store) restorePack(fields *record.Reader) error {
	id, size := fields.Uint(), int64(fields.UpTo(math.MaxInt))
	if err := fields.Done(); err != nil {
		return err
	}
	if s.options.ReadOnly {
		s.files[id] = &packFile{id: id, size: size}
		return nil
	}
	if s.files[id] == nil {
		return fmt.Errorf("%s is %w", s.dir.Path(id), record.ErrMissing)
	}
	s.files[id].size = size
	return s.dir.Check(id, size)
}

// readExtent reads an extent's record up to its bitmap.
func readExtent(fields *record.Reader) (Key, *extent, pack.Location) {
	key := readKey(fields)
	e := &extent{first: fields.Uint(), count: int32(fields.UpTo(maxPositions))}
	e.stored, e.weight = int32(fields.UpTo(int(e.count))), int32(fields.UpTo(math.MaxInt32))
	return key, e, pack.Location{Pack: fields.Uint(), Offset: int64(fields.UpTo(math.MaxInt)), Length: fields.UpTo(math.MaxInt32)}
}

func (s *Store) restoreExtent(fields *record.Reader) error {
	key, e, at := readExtent(fields)
	q := s.queues[key]
	for range fields.UpTo(maxPositions / 64) {
		e.dead = append(e.dead, fields.Uint())
	}
	if fields.Len() > 0 {
		e.newest = int64(fields.UpTo(math.MaxInt))
	}
	e.stamp = e.newest
	if fields.Len() > 0 {
		e.skew, e.stamp = fields.Uint(), int64(fields.UpTo(math.MaxInt))
	}
	e.live = e.count - int32(e.dead.count())

	file := s.files[at.Pack]
	if fields.Done() != nil || q == nil || file == nil || at.Offset > file.size-int64(at.Length) ||
		e.live <= 0 || e.live > e.stored || e.dead.length() > int(e.count) ||
		e.first > q.next || e.end() > q.next || q.search(e.first) < len(q.extents) {
		return record.ErrMalformed
	}
	e.stampSoFar = e.stamp
	if !q.Empty() {
		e.stampSoFar = max(e.stamp, q.extents[len(q.extents)-1].stampSoFar)
	}
	s.place(e, at)
	q.extents = append(q.extents, e)
	if q.IsStream() {
		q.Bytes += int64(e.weight)
	}
	return nil
}

// QueueOfRecord reads the id of the queue that a record of a manifest is about, if it is about one.
func QueueOfRecord(kind record.Kind, fields *record.Reader) (id uint64, about bool) {
	return fields.Uint(), kind != kindPack
}
