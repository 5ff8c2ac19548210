package backlog

import (
	"container/list"
	"iter"
	"maps"

	"github.com/usagi-mq/usagi/internal/storage/pack"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Options are the sizes that a Store works to.
type Options struct {
	// Durable says that the store is saved in manifests.
	Durable bool
	// BlockSize is the most bytes of messages in a block, unless it holds a single larger one.
	BlockSize int
	// CacheSize is the most memory for blocks read from packs, unless the one read last is larger.
	CacheSize int
	// ReadOnly says that the store is only to be exported. Its packs are not looked at until then.
	ReadOnly bool
}

// Store is the queues of a shard, with the packs and the memory that they share.
type Store struct {
	dir     *pack.Dir
	options Options

	queues     map[Key]*Queue
	files      map[uint64]*packFile
	lastPack   uint64
	fragmented map[*Queue]struct{} // those whose last extents are worth merging

	dirty  int // bytes in memory only
	cached int
	cache  list.List // of *extent, oldest first
}

type packFile struct {
	id        uint64
	size      int64
	extents   int
	pins      int
	live      int64 // the sum of its extents' liveWeight
	sparseFor int   // for how many calls of Age it has been mostly dead
}

// Open returns an empty store on a directory. Until Restore says otherwise, packs that are
// already there are garbage.
func Open(fs vfs.FS, path string, options Options) (_ *Store, err error) {
	s := &Store{options: options, queues: map[Key]*Queue{}, files: map[uint64]*packFile{}, fragmented: map[*Queue]struct{}{}}
	var ids []uint64
	if s.options.ReadOnly {
		s.dir = pack.ReadOnly(fs, path)
	} else {
		s.dir, ids, err = pack.OpenDir(fs, path, options.Durable)
		if err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		s.files[id] = &packFile{id: id}
		s.lastPack = max(s.lastPack, id)
	}
	return s, nil
}

// Close closes the store's files.
func (s *Store) Close() { s.dir.Close() }

// Create returns the queue with a key, making it if need be.
func (s *Store) Create(key Key) *Queue {
	q := s.queues[key]
	if q == nil {
		q = &Queue{Key: key, store: s}
		s.queues[key] = q
	}
	return q
}

// Drop removes a queue with its messages.
func (s *Store) Drop(q *Queue) {
	q.TakeAll()
	q.Remove(Range{0, q.next})
	delete(s.queues, q.Key)
	delete(s.fragmented, q)
}

// Queues visits every queue.
func (s *Store) Queues() iter.Seq[*Queue] { return maps.Values(s.queues) }

// Len counts the queues.
func (s *Store) Len() int { return len(s.queues) }

// Dirty is the memory that a flush would free.
func (s *Store) Dirty() int { return s.dirty }

// Garbage lists the packs that hold nothing live. A durable store's may be removed only once a
// manifest from this moment or later is on disk.
func (s *Store) Garbage() (ids []uint64) {
	for id, file := range s.files {
		if file.extents+file.pins == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// OrphanPacks lists the packs that Open found and Restore did not name: a crash came before their manifest.
func (s *Store) OrphanPacks() (ids []uint64) {
	for id, file := range s.files {
		if file.size == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// PackSize is the bytes of a pack, or zero for an orphan.
func (s *Store) PackSize(id uint64) int64 { return s.files[id].size }

// Remove deletes the file of a garbage pack. It needs no lock; Forget follows it.
func (s *Store) Remove(id uint64) error { return s.dir.Remove(id) }

// Forget drops a pack from the store's list, after Remove.
func (s *Store) Forget(id uint64) { delete(s.files, id) }

// place records that an extent's block is in a pack.
func (s *Store) place(e *extent, at pack.Location) {
	e.file, e.offset, e.length, e.sealed = s.files[at.Pack], at.Offset, int32(at.Length), true
	e.file.extents++
	e.file.live += e.liveWeight()
}

// discard releases what an extent holds, as it leaves its queue.
func (s *Store) discard(e *extent) {
	s.unload(e)
	if e.file != nil {
		e.file.extents--
		e.file.live -= e.liveWeight()
	}
	e.live = 0
}

func (s *Store) unload(e *extent) {
	if e.block == nil {
		return
	}
	freed := e.block.Memory()
	for _, shared := range e.block.Shared() {
		freed += dropHolder(shared)
	}
	if e.cached != nil {
		s.cache.Remove(e.cached)
		s.cached -= freed
	} else {
		s.dirty -= freed
	}
	if !e.pinned {
		e.block.Recycle()
	}
	e.block, e.cached = nil, nil
}

// addHolder counts one more reference to a shared message, and returns the memory that this adds.
func addHolder(shared *pack.Shared) int {
	shared.Holders++
	if shared.Holders > 1 {
		return 0
	}
	return len(shared.Data)
}

// dropHolder counts one reference fewer, and returns the memory that this frees.
func dropHolder(shared *pack.Shared) int {
	shared.Holders--
	if shared.Holders > 0 {
		return 0
	}
	return len(shared.Data)
}
