package raftgroup

import (
	"sort"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// entryCost is what an entry weighs beyond its data, so that a bound on weight bounds their number.
const entryCost = 1 << 10

const (
	// slotSize is the memory of a slot, with the room that its slice has to grow.
	slotSize  = 64
	manySlots = 4096
)

// A journal is the entries that Raft may still ask for: those that are not applied, and those that
// some follower lacks. The write-ahead log is never read for them, and so can be cut at every
// checkpoint. The older ones are set down in an attic.
type journal struct {
	base     Position // of the entry before the first
	baseEnd  int64
	slots    []slot
	resident uint64 // entries from this index on are in memory
	attic    attic
}

type slot struct {
	entry *raftpb.Entry // nil once it is in the attic
	term  uint64
	end   int64 // of its data, were all entries laid end to end
	kind  raftpb.EntryType
	sum   uint32
}

func (j *journal) reset(base Position) {
	j.attic.clear()
	j.base, j.baseEnd, j.slots, j.resident = base, 0, nil, base.Index+1
}

func (j *journal) last() uint64 { return j.base.Index + uint64(len(j.slots)) }

func (j *journal) at(index uint64) *slot { return &j.slots[index-j.base.Index-1] }

func (j *journal) end(index uint64) int64 {
	if index == j.base.Index {
		return j.baseEnd
	}
	return j.at(index).end
}

// weight is that of the entries after one index, up to another.
func (j *journal) weight(after, upTo uint64) int64 {
	after, upTo = min(max(after, j.base.Index), j.last()), min(max(upTo, j.base.Index), j.last())
	return j.end(upTo) - j.end(after) + entryCost*(int64(upTo)-int64(after))
}

// add takes an entry in place of any at or after its index.
func (j *journal) add(e *raftpb.Entry) {
	j.cut(e.GetIndex() - 1)
	j.slots = append(j.slots, slot{entry: e, term: e.GetTerm(), kind: e.GetType(), end: j.end(j.last()) + int64(len(e.Data))})
}

// cut drops the entries after an index.
func (j *journal) cut(after uint64) {
	kept := after - j.base.Index
	clear(j.slots[kept:])
	j.slots = j.slots[:kept]
}

// forget drops the entries up to an index, which must have been applied.
func (j *journal) forget(upTo uint64) {
	if upTo <= j.base.Index {
		return
	}
	n, last := upTo-j.base.Index, *j.at(upTo)
	clear(j.slots[:n])
	switch left := j.slots[n:]; {
	case n > manySlots && int(n) > len(left): // or the few would keep the memory of the many
		j.slots = append([]slot(nil), left...)
	case len(left) == 0:
		j.slots = j.slots[:0]
	default:
		j.slots = left
	}
	j.base, j.baseEnd, j.resident = Position{upTo, last.term}, last.end, max(j.resident, upTo+1)
	j.attic.discard(j.baseEnd)
}

// lighten leaves so much of what has been applied in memory.
func (j *journal) lighten(applied uint64, most int64) {
	for ; j.weight(j.resident-1, applied) > most; j.resident++ {
		s := j.at(j.resident)
		if j.attic.put(j.end(j.resident-1), s.entry.Data) != nil {
			j.forget(applied) // whoever lacks them gets a snapshot
			return
		}
		s.sum, s.entry = record.Checksum(0, s.entry.Data), nil
	}
}

// within is the lowest index after which the entries up to another weigh no more than so much.
func (j *journal) within(upTo uint64, most int64) uint64 {
	n := sort.Search(int(upTo-j.base.Index), func(i int) bool { return j.weight(j.base.Index+uint64(i), upTo) <= most })
	return j.base.Index + uint64(n)
}

// Entries is for [raft.Storage], like the three below.
func (j *journal) Entries(from, to, most uint64) (entries []*raftpb.Entry, _ error) {
	if from <= j.base.Index {
		return nil, raft.ErrCompacted
	}
	for i := from; i < to && (i == from || uint64(j.end(i)-j.end(from-1)) <= most); i++ {
		s := j.at(i)
		e := s.entry
		if e == nil {
			data := make([]byte, s.end-j.end(i-1))
			if j.attic.get(j.end(i-1), data) != nil || record.Checksum(0, data) != s.sum {
				return nil, raft.ErrCompacted
			}
			e = &raftpb.Entry{Index: new(i), Term: new(s.term), Type: s.kind.Enum(), Data: data}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (j *journal) Term(index uint64) (uint64, error) {
	switch {
	case index < j.base.Index:
		return 0, raft.ErrCompacted
	case index == j.base.Index:
		return j.base.Term, nil
	case index > j.last():
		return 0, raft.ErrUnavailable
	}
	return j.at(index).term, nil
}

func (j *journal) FirstIndex() (uint64, error) { return j.base.Index + 1, nil }

func (j *journal) LastIndex() (uint64, error) { return j.last(), nil }
