package session

import (
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// Publishes are the messages of a session that its protocol numbers together: those of a channel, of a link,
// or of the whole connection. Its methods are the reader's, unless they say otherwise.
type Publishes struct {
	session    *Session
	id         uint16
	traffic    *counters.Counts
	smallBelow uint64 // a body of this size or more may be too large, or need disk space

	confirmer Confirmer                                     // nil without confirms; set under the output lock
	numbered  uint64                                        // the number of the last publish; they count from StartConfirms
	uncounted struct{ publishes, returned, dropped uint64 } // since the last submit

	// Guarded by the output lock.
	submitted, confirmable, confirmed uint64   // the last number that has reached each stage
	refused                           []uint64 // the numbers that are to be nacked, in order
}

// Incoming is a message's progress through admission. The zero Incoming is a message that has not begun.
type Incoming struct {
	// Mandatory says that the protocol tells the client if the message goes nowhere.
	Mandatory bool

	begun    bool
	reserved int
}

// NewPublishes takes an id that no other of the session's has, and the counts to add to, which the output lock guards.
func (s *Session) NewPublishes(id uint16, traffic *counters.Counts) *Publishes {
	smallBelow := min(broker.LargeWrite, s.publisher.broker.Options().MaxMessageSize+1)
	return &Publishes{session: s, id: id, traffic: traffic, smallBelow: uint64(smallBelow)}
}

// Begin blocks during an alarm, before the rest of a message is read. tx is nil outside a transaction.
//
// Begin, CheckSize and Hold are for a message that arrives in pieces, and ends with PublishParsed.
func (q *Publishes) Begin(in *Incoming, tx *Transaction) error {
	p := &q.session.publisher
	in.begun = true
	if p.leased && p.broker.Alarms().Current() == nil {
		return nil
	}
	return p.awaitNode(tx.hasBegun(), q.session.block)
}

// CheckSize refuses a body that is declared to be too large.
func (q *Publishes) CheckSize(bytes uint64) error {
	if bytes < q.smallBelow {
		return nil
	}
	return q.session.publisher.client.CheckSize(bytes)
}

// Hold sets the memory that an unfinished message ties up, until PublishParsed. Set it to zero for one that is abandoned.
func (q *Publishes) Hold(in *Incoming, bytes int) error {
	return q.session.publisher.hold(&in.reserved, bytes)
}

// A token names a publish to the broker: the id of its Publishes, and below that its number.
const numberBits = 48

// Publish admits and routes a message, adds a copy to the session's batch or, unless tx is nil, to a transaction, and
// reports whether it has anywhere to go. Its confirm comes no sooner than the next submit. A message without Properties
// is transient; [message.AppendPersistent] makes those of a persistent one.
func (q *Publishes) Publish(tx *Transaction, m *message.Message) (routed bool, err error) {
	if q.session.BatchIsFull() {
		if err := q.session.CatchUp(); err != nil {
			return false, err
		}
	}
	if len(m.Properties) == 0 {
		m.Properties = noProperties
	}
	var properties message.Properties
	if err := properties.Parse(m.Properties); err != nil {
		return false, refusal.New(refusal.Precondition, "%v", err)
	}
	return q.PublishParsed(&Incoming{}, tx, m, &properties)
}

var noProperties = []byte{0, 0} // only the flags

// PublishParsed is Publish for a protocol that has parsed m.Properties already, and may have called Begin. The caller
// must then see to [Session.BatchIsFull].
func (q *Publishes) PublishParsed(in *Incoming, tx *Transaction, m *message.Message, properties *message.Properties) (routed bool, err error) {
	s := q.session
	p := &s.publisher
	if !in.begun || !p.leased || uint64(len(m.Body)) >= q.smallBelow {
		if err := p.admit(len(m.Body), in.begun, tx, s.block); err != nil {
			return false, err
		}
	}
	batch := &p.batch
	if tx != nil {
		batch = &tx.batch
	}
	routed, err = p.client.Publish(batch, m, properties, uint64(q.id)<<numberBits|(q.numbered+1))
	if err != nil {
		return false, err
	}
	in.begun = false
	if in.reserved > 0 {
		_ = q.Hold(in, 0)
	}
	p.published = true
	s.uncounted.Count(len(m.Body))
	q.count(routed, in.Mandatory)
	if tx != nil {
		tx.messages.Add(1)
		return routed, tx.HoldMore(0)
	}
	return routed, nil
}

func (q *Publishes) count(routed, mandatory bool) {
	q.uncounted.publishes++
	if q.uncounted.publishes == 1 {
		q.session.publishing = append(q.session.publishing, q)
	}
	if q.confirmer != nil {
		q.numbered++
	}
	switch {
	case routed:
	case mandatory:
		q.uncounted.returned++
	default:
		q.uncounted.dropped++
	}
}

// shareCountsLocked adds the reader's own counts to those that other goroutines see, so that a publish needs no lock.
func (q *Publishes) shareCountsLocked() {
	q.traffic[counters.Publish] += q.uncounted.publishes
	q.traffic[counters.Return] += q.uncounted.returned
	q.traffic[counters.Drop] += q.uncounted.dropped
	q.session.uncounted.ToConfirm += q.numbered - q.submitted
	q.submitted = q.numbered
	q.uncounted.publishes, q.uncounted.returned, q.uncounted.dropped = 0, 0, 0
}

// Unconfirmed counts the submitted publishes that await a confirm. Any goroutine may call it, with the output lock.
func (q *Publishes) Unconfirmed() int { return int(q.submitted - q.confirmed) }
