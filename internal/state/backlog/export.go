package backlog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// Export says where a store's messages are to go.
type Export struct {
	// Pack starts the next new pack.
	Pack func() (id uint64, _ *pack.Writer)
	// Lost is called for each fault in a pack. Unless it returns an error, the export skips the damaged messages.
	Lost func(Loss) error
	// Gap makes a placeholder for a lost message of a stream, which takes the given number of offsets.
	Gap func(offsets uint64, time int64) message.Stored
}

// A Loss is the messages that a fault has cost, which may be none.
type Loss struct {
	Cause error
	Key
	Messages int
	// Offsets are the lost offsets, if the backlog is a stream.
	Offsets Range
}

// DiskUsage says how many packs an export makes at most, and about how many bytes they have.
func (s *Store) DiskUsage() (packs int, bytes int64) {
	for _, file := range s.files {
		bytes += min(file.live, file.size) // a message that queues share counts for each
	}
	return len(s.files) + 1, bytes + int64(s.dirty)
}

// Export copies the live messages of a read-only store into new packs. Afterwards the store is good only for Capture,
// whose image names those packs. Each new pack is made from one old one, so messages that queues shared stay shared.
func (s *Store) Export(x Export) error {
	sources := map[uint64][]exportedExtent{} // by pack; zero is memory
	for _, key := range slices.SortedFunc(maps.Keys(s.queues), compareKeys) {
		q := s.queues[key]
		for i, e := range q.extents {
			var id uint64
			if e.file != nil {
				id = e.file.id
			}
			sources[id] = append(sources[id], exportedExtent{q, e, Range{q.startOf(i).Offset, q.startOf(i + 1).Offset}, q.unusedAfter(e)})
		}
		q.Bytes = 0
	}
	old := s.files
	s.files = map[uint64]*packFile{}
	for _, id := range slices.Sorted(maps.Keys(sources)) {
		if err := s.exportPack(x, old[id], sources[id]); err != nil {
			return err
		}
	}
	for _, q := range s.queues {
		q.extents = slices.DeleteFunc(q.extents, func(e *extent) bool { return e.live == 0 })
	}
	return nil
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Lane, b.Lane))
}

type exportedExtent struct {
	*Queue
	*extent
	offsets Range
	unused  uint64
}

func (s *Store) exportPack(x Export, old *packFile, extents []exportedExtent) (err error) {
	if old != nil {
		if fault := s.dir.Check(old.id, old.size); fault != nil {
			if err := x.Lost(Loss{Cause: fault}); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(extents, func(a, b exportedExtent) int { return cmp.Compare(a.offset, b.offset) })
	id, w := x.Pack()
	file := &packFile{id: id}
	s.files[id] = file
	for _, p := range extents {
		block, fault := p.load()
		if fault != nil {
			if err := x.Lost(p.loss(fault)); err != nil {
				return err
			}
			if !p.IsStream() {
				p.live = 0
				continue
			}
			block = p.gaps(x.Gap)
		}
		s.place(p.extent, p.write(w, block))
		block.Recycle()
	}
	file.size, err = w.Finish()
	return err
}

// load returns a block with every live message of the extent.
func (p exportedExtent) load() (*pack.Block, error) {
	if p.file == nil {
		return p.block, nil
	}
	block, err := p.store.dir.Read(p.location(), p.span(p.Queue))
	for index := 0; err == nil && index < int(p.count); index++ {
		if m, _ := block.At(index); len(m) == 0 && !p.dead.has(index) {
			err = &record.DamageError{Path: p.store.dir.Path(p.file.id), Offset: p.offset, Cause: "a block lacks a message"}
		}
	}
	return block, err
}

func (p exportedExtent) loss(cause error) Loss {
	if p.IsStream() {
		return Loss{cause, p.Key, int(p.offsets.To - p.offsets.From), p.offsets}
	}
	return Loss{Cause: cause, Key: p.Key, Messages: int(p.live)}
}

// gaps returns a block of placeholders for a stream's lost extent. The last takes its Kafka batches' extra offsets.
func (p exportedExtent) gaps(gap func(offsets uint64, time int64) message.Stored) *pack.Block {
	block := pack.NewBlock(0)
	for range p.count - p.live {
		block.AppendHole()
	}
	for range p.live - 1 {
		block.Append(gap(1, p.newest))
	}
	block.Append(gap(p.offsets.To-p.offsets.From-uint64(p.live-1), p.newest))
	return block
}

func (p exportedExtent) write(w *pack.Writer, block *pack.Block) pack.Location {
	w.BeginBlock(p.Key.Queue, p.Lane, p.first)
	p.stored, p.weight, p.block = 0, 0, nil
	for index := range int(p.count) {
		if !p.dead.has(index) {
			m, shared := block.At(index)
			w.Add(p.first+uint64(index), m, shared)
			_, _, body := message.Stored(m).Parts()
			p.stored, p.weight, p.Bytes = p.stored+1, p.weight+int32(len(m)), p.Bytes+int64(len(body))
		}
	}
	w.AddUnused(p.unused)
	return w.EndBlock()
}
