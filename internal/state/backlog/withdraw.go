package backlog

import "github.com/google/btree"

// A message may be withdrawn: taken out of turn, for an operator to move or delete. Behind the cursor it is like any
// taken message. Ahead of the cursor it is in Queue.withdrawn, which the cursor skips, until it is removed or put back.

// Withdraw takes the message at a position, if it is ready, and fills in item except for its Message.
func (q *Queue) Withdraw(position uint64, item *Item) bool {
	e := q.liveExtent(position)
	if e == nil || !q.isReady(position, item) {
		return false
	}
	item.Transient = q.isTransient(e, position)
	if position < q.cursor {
		q.requeued.Delete(requeuedMessage{position: position})
		if q.requeued.Len() == 0 {
			q.requeued = nil
		}
		return true
	}
	if q.withdrawn == nil {
		q.withdrawn = btree.NewOrderedG[uint64](16)
	}
	q.withdrawn.ReplaceOrInsert(position)
	q.untaken--
	return true
}

// IsReady says whether Withdraw would take the message at a position.
func (q *Queue) IsReady(position uint64) bool {
	return q.Holds(position) && q.isReady(position, new(Item))
}

// PutBack undoes a Withdraw, and leaves no trace of it.
func (q *Queue) PutBack(position uint64, returns uint32, redelivered bool) {
	if q.withdrawn != nil {
		q.forgetWithdrawn(Range{position, position + 1})
	}
	if position >= q.cursor {
		q.untaken++
	} else {
		q.requeue(requeuedMessage{position: position, returns: returns, undelivered: !redelivered})
	}
}

func (q *Queue) forgetWithdrawn(r Range) {
	for _, position := range q.withdrawnIn(r) {
		q.withdrawn.Delete(position)
	}
	if q.withdrawn.Len() == 0 {
		q.withdrawn = nil
	}
}

func (q *Queue) withdrawnIn(r Range) (positions []uint64) {
	if q.withdrawn != nil {
		q.withdrawn.AscendRange(r.From, r.To, func(position uint64) bool {
			positions = append(positions, position)
			return true
		})
	}
	return positions
}
