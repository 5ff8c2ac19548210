package shard

import "github.com/usagi-mq/usagi/internal/state/backlog"

// Withdraw takes some of the messages that the last call of Next returned, out of turn. The caller must ack each in the
// batch that puts it elsewhere, or settle it as Untouched. A receipt is zero if its message has left meanwhile; missed
// counts those of them that the scan will not return again.
func (scan *Scan) Withdraw(chosen []BrowsedMessage) (_ []Receipt, missed int) {
	s, q, l := scan.shard, scan.queue, scan.lane
	receipts, operator := make([]Receipt, len(chosen)), &Consumer{shard: s, queue: q, operator: true}
	s.lock()
	defer s.unlock()
	var item backlog.Item
	for i, seen := range chosen {
		passed := scan.passTo(seen.Position + 1)
		if !passed {
			break
		}
		if q.closed || !l.Withdraw(seen.Position, &item) {
			missed++
			continue
		}
		r := &receipts[i]
		r.consumer, r.redelivered, item.Message = operator, item.Redelivered, seen.Message
		fillReceipt(r, l, &item)
		l.count(-1, int(r.size), r.transient)
		operator.unsettled++
		q.takenByBroker++
	}
	if l.held() && l.Ready() == 0 && operator.unsettled > 0 {
		q.schedule.filled.Delete(l)
	}
	s.wake(q)
	return receipts, missed
}

// putBack makes a taken message ready again as it was, without counting a return.
func putBack(r *Receipt) {
	l := r.lane
	l.PutBack(r.position, r.returns, r.redelivered)
	l.count(1, int(r.size), r.transient)
	if l.held() {
		l.noteTimed()
		l.noteReturn()
	}
}
