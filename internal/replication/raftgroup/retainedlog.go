package raftgroup

import (
	"sort"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// entryCost is added to the bytes of each entry to give its weight, so that a bound on weight also bounds their number.
const entryCost = 1 << 10

const (
	// slotSize is the memory of a slot, with the room that its slice has to grow.
	slotSize  = 64
	manySlots = 4096
)

// A retainedLog has the entries that Raft may still ask for: those that are not applied, and those that some follower lacks.
// The write-ahead log is never read for them, and so can be cut at every checkpoint. The oldest applied entries are spilled
// to scratch files.
type retainedLog struct {
	base          EntryID // of the entry before the first
	baseEnd       int64
	slots         []slot
	firstInMemory uint64 // the index of the first entry that is not spilled
	spilled       spillLog
}

type slot struct {
	entry    *raftpb.Entry // nil once it is spilled
	term     uint64
	end      int64 // the offset at which its data ends, with all entries laid end to end
	kind     raftpb.EntryType
	checksum uint32
}

func (l *retainedLog) reset(base EntryID) {
	l.spilled.clear()
	l.base, l.baseEnd, l.slots, l.firstInMemory = base, 0, nil, base.Index+1
}

func (l *retainedLog) last() uint64 { return l.base.Index + uint64(len(l.slots)) }

func (l *retainedLog) at(index uint64) *slot { return &l.slots[index-l.base.Index-1] }

func (l *retainedLog) end(index uint64) int64 {
	if index == l.base.Index {
		return l.baseEnd
	}
	return l.at(index).end
}

// weight sums the weights of the entries after one index, up to another.
func (l *retainedLog) weight(after, upTo uint64) int64 {
	after, upTo = min(max(after, l.base.Index), l.last()), min(max(upTo, l.base.Index), l.last())
	return l.end(upTo) - l.end(after) + entryCost*(int64(upTo)-int64(after))
}

// add appends an entry, in place of any at or after its index.
func (l *retainedLog) add(e *raftpb.Entry) {
	l.truncateAfter(e.GetIndex() - 1)
	l.slots = append(l.slots, slot{entry: e, term: e.GetTerm(), kind: e.GetType(), end: l.end(l.last()) + int64(len(e.Data))})
}

// truncateAfter drops the entries after an index.
func (l *retainedLog) truncateAfter(after uint64) {
	kept := after - l.base.Index
	clear(l.slots[kept:])
	l.slots = l.slots[:kept]
}

// dropUpTo drops the entries up to an index, which must have been applied.
func (l *retainedLog) dropUpTo(upTo uint64) {
	if upTo <= l.base.Index {
		return
	}
	n, last := upTo-l.base.Index, *l.at(upTo)
	clear(l.slots[:n])
	switch left := l.slots[n:]; {
	case n > manySlots && int(n) > len(left): // or a few slots would keep a large array alive
		l.slots = append([]slot(nil), left...)
	case len(left) == 0:
		l.slots = l.slots[:0]
	default:
		l.slots = left
	}
	l.base, l.baseEnd, l.firstInMemory = EntryID{upTo, last.term}, last.end, max(l.firstInMemory, upTo+1)
	l.spilled.discard(l.baseEnd)
}

// spill moves the oldest entries to scratch files, until the applied ones in memory weigh no more than most. While it writes it
// releases the log's lock; entries may be read and added meanwhile, but not dropped.
func (l *retainedLog) spill(applied uint64, most int64, lock sync.Locker) {
	for ; l.weight(l.firstInMemory-1, applied) > most; l.firstInMemory++ {
		data := l.at(l.firstInMemory).entry.Data
		err := l.spilled.put(l.end(l.firstInMemory-1), data, lock)
		if err != nil {
			l.dropUpTo(applied) // whoever lacks them gets a snapshot
			return
		}
		lock.Unlock()
		checksum := record.Checksum(0, data)
		lock.Lock()
		s := l.at(l.firstInMemory)
		s.checksum, s.entry = checksum, nil
	}
}

// oldestWithin returns the lowest index after which the entries up to upTo weigh no more than most.
func (l *retainedLog) oldestWithin(upTo uint64, most int64) uint64 {
	n := sort.Search(int(upTo-l.base.Index), func(i int) bool { return l.weight(l.base.Index+uint64(i), upTo) <= most })
	return l.base.Index + uint64(n)
}

// Entries implements [raft.Storage], like the three below. A spilled entry that cannot be read counts as compacted, so that
// Raft sends a snapshot.
func (l *retainedLog) Entries(from, to, most uint64) (entries []*raftpb.Entry, _ error) {
	if from <= l.base.Index {
		return nil, raft.ErrCompacted
	}
	for i := from; i < to && (i == from || uint64(l.end(i)-l.end(from-1)) <= most); i++ {
		s := l.at(i)
		e := s.entry
		if e == nil {
			data := make([]byte, s.end-l.end(i-1))
			if l.spilled.get(l.end(i-1), data) != nil || record.Checksum(0, data) != s.checksum {
				return nil, raft.ErrCompacted
			}
			e = &raftpb.Entry{Index: new(i), Term: new(s.term), Type: s.kind.Enum(), Data: data}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (l *retainedLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base.Index:
		return 0, raft.ErrCompacted
	case index == l.base.Index:
		return l.base.Term, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.at(index).term, nil
}

func (l *retainedLog) FirstIndex() (uint64, error) { return l.base.Index + 1, nil }

func (l *retainedLog) LastIndex() (uint64, error) { return l.last(), nil }
