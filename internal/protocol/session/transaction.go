package session

import (
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
)

// A Transaction is what a client has published and settled since its last commit or rollback, after
// which it begins again. Messages are admitted and routed as they are published, as in RabbitMQ.
type Transaction struct {
	deliveries *Deliveries
	batch      broker.Batch
	messages   atomic.Int64
	extra      int // bytes that the protocol keeps for it
	held       int
}

// NewTransaction returns one that can settle these deliveries. A Deliveries may have only one.
func (d *Deliveries) NewTransaction() *Transaction {
	return &Transaction{deliveries: d, batch: broker.Batch{Transaction: true}}
}

// hasBegun reports whether a transaction, which may be nil, holds any message.
func (t *Transaction) hasBegun() bool { return t != nil && t.held > 0 }

// HoldMore accounts for bytes that the protocol keeps until the transaction ends.
func (t *Transaction) HoldMore(bytes int) error {
	t.extra += bytes
	return t.deliveries.session.publisher.hold(&t.held, t.batch.Weight()+t.extra)
}

// Uncommitted counts its messages and its settlements. Any goroutine may call it, with the output lock.
func (t *Transaction) Uncommitted() (messages, settlements int) {
	return int(t.messages.Load()), len(t.deliveries.unsettled.staged)
}

// Declined is the error of a commit that had no effect, for a cause that the client could not have avoided.
type Declined struct{ Cause error }

func (d Declined) Error() string { return d.Cause.Error() }

// Commit follows a [Session.Barrier], and returns once the transaction is on disk. If it fails, Rollback must follow.
func (t *Transaction) Commit() error {
	d := t.deliveries
	s := d.session
	if err := s.publisher.reserveDisk(t.batch.Weight(), s.block); err != nil {
		return err
	}
	defer s.publisher.releaseDisk()
	taken, err := s.Client().Commit(&t.batch)
	if !taken && err != nil {
		return Declined{err}
	}
	if !taken {
		return refusal.New(refusal.Precondition, "a full queue refused a message, so nothing in the transaction took effect")
	}
	s.out.Lock()
	d.unsettled.commit(d.returnCreditLocked) // they are the shard's now, whatever became of it
	s.out.Unlock()
	if refusal.Is(err, refusal.Unavailable) {
		return refusal.New(refusal.Unavailable, "the commit may yet take effect, but is not confirmed: %v", err)
	}
	if err != nil {
		return err
	}
	t.Rollback() // nothing is left to undo: this only begins the next transaction
	s.publisher.published = true
	return nil
}

// Rollback forgets what is not committed. The deliveries that it settled are unsettled again.
func (t *Transaction) Rollback() {
	s := t.deliveries.session
	s.out.Lock()
	t.deliveries.unsettled.rollBack()
	s.out.Unlock()
	t.batch.Reset()
	t.messages.Store(0)
	t.extra = 0
	_ = s.publisher.hold(&t.held, 0)
}
