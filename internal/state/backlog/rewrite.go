package backlog

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A Rewrite reads some of a stream's extents, and writes one pack with what a [Filter] leaves of them. Neighbours that have
// become small are joined. An extent that neither changes nor is joined stays where it is. It counts as a [PackJob].
type Rewrite struct {
	// Next is the offset at which the next rewrite would begin.
	Next uint64

	queue   *Queue
	limits  Queue // has only what withinLimits reads
	sources []rewriteSource
	id      uint64
	size    int64
	writer  *pack.Writer
	joined  []joinedExtent
}

// A Filter says what becomes of a stream's messages.
type Filter struct {
	// Sift judges the message at an offset.
	Sift func(offset uint64, message []byte) (Sifted, error)
	// Gap makes the placeholder for some offsets, which are at most MaxGap.
	Gap    func(offsets uint64, time int64) []byte
	MaxGap uint64
	// Large is the size from which a message is stored apart from its block.
	Large int
}

// Sifted is what is left of a message.
type Sifted struct {
	Message []byte // nil if nothing is, which is so for a placeholder too
	Changed bool
	Span    uint64
	Stamp   int64
}

type rewriteSource struct {
	extentCopy
	start Place
	next  uint64 // the position of the next extent
}

// A joinedExtent takes the place of some sources.
type joinedExtent struct {
	sources  []rewriteSource
	messages []Sifted
	weight   int64
	changed  bool

	made extent
	at   pack.Location
}

// gapWeight is about what a placeholder takes.
const gapWeight = 80

// Rewrites counts the rewrites that a stream has had since it was loaded. After one, a [Place] must be found again by its offset.
func (q *Queue) Rewrites() uint64 { return q.rewrites }

// PlanRewrite plans to rewrite about so many bytes of the extents that have offsets in a range. It stops at the first that is in
// memory only, and returns nil if that leaves none.
func (q *Queue) PlanRewrite(offsets Range, bytes int64) *Rewrite {
	r := &Rewrite{queue: q, limits: Queue{Bytes: q.Bytes, ExtentLimits: q.ExtentLimits}}
	for i := q.searchOffset(offsets.From); i < len(q.extents) && q.extents[i].file != nil && q.startOf(i).Offset < offsets.To && bytes > 0; i++ {
		e, next := q.extents[i], q.startOf(i+1)
		r.sources = append(r.sources, rewriteSource{extentCopy{e, *e}, q.startOf(i), next.Position})
		r.Next, bytes = next.Offset, bytes-int64(e.weight)
	}
	if r.sources == nil {
		return nil
	}
	q.store.lastPack++
	r.id = q.store.lastPack
	return r
}

// Size is the bytes of the pack, once it is written. It is zero if nothing changed.
func (r *Rewrite) Size() int64 { return r.size }

// Run writes the pack. It needs no lock. Install follows a success.
func (r *Rewrite) Run(f Filter) (err error) {
	err = r.filter(f)
	switch {
	case r.writer == nil:
	case err != nil:
		r.writer.Abandon()
	default:
		r.size, err = r.writer.Finish()
	}
	return err
}

func (r *Rewrite) filter(f Filter) error {
	var open, next joinedExtent
	var blocks []*pack.Block // that their messages point into
	defer func() {
		for _, block := range blocks {
			block.Recycle()
		}
	}()
	for _, source := range r.sources {
		e := &source.planned
		block, err := r.queue.store.dir.Read(e.location(), e.span(r.queue))
		if err != nil {
			return err
		}
		blocks, next = append(blocks, block), joinedExtent{messages: next.messages[:0]}
		for at := source.start; at.Position < e.end(); {
			message, _ := block.At(int(at.Position - e.first))
			left, err := f.Sift(at.Offset, message)
			if err != nil {
				return err
			}
			next.add(left, f.MaxGap)
			at = at.After(left.Span)
		}
		if open.sources != nil && !r.canJoin(&open, &next, e) {
			if err := r.write(&open, f); err != nil {
				return err
			}
			for _, written := range blocks[:len(blocks)-1] {
				written.Recycle()
			}
			open, blocks = joinedExtent{messages: open.messages[:0]}, append(blocks[:0], block)
		}
		open.sources = append(open.sources, source)
		for _, left := range next.messages {
			open.add(left, f.MaxGap)
		}
		open.changed = open.changed || next.changed
	}
	return r.write(&open, f)
}

// add makes one placeholder of neighbouring ones.
func (j *joinedExtent) add(left Sifted, maxGap uint64) {
	j.changed = j.changed || left.Changed
	last := len(j.messages) - 1
	switch {
	case left.Message != nil:
		j.weight += int64(len(left.Message))
	case last >= 0 && j.messages[last].Message == nil && j.messages[last].Span+left.Span <= maxGap:
		j.messages[last].Span += left.Span
		return
	default:
		j.weight += gapWeight
	}
	j.messages = append(j.messages, left)
}

func (r *Rewrite) canJoin(open, next *joinedExtent, e *extent) bool {
	weight := open.weight + next.weight
	return weight <= int64(r.queue.store.options.BlockSize) && len(open.messages)+len(next.messages) <= maxPositions &&
		r.limits.withinLimits(weight, open.sources[0].planned.newest, e.newest)
}

func (r *Rewrite) write(j *joinedExtent, f Filter) (err error) {
	if !j.changed && len(j.sources) == 1 {
		return nil
	}
	if r.writer == nil {
		r.writer, err = r.queue.store.dir.Create(r.id, false)
		if err != nil {
			return err
		}
	}
	start, last, n := j.sources[0].start, j.sources[len(j.sources)-1], int32(len(j.messages))
	made := extent{first: start.Position, count: n, live: n, stored: n}
	made.skew, made.newest, made.stampSoFar = start.Skew(), last.planned.newest, last.planned.stampSoFar
	r.writer.BeginBlock(r.queue.Queue, r.queue.Lane, made.first)
	for i, left := range j.messages {
		var apart *pack.Shared
		if left.Message == nil {
			left.Message, left.Stamp = f.Gap(left.Span, made.newest), 0
		} else if len(left.Message) >= f.Large {
			apart = new(pack.Shared)
		}
		r.writer.Add(made.first+uint64(i), left.Message, apart)
		made.weight, made.stamp = made.weight+int32(len(left.Message)), max(made.stamp, left.Stamp)
	}
	r.writer.AddUnused(last.next - made.end())
	r.joined = append(r.joined, joinedExtent{sources: j.sources, made: made, at: r.writer.EndBlock()})
	return nil
}

// Discard leaves the stream as it was, and the new pack as garbage.
func (r *Rewrite) Discard() {
	if r.size > 0 {
		r.queue.store.files[r.id] = &packFile{id: r.id, size: r.size}
	}
}

// Install makes the stream use the new pack. If retention has taken some of the sources meanwhile, what is left of them
// comes back, but stays hidden below First.
func (r *Rewrite) Install() {
	r.Discard()
	q := r.queue
	for _, j := range r.joined {
		left := slices.DeleteFunc(j.sources, func(s rewriteSource) bool { return s.current.live == 0 })
		if len(left) == 0 {
			continue
		}
		lo, made := q.search(left[0].planned.first), j.made
		for _, old := range left {
			q.Bytes -= int64(old.current.weight)
			q.store.discard(old.current)
		}
		q.store.place(&made, j.at)
		q.extents, q.Bytes = slices.Replace(q.extents, lo, lo+len(left), &made), q.Bytes+int64(made.weight)
		if lo == 0 {
			q.frontSkew = made.skew
		}
		q.rewrites++
	}
}
