package session

import (
	"errors"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Deliveries are the messages that a session is sent under one series of tags: those of a channel, of a
// link, or of the whole connection. It has their consumers, the credit that these share, and whatever is
// not yet settled. Its methods are the reader's, unless they say otherwise.
type Deliveries struct {
	session *Session
	number  uint16
	traffic *counters.Counts

	replyAddress string        // of its consumer of direct replies
	overdueAt    time.Duration // when it was last found to hold an overdue delivery; see timeouts.go

	// Guarded by the output lock.
	consumers map[string]*Consumer
	ending    bool // its consumers are about to be cancelled, and take nothing more
	lastTag   uint64
	unsettled unsettledList
	credit    credit
}

// NewDeliveries takes the number by which operators know them, and the counts to add to, which the output lock guards.
func (s *Session) NewDeliveries(number uint16, traffic *counters.Counts) *Deliveries {
	d := &Deliveries{session: s, number: number, traffic: traffic}
	s.out.Lock()
	defer s.out.Unlock()
	s.deliveries = append(s.deliveries, d)
	return d
}

// Number is the one that NewDeliveries was given.
func (d *Deliveries) Number() uint16 { return d.number }

// recordLocked gives a delivery the next tag, and unless it needs no ack, keeps it until it is settled.
func (d *Deliveries) recordLocked(m *shard.Delivery, pushed, autoAck bool) (tag uint64) {
	d.lastTag++
	d.traffic.CountDelivery(pushed, autoAck, m.Redelivered)
	if autoAck {
		return d.lastTag
	}
	u := unsettled{
		tag: d.lastTag, receipt: m.Receipt, sent: m.Time.Sub(d.session.opened), timeout: m.Timeout, pushed: pushed, redelivered: m.Redelivered,
	}
	if m.Timeout > 0 {
		d.session.checkAtLocked(u.deadline())
	}
	d.unsettled.add(u)
	if pushed {
		d.credit.used++
	}
	return d.lastTag
}

// A Getter appends a message that was asked for to the output, whose lock is held.
type Getter interface {
	AppendGot(m *shard.Delivery, tag uint64, remaining int)
}

// Get takes one message from a queue, if it has one. It uses no credit.
func (d *Deliveries) Get(queue string, autoAck bool, getter Getter) (found bool, err error) {
	s := d.session
	room, err := s.reserveForGet(queue)
	if err != nil {
		return false, err
	}
	found, err = s.Client().Get(queue, autoAck, func(m *shard.Delivery, remaining int) {
		s.out.Lock()
		defer s.out.Unlock()
		if room != nil {
			s.keepUntilWrittenLocked(room, len(m.Body))
		}
		getter.AppendGot(m, d.recordLocked(m, false, autoAck), remaining)
	})
	if found {
		return true, err
	}
	room.Release()
	if err == nil {
		s.out.Lock()
		defer s.out.Unlock()
		d.traffic[counters.GetEmpty]++
	}
	return false, err
}

// Settle ends the delivery with a tag, and with multiple all earlier ones too; zero then stands for all. That takes
// effect with the next submit, or unless tx is nil with its commit. It reports whether the tag was unsettled.
func (d *Deliveries) Settle(tag uint64, multiple bool, outcome shard.Outcome, tx *Transaction) (known bool) {
	s := d.session
	s.out.Lock()
	known = d.unsettled.take(tag, multiple, tx != nil, func(u *unsettled) {
		if outcome == shard.Acked {
			d.traffic[counters.Ack]++
		}
		if tx != nil {
			s.Client().Settle(&tx.batch, u.receipt, outcome)
			return
		}
		s.Client().Settle(&s.publisher.batch, u.receipt, outcome)
		d.returnCreditLocked(u)
	})
	s.out.Unlock()
	return known
}

// End cancels the consumers, and settles whatever is unsettled with an outcome.
func (d *Deliveries) End(outcome shard.Outcome) error {
	return d.session.endDeliveries([]*Deliveries{d}, outcome)
}

func (s *Session) endDeliveries(ending []*Deliveries, outcome shard.Outcome) (err error) {
	// All consumers stop first. Otherwise what one lets go of, or the turn of a single active consumer,
	// would pass to another that is leaving too.
	s.out.Lock()
	for _, d := range ending {
		d.ending = true
		d.unsettled.rollBack()
	}
	s.deliveries = slices.DeleteFunc(s.deliveries, func(d *Deliveries) bool { return d.ending })
	s.out.Unlock()
	for _, d := range ending {
		for _, c := range d.listConsumers() {
			err = errors.Join(err, d.Cancel(c.Name))
		}
		d.Settle(0, true, outcome, nil)
		s.delivered = s.delivered || d.lastTag > 0
	}
	s.Submit()
	return err
}

// Sync follows End, and returns once the settlements of these deliveries are on disk.
func (d *Deliveries) Sync() error {
	if d.lastTag == 0 {
		return nil
	}
	return d.session.Client().Sync()
}

// Unsettled counts the deliveries that await an ack, or its commit. Any goroutine may call it, with the output lock.
func (d *Deliveries) Unsettled() int { return d.unsettled.count() }

// visitUnsettled visits, under the output lock, the deliveries that the client has held for so long or longer.
// Any goroutine may call it.
func (s *Session) visitUnsettled(heldFor time.Duration, visit func(connections.Unsettled)) {
	s.out.Lock()
	defer s.out.Unlock()
	for _, d := range s.deliveries {
		d.unsettled.sentBy(time.Since(s.opened)-heldFor, func(u *unsettled) {
			described := connections.Unsettled{Receipt: u.receipt, Channel: int(d.number), Since: s.opened.Add(u.sent), Redelivered: u.redelivered}
			if sink, pushed := u.receipt.Consumer().Sink().(Sink); pushed {
				described.Consumer = sink.consumer().Name
			}
			visit(described)
		})
	}
}
