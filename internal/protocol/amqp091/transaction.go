package amqp091

import (
	"errors"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/protocol/session"
)

var errNotTransactional = raise(amqpwire.PreconditionFailed, "channel is not transactional")

func (ch *channel) selectTransactions() error {
	if ch.publishes.Confirms() {
		return raise(amqpwire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	ch.out.Lock()
	defer ch.out.Unlock()
	if ch.tx == nil {
		ch.tx = ch.deliveries.NewTransaction()
	}
	return nil
}

func (ch *channel) commit() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	if err := ch.tx.Commit(); err != nil {
		if declined, is := errors.AsType[session.Declined](err); is {
			return imposed(declined.Cause)
		}
		return err
	}
	for _, stored := range ch.returns {
		m := stored.Message()
		ch.sendReturn(&m)
	}
	ch.returns = nil
	return nil
}

func (ch *channel) rollback() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.abandonTransaction()
	return nil
}

func (ch *channel) abandonTransaction() {
	ch.tx.Rollback()
	ch.returns = nil
}
