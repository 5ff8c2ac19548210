package amqp091

import (
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// A transaction is what a channel has published and settled since its last commit or rollback.
// Messages are routed as they are published, as in RabbitMQ.
type transaction struct {
	batch       broker.Batch
	returns     []message.Stored // sent at the commit
	returnBytes int
	messages    int
	held        int
}

var errNotTransactional = raise(amqpwire.PreconditionFailed, "channel is not transactional")

func (ch *channel) selectTransactions() error {
	if ch.confirmMode {
		return raise(amqpwire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	ch.out.Lock()
	defer ch.out.Unlock()
	if ch.tx == nil {
		ch.tx = &transaction{batch: broker.Batch{Transaction: true}}
	}
	return nil
}

// stage accounts for a message that was published in the transaction.
func (ch *channel) stage(m *message.Message, returned bool) error {
	tx := ch.tx
	tx.messages++
	if returned {
		tx.returns = append(tx.returns, m.Append(nil))
		tx.returnBytes += m.Size()
	}
	return ch.hold(&tx.held, tx.batch.Weight()+tx.returnBytes)
}

func (ch *channel) commit() error {
	tx := ch.tx
	if tx == nil {
		return errNotTransactional
	}
	if weight := tx.batch.Weight(); weight >= maxBatch {
		release, err := ch.reserveDisk(weight)
		if err != nil {
			return err
		}
		defer release()
	}
	taken, err := ch.client.Commit(&tx.batch)
	if !taken && err != nil {
		return imposed(err)
	}
	if !taken {
		return raise(amqpwire.PreconditionFailed, "a full queue refused a message, so nothing in the transaction took effect")
	}
	ch.out.Lock()
	ch.unsettled.commit(ch.relieve) // they are the shard's now, whatever became of it
	ch.out.Unlock()
	if err != nil {
		return err
	}
	for _, stored := range tx.returns {
		m := stored.Message()
		ch.giveReturn(&m)
	}
	ch.abandonTransaction()
	ch.published = true
	return nil
}

func (ch *channel) rollback() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.abandonTransaction()
	return nil
}

// abandonTransaction forgets what is not committed, and so begins the next transaction.
func (ch *channel) abandonTransaction() {
	tx := ch.tx
	ch.out.Lock()
	ch.unsettled.rollBack()
	ch.uncommitted = 0
	ch.out.Unlock()
	_ = ch.hold(&tx.held, 0) // letting go is never refused
	tx.batch.Reset()
	tx.returns, tx.returnBytes, tx.messages = nil, 0, 0
}
