package shard

import "github.com/usagi-mq/usagi/internal/queue"

// Withdraw takes some of the messages that the last call of Next gave, wherever they lie, for the
// caller to ack in the batch that puts them elsewhere, or to settle as Untouched. It gives a receipt
// for each, which is zero if somebody else has taken the message meanwhile.
func (b *Browser) Withdraw(chosen []Seen) []Receipt {
	s, q, l := b.shard, b.queue, b.stretch[0].lane
	receipts, operator := make([]Receipt, len(chosen)), &Consumer{shard: s, queue: q, operator: true}
	s.lock()
	defer s.unlock()
	var item queue.Item
	for i, seen := range chosen {
		if q.closed || !l.Withdraw(seen.Position, &item) {
			continue
		}
		r := &receipts[i]
		r.consumer, r.redelivered, item.Message = operator, item.Redelivered, seen.Message
		describe(r, l, &item)
		l.count(-1, int(r.size), r.transient)
		operator.held++
		q.carried++
	}
	if l.held() && l.Ready() == 0 && operator.held > 0 {
		q.schedule.filled.Delete(l)
	}
	s.wake(q)
	return receipts
}

func putBack(r *Receipt) {
	l := r.lane
	l.PutBack(r.position, r.returns, r.redelivered)
	if l.count(1, int(r.size), r.transient); l.held() {
		l.watch()
	}
}
