package shard

import (
	"cmp"
	"path"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/keyindex"
)

// A pass reads a stream twice. First it puts the key of each committed record into an index, which then says which of them come
// again. Then it rewrites the stream from its front, without those. So an old value is always gone before its tombstone, and a
// pass that is cut short leaves a valid stream, and is simply made again. If the keys are too many for one index, it does all
// that for one share of them after another.
//
// It is used under diskMu, and needs the lock only to begin and to finish.
type pass struct {
	stream  uint64
	state   *cleaningState // the stream's, by which it is known to be still the same
	options *Options
	goal    cleaningGoal
	aborted abortedIndex
	byKey   bool // or else it only removes aborted records
	sieve   kafkabatch.Sieve

	phase phase
	next  uint64 // the offset that the phase has come to
	share keyindex.Share
	index *keyindex.Index // nil if no key has come since the last pass
	// A record is known by its number in the index. marks has those of each block's first, since retention may take blocks away.
	marks          []numberMark
	number         int
	firstTombstone uint64
}

type phase uint8

const (
	indexing phase = iota
	resolving
	rewriting
)

type numberMark struct {
	offset uint64
	number int
}

// An index's memory goes by that for messages, which is 16 MiB on a real node: a quarter for each of its two runs, as much
// again for its bit for each key, and less for a bucket.
func (b *Budget) indexRun() int  { return int(b.flushAt / 4) }
func (b *Budget) indexKeys() int { return int(b.flushAt * 4) }

func newPass(q *liveQueue, options *Options, now int64) *pass {
	c := q.cleaning
	p := &pass{stream: q.id, state: c, options: options, goal: c.nextGoal(now), aborted: q.aborted, share: keyindex.All(), phase: rewriting, byKey: true}
	switch {
	case p.goal.to > c.reached.to:
		p.beginShare()
	case p.goal.tombstonesBelow > c.reached.tombstonesBelow:
		p.next = cmp.Or(c.firstTombstone, p.goal.to+1) - 1
	default:
		p.byKey, p.next = false, p.goal.abortedBelow
		for _, r := range q.aborted {
			p.next = min(p.next, r.first)
		}
	}
	return p
}

func (p *pass) end() uint64 {
	if p.byKey {
		return p.goal.to
	}
	return p.goal.abortedBelow
}

func (p *pass) beginShare() {
	p.closeIndex()
	p.index = keyindex.New(p.options.FS, path.Join(p.options.Dir, "keys.scratch"), p.share, p.options.Budget.indexRun())
	p.phase, p.next, p.marks = indexing, 0, nil
}

func (p *pass) nextShare() (more bool) {
	p.share, more = p.share.Next()
	if more {
		p.beginShare()
	}
	return more
}

func (p *pass) closeIndex() {
	if p.index != nil {
		p.index.Close()
	}
}

// isFull says that the index is to take no more, for the sake of memory or of the disk.
func (p *pass) isFull(room int64) bool {
	budget := p.options.Budget
	short := room < int64(4*budget.indexRun()) && p.index.Len() > budget.indexRun()/32
	return (p.index.Len() > budget.indexKeys() || short) && p.share.Halved() != p.share
}

func (p *pass) finish(q *liveQueue, now int64) {
	reached := &p.state.reached
	if p.state.isLate() {
		p.state.keepTombstones = now + p.state.tombstoneLife
	}
	for i := range p.state.past { // the life of its tombstones begins now, however long ago it was asked for
		if past := &p.state.past[i]; past.to > reached.to && past.to <= p.goal.to {
			past.time = now
		}
	}
	if p.byKey {
		reached.to, reached.tombstonesBelow, p.state.firstTombstone = p.goal.to, p.goal.tombstonesBelow, p.firstTombstone
	} else {
		reached.abortedBelow = p.goal.abortedBelow
	}
	q.forgetAborted(p.end())
}

// counts says whether a committed record is one of those that the index has. One without a key is superseded by none.
func (p *pass) counts(offset uint64, key []byte) bool {
	return key != nil && offset < p.goal.to && p.share.Has(key)
}

func (p *pass) indexBlock(offset uint64, items []backlog.Item) (failure error) {
	p.marks = append(p.marks, numberMark{p.next, p.index.Len()})
	for i := 0; i < len(items) && offset < p.goal.to && failure == nil; i++ {
		m := message.Stored(items[i].Message)
		if offset >= p.next && !kafkabatch.IsBlank(m) && !p.aborted.has(offset, m) {
			_, _, err := p.sieve.Sift(m, func(delta uint64, key []byte, _ bool) bool {
				if failure == nil && p.counts(offset+delta, key) {
					failure = p.index.Add(key)
				}
				return true
			})
			failure = cmp.Or(failure, err)
		}
		offset += kafkabatch.Span(m)
	}
	p.next = offset
	return failure
}

// resolve goes on for about as long as a step of reading.
func (p *pass) resolve() error {
	for keys := 0; keys <= p.options.Budget.indexRun()/16; keys += p.index.Len() / keyindex.Buckets {
		if done, err := p.index.Resolve(); done || err != nil {
			p.phase, p.next = rewriting, 0
			return err
		}
	}
	return nil
}

func (p *pass) sift(offset uint64, stored []byte) (backlog.Sifted, error) {
	for ; len(p.marks) > 0 && p.marks[0].offset <= offset; p.marks = p.marks[1:] {
		p.number = p.marks[0].number
	}
	m := message.Stored(stored)
	left := backlog.Sifted{Span: kafkabatch.Span(m)}
	var err error
	switch {
	case kafkabatch.IsGap(m):
		return left, nil
	case offset+left.Span <= p.next: // it has been done, and its extent has since been merged with the next
	case offset >= p.end(), !p.byKey && !p.aborted.has(offset, m):
	case kafkabatch.IsBlank(m), p.aborted.has(offset, m):
		m, left.Changed = nil, true
	default:
		m, left.Changed, err = p.sieve.Sift(m, func(delta uint64, key []byte, tombstone bool) bool { return p.keeps(offset+delta, key, tombstone) })
		if m != nil && m.IsBatch() && kafkabatch.Of(m).IsTransactional() { // its marker is about to go
			m, left.Changed = kafkabatch.WithoutTransaction(m), true
		}
	}
	if m != nil {
		left.Message, left.Stamp = m, kafkabatch.LatestTimestamp(m)
	}
	return left, err
}

func (p *pass) keeps(offset uint64, key []byte, tombstone bool) bool {
	if !p.counts(offset, key) {
		return true
	}
	p.number++
	if p.index != nil && p.index.Superseded(p.number-1) || tombstone && offset < p.goal.tombstonesBelow {
		return false
	}
	if tombstone {
		p.firstTombstone = earliest(p.firstTombstone, offset+1)
	}
	return true
}
