package backlog

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// PackJob writes one pack: from memory for a flush, or from other packs for a compaction. Queues go
// on changing while it runs, so it works from copies, and Install brings its result up to date.
type PackJob struct {
	store *Store
	id    uint64
	size  int64
	parts []part
}

// A part turns neighbouring extents of a queue into one new block.
type part struct {
	queue   *Queue
	sources []extentCopy
	unused  uint64 // the positions that follow them and have no extent

	at             pack.Location
	stored, weight int32
}

// An extentCopy is an extent, and a copy of it as it was when the job was planned.
type extentCopy struct {
	current *extent
	planned extent
}

// PlanFlush returns a job that moves every dirty extent to disk.
func (s *Store) PlanFlush() *PackJob {
	job := &PackJob{store: s}
	for _, q := range s.queues {
		dirty := len(q.extents)
		for dirty > 0 && q.extents[dirty-1].file == nil {
			dirty--
		}
		for i := dirty; i < len(q.extents); i++ {
			job.add(q, q.extents[i:i+1])
		}
	}
	return job
}

func (j *PackJob) add(q *Queue, run []*extent) {
	if len(j.parts) == 0 {
		j.store.lastPack++
		j.id = j.store.lastPack
	}
	sources := make([]extentCopy, len(run))
	for i, e := range run {
		e.sealed, e.pinned = true, e.file == nil
		sources[i] = extentCopy{e, *e}
		sources[i].planned.dead = slices.Clone(e.dead)
	}
	j.parts = append(j.parts, part{queue: q, sources: sources, unused: q.unusedAfter(run[len(run)-1])})
}

// Empty says that there is nothing to write.
func (j *PackJob) Empty() bool { return len(j.parts) == 0 }

// Size is the bytes of the pack, once it is written.
func (j *PackJob) Size() int64 { return j.size }

// Run writes the pack. It needs no lock. Install follows a success, and Cancel a failure.
func (j *PackJob) Run() error {
	if j.Empty() {
		return nil
	}
	w, err := j.store.dir.Create(j.id, j.isCold())
	if err != nil {
		return err
	}
	for i := range j.parts {
		p := &j.parts[i]
		w.BeginBlock(p.queue.Queue, p.queue.Lane, p.sources[0].planned.first)
		for k := range p.sources {
			if err := p.copyLive(w, &p.sources[k].planned); err != nil {
				w.Abandon()
				return err
			}
		}
		w.AddUnused(p.unused)
		p.at = w.EndBlock()
	}
	j.size, err = w.Finish()
	return err
}

// isCold says that the job is large and mostly of streams, so its pack is unlikely to be read soon. A stream's
// consumers have usually had these messages already, whereas a queue's messages reach the disk because theirs have not.
func (j *PackJob) isCold() bool {
	var all, streamed int64
	for _, p := range j.parts {
		for _, s := range p.sources {
			all += int64(s.planned.weight)
			if s.planned.newest != 0 {
				streamed += int64(s.planned.weight)
			}
		}
	}
	return streamed > all/2 && streamed >= coldBlocks*int64(j.store.options.BlockSize)
}

const coldBlocks = 8

func (p *part) copyLive(w *pack.Writer, e *extent) error {
	block := e.block
	if e.file != nil {
		var err error
		block, err = p.queue.store.dir.Read(e.location(), e.span(p.queue))
		if err != nil {
			return err
		}
		defer block.Recycle()
	}
	for index := range int(e.count) {
		if !e.dead.has(index) {
			message, shared := block.At(index)
			w.Add(e.first+uint64(index), message, shared)
			p.stored++
			p.weight += int32(len(message))
		}
	}
	return nil
}

// Cancel leaves the queues as they were.
func (j *PackJob) Cancel() {
	for _, p := range j.parts {
		for _, s := range p.sources {
			s.current.pinned = false
		}
	}
}

// Install makes the queues use the new pack.
func (j *PackJob) Install() {
	if j.Empty() {
		return
	}
	j.Cancel()
	j.store.files[j.id] = &packFile{id: j.id, size: j.size}
	for i := range j.parts {
		j.parts[i].install()
	}
}

func (p *part) install() {
	q, first := p.queue, p.sources[0].planned.first
	last := &p.sources[len(p.sources)-1].planned
	merged := &extent{first: first, count: int32(last.end() - first), stored: p.stored, weight: p.weight, streamIndex: last.streamIndex}
	merged.skew = p.sources[0].planned.skew
	survivors := 0
	for _, s := range p.sources {
		merged.stamp = max(merged.stamp, s.planned.stamp)
		if s.current.live > 0 {
			survivors++
			merged.live += s.current.live
		}
	}
	if survivors == 0 {
		return
	}
	if len(p.sources) == 1 {
		merged.dead, merged.transient = p.sources[0].current.dead, p.sources[0].current.transient
	} else {
		p.mergeBitmaps(merged)
	}
	lo := q.search(first)
	gained := int64(merged.weight)
	for _, old := range q.extents[lo : lo+survivors] {
		gained -= int64(old.weight)
		q.store.discard(old)
	}
	if q.IsStream() {
		q.Bytes += gained
	}
	q.store.place(merged, p.at)
	q.extents = slices.Replace(q.extents, lo, lo+survivors, merged)
	if p.sources[0].planned.file == nil && q.fragments() != nil {
		q.store.fragmented[q] = struct{}{}
	}
}

func (p *part) mergeBitmaps(merged *extent) {
	covered := 0
	for _, s := range p.sources {
		e := s.current
		if e.live == 0 {
			continue
		}
		base := int(e.first - merged.first)
		if covered < base {
			merged.dead.add(covered, base)
		}
		covered = base + int(e.count)
		for index := range min(int(e.count), 64*max(len(e.dead), len(e.transient))) {
			if e.dead.has(index) {
				merged.dead.add(base+index, base+index+1)
			} else if e.transient.has(index) {
				merged.transient.add(base+index, base+index+1)
			}
		}
	}
	if covered < int(merged.count) {
		merged.dead.add(covered, int(merged.count))
	}
}
