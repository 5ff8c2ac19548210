package forward

import (
	"errors"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// loanWindow is the bytes of deliveries that may be on their way to a consumer, or wait for room in its sink.
const loanWindow = 512 << 10

// A loan is a consumer's subscription with one leader. It is guarded by the consumer's lock.
type loan struct {
	*consumer
	line  *line
	token uint64

	waiting []record.Reader // frames of deliveries that the sink has not taken
	ended   error           // ErrElsewhere or ErrNoQueue
	bytes   int             // that the sink has taken since the leader was last told
	// deliveries is how many it has taken in all, and ration how many the leader has been allowed.
	deliveries, ration uint64
}

func (l *loan) receive(deliveries record.Reader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, deliveries)
	l.pump()
}

func (l *loan) end(cause error) {
	l.line.lend(l.token, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = cause
	l.pump()
}

// pump gives the sink what it will take, and acts on the end of the loan. It needs the lock.
func (c *consumer) pump() {
	l := c.loan
	if l == nil || c.life.Err() != nil {
		return
	}
	if !errors.Is(l.ended, shard.ErrElsewhere) && !c.stalled && len(l.waiting) > 0 {
		l.deliver()
	}
	switch {
	case errors.Is(l.ended, shard.ErrNoQueue):
		c.loan = nil
		c.dismiss()
	case l.ended != nil: // what still waits has been taken back
		c.loan = nil
		c.attaching.Add(1)
		go c.reattach()
	default:
		l.credit()
	}
}

func (l *loan) deliver() {
	c, d := l.consumer, &l.delivery
	d.Time = time.Now()
	for len(l.waiting) > 0 {
		rest := l.waiting[0]
		readDelivery(&rest, c.proxy, d)
		if !c.sink.Deliver(d) {
			c.stalled = true
			break
		}
		l.bytes, l.deliveries = l.bytes+cost(d), l.deliveries+1
		if c.subscription.AutoAck {
			c.acks.Settle(d.Receipt, shard.Acked)
		}
		if d.InStream {
			c.subscription.Cursor.Start, c.subscription.Cursor.Offset = shard.AtOffset, d.Offset+1
		}
		l.waiting[0] = rest
		if rest.Len() == 0 {
			l.waiting[0], l.waiting = record.Reader{}, l.waiting[1:]
		}
	}
	*d = shard.Delivery{}
	c.sink.Flush()
	if !c.acks.Empty() {
		l.line.feed.Send(&c.acks, nil)
	}
}

// credit tells the leader what more it may send, if that is news.
func (l *loan) credit() {
	ration := uint64(math.MaxUint64)
	if sink, rationed := l.sink.(shard.CreditLimited); rationed {
		if room := sink.Credit(); room >= 0 {
			ration = l.deliveries + uint64(room)
		}
	}
	if l.bytes >= loanWindow/4 || ration != l.ration {
		l.line.link.Send(frameOf(kindCredit, l.token, uint64(l.bytes), ration))
		l.bytes, l.ration = 0, ration
	}
}

// close ends the loan of a cancelled consumer. What its client never saw goes back first, so that the next
// active consumer begins with that.
func (l *loan) close() (last bool) {
	_, _ = l.line.ask(request{verb: verbHalt, first: l.token}) // if that fails, so does the next
	l.line.lend(l.token, nil)
	l.giveBack()
	given, err := l.line.ask(request{verb: verbCancel, first: l.token})
	return err != nil || given.Bool()
}

func (l *loan) giveBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rest := range l.waiting {
		for rest.Len() > 0 {
			readDelivery(&rest, l.proxy, &l.delivery)
			l.acks.Settle(l.delivery.Receipt, shard.Untouched)
		}
	}
	l.loan, l.waiting, l.delivery = nil, nil, (shard.Delivery{})
	if !l.acks.Empty() {
		l.line.feed.Send(&l.acks, nil)
	}
}
