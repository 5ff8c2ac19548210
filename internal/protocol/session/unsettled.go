package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// unsettled is a delivery that awaits its ack.
type unsettled struct {
	tag     uint64
	receipt shard.Receipt
	// sent is counted from the session's opening, and timeout from sent. A timeout of zero is none.
	sent, timeout     time.Duration
	pushed            bool // to a consumer, and so uses credit
	redelivered, gone bool
}

func (u *unsettled) deadline() time.Duration { return u.sent + u.timeout }

// A unsettledList holds unsettled deliveries in the order of their tags. One that is settled
// out of turn leaves a gap, and the gaps are closed when they are half of the list, so every
// operation is cheap on average even while one old delivery stays.
type unsettledList struct {
	entries []unsettled
	first   int   // entries before this are gone
	gone    int   // counts the gaps
	staged  []int // the indexes of those that an open transaction has taken
}

func (l *unsettledList) add(u unsettled) { l.entries = append(l.entries, u) }

// count includes those that are staged.
func (l *unsettledList) count() int { return len(l.entries) - l.gone + len(l.staged) }

// take removes a delivery, with multiple all earlier ones too, and passes each to visit. It does
// nothing and returns false if the tag is not in the list. With multiple, zero stands for all.
// With stage, the removal can be undone until commit.
func (l *unsettledList) take(tag uint64, multiple, stage bool, visit func(*unsettled)) bool {
	last := len(l.entries) - 1
	if tag != 0 || !multiple {
		last = l.find(tag)
		if last < 0 {
			return false
		}
	}
	from := last
	if multiple {
		from = l.first
	}
	for i := from; i <= last; i++ {
		if u := &l.entries[i]; !u.gone {
			visit(u)
			u.gone = true
			l.gone++
			if stage {
				l.staged = append(l.staged, i)
			}
		}
	}
	if from == l.first {
		l.first = last + 1
	}
	l.compact()
	return true
}

// find returns the index of an unsettled delivery, or -1.
func (l *unsettledList) find(tag uint64) int {
	live := l.entries[l.first:]
	if len(live) == 0 || tag < live[0].tag {
		return -1
	}
	// Tags are usually consecutive, which gives the index at once.
	i := int(min(tag-live[0].tag, uint64(len(live)-1)))
	if live[i].tag != tag {
		i, _ = slices.BinarySearchFunc(live[:i], tag, func(u unsettled, tag uint64) int { return cmp.Compare(u.tag, tag) })
	}
	if live[i].tag != tag || live[i].gone {
		return -1
	}
	return l.first + i
}

// firstDue returns the delivery with the earliest deadline, or nil.
func (l *unsettledList) firstDue() (first *unsettled) {
	for i := l.first; i < len(l.entries); i++ {
		if u := &l.entries[i]; !u.gone && u.timeout > 0 && (first == nil || u.deadline() < first.deadline()) {
			first = u
		}
	}
	return first
}

// sentBy visits the deliveries sent up to a time, including those that an open transaction has taken.
func (l *unsettledList) sentBy(time time.Duration, visit func(*unsettled)) {
	for _, i := range l.staged {
		if u := &l.entries[i]; u.sent <= time {
			visit(u)
		}
	}
	for i := l.first; i < len(l.entries) && l.entries[i].sent <= time; i++ {
		if u := &l.entries[i]; !u.gone {
			visit(u)
		}
	}
}

// compact closes the gaps once they are half of the list, unless a transaction holds indexes into it.
func (l *unsettledList) compact() {
	if 2*l.gone < len(l.entries) || len(l.staged) > 0 {
		return
	}
	l.entries = slices.Delete(l.entries, 0, l.first)
	if l.gone > l.first { // some were settled out of turn
		l.entries = slices.DeleteFunc(l.entries, func(u unsettled) bool { return u.gone })
	}
	l.first, l.gone = 0, 0
	if len(l.entries) == 0 && cap(l.entries) > 4096 {
		l.entries = nil
	}
}

// commit passes each staged delivery to visit, and forgets it.
func (l *unsettledList) commit(visit func(*unsettled)) {
	for _, i := range l.staged {
		visit(&l.entries[i])
	}
	l.staged = nil
	l.compact()
}

// rollBack makes the staged deliveries unsettled again.
func (l *unsettledList) rollBack() {
	for _, i := range l.staged {
		l.entries[i].gone, l.first = false, min(l.first, i)
	}
	l.gone -= len(l.staged)
	l.staged = nil
	l.compact()
}
