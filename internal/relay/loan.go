package relay

import (
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/record"
	"github.com/usagi-mq/usagi/internal/shard"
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
	// What the sink has taken since the leader was last told.
	bytes, deliveries int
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
	}
}

func (l *loan) deliver() {
	c, d := l.consumer, &l.delivery
	d.Time = time.Now()
	for len(l.waiting) > 0 {
		rest := l.waiting[0]
		if readDelivery(&rest, c.proxy, d); !c.sink.Deliver(d) {
			c.stalled = true
			break
		}
		if l.bytes, l.deliveries = l.bytes+cost(d), l.deliveries+1; c.subscription.AutoAck {
			c.acks.Settle(d.Receipt, shard.Acked)
		}
		if d.InStream {
			c.subscription.Cursor.Start, c.subscription.Cursor.Offset = shard.AtOffset, d.Offset+1
		}
		if l.waiting[0] = rest; rest.Len() == 0 {
			l.waiting[0], l.waiting = record.Reader{}, l.waiting[1:]
		}
	}
	*d = shard.Delivery{}
	c.sink.Flush()
	if !c.acks.Empty() {
		l.line.feed.Ship(&c.acks, nil)
	}
	if l.bytes >= loanWindow/4 || c.subscription.Ahead > 0 && l.deliveries > 0 {
		l.line.link.Send(frameOf(kindCredit, l.token, uint64(l.bytes), uint64(l.deliveries)))
		l.bytes, l.deliveries = 0, 0
	}
}

// close ends the loan of a cancelled consumer, and gives back what its client never saw.
func (l *loan) close() (last bool) {
	given, err := l.line.ask(request{verb: verbCancel, first: l.token})
	l.line.lend(l.token, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rest := range l.waiting {
		for rest.Len() > 0 {
			readDelivery(&rest, l.proxy, &l.delivery)
			l.acks.Settle(l.delivery.Receipt, shard.Untouched)
		}
	}
	if l.loan, l.waiting, l.delivery = nil, nil, (shard.Delivery{}); !l.acks.Empty() {
		l.line.feed.Ship(&l.acks, nil)
	}
	return err != nil || given.Bool()
}
