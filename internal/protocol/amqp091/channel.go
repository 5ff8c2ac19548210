package amqp091

import (
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

type channel struct {
	*connection
	id uint16

	// The reader's own. It sets prefetch, tx and confirmMode under the output's lock.
	closing   bool   // we have sent channel.close, and drop everything until it is answered
	lastQueue string // the one last declared, which an empty name stands for
	prefetch  int    // for consumers yet to come
	incoming  incoming
	tx        *transaction // nil unless the channel is transactional

	confirmMode  bool
	publishes    uint64                                        // numbered since confirm.select
	uncounted    struct{ publishes, returned, dropped uint64 } // since the last submit
	suspected    time.Duration                                 // when it was last found to hold an overdue delivery; see timeout.go
	replyAddress string                                        // of its direct reply-to consumer

	// Guarded by the connection's output.
	confirmable, confirmed uint64
	refused                []uint64 // the publishes that are to get a nack, in order
	consumers              map[string]*consumer
	leaving                bool // its consumers are about to be cancelled, and take nothing more
	lastTag                uint64
	unsettled              ledger
	shared                 sharedPrefetch
	traffic                counters.Counts
	numbered               uint64 // publishes, as of the last submit
	uncommitted            int    // likewise, in its transaction
}

var errNotMethod = raise(amqpwire.UnexpectedFrame, "expected method frame, got non method frame instead")

func (ch *channel) handle(frame amqpwire.Frame) error {
	switch {
	case ch.closing:
		return ch.handleClosing(frame)
	case ch.incoming.expects != 0:
		if err := ch.content(frame); err != nil {
			return during(amqpwire.IDBasicPublish, err)
		}
		return nil
	case frame.Type != amqpwire.FrameMethod:
		return errNotMethod
	}
	// The two methods that come with every message are decoded in place.
	var err error
	id, _ := amqpwire.PeekMethod(frame.Payload)
	switch id {
	case amqpwire.IDBasicPublish:
		err = ch.beginPublish(frame.Payload)
	case amqpwire.IDBasicAck:
		var ack amqpwire.BasicAck
		err = ack.Decode(frame.Payload)
		if err != nil {
			err = raise(amqpwire.FrameError, "%v", err)
		} else {
			err = ch.settle(ack.DeliveryTag, ack.Multiple, shard.Acked)
		}
	default:
		err = ch.call(frame.Payload)
	}
	if err != nil {
		return during(id, err)
	}
	return nil
}

func (ch *channel) call(payload []byte) error {
	m, err := decode(payload)
	if err != nil {
		return err
	}
	switch m := m.(type) {
	case *amqpwire.BasicNack:
		return ch.settle(m.DeliveryTag, m.Multiple, ch.declined(m.Requeue, shard.Returned))
	case *amqpwire.BasicReject:
		return ch.settle(m.DeliveryTag, false, ch.declined(m.Requeue, shard.Failed))
	}
	if err := ch.barrier(); err != nil {
		return err
	}
	defines := m.ID().Class() == amqpwire.IDExchangeDeclare.Class() || m.ID().Class() == amqpwire.IDQueueDeclare.Class()
	if defines || m.ID() == amqpwire.IDBasicConsume || m.ID() == amqpwire.IDBasicGet {
		if err := ch.server.broker.AwaitCatalog(); err != nil {
			return err
		}
	}
	answer, noWait, err := ch.perform(m)
	if err == nil && defines {
		err = ch.server.broker.AwaitPropagation()
	}
	switch {
	case err != nil:
		return err
	case answer == nil || noWait:
		return ch.flushReplies()
	}
	return ch.reply(ch.id, answer)
}

// perform carries out a method and returns its answer, unless it has sent that itself.
func (ch *channel) perform(m amqpwire.Method) (answer amqpwire.Method, noWait bool, err error) {
	switch m := m.(type) {
	case *amqpwire.ChannelOpen:
		return nil, false, errSecondOpen
	case *amqpwire.ChannelClose:
		return &amqpwire.ChannelCloseOk{}, false, ch.closeByClient()
	case *amqpwire.ChannelFlow:
		if !m.Active {
			return nil, false, raise(amqpwire.NotImplemented, "active=false")
		}
		return &amqpwire.ChannelFlowOk{Active: true}, false, nil
	case *amqpwire.AccessRequest:
		return &amqpwire.AccessRequestOk{Ticket: 1}, false, nil

	case *amqpwire.ExchangeDeclare:
		return &amqpwire.ExchangeDeclareOk{}, m.NoWait, ch.declareExchange(m)
	case *amqpwire.ExchangeDelete:
		return &amqpwire.ExchangeDeleteOk{}, m.NoWait, ch.client.DeleteExchange(m.Exchange, m.IfUnused)
	case *amqpwire.ExchangeBind:
		return &amqpwire.ExchangeBindOk{}, m.NoWait, ch.client.Bind(exchangeBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments))
	case *amqpwire.ExchangeUnbind:
		return &amqpwire.ExchangeUnbindOk{}, m.NoWait, ch.client.Unbind(exchangeBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments))

	case *amqpwire.QueueDeclare:
		answer, err = ch.declareQueue(m)
		return answer, m.NoWait, err
	case *amqpwire.QueueBind:
		return &amqpwire.QueueBindOk{}, m.NoWait, ch.bindQueue(ch.client.Bind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	case *amqpwire.QueueUnbind:
		return &amqpwire.QueueUnbindOk{}, false, ch.bindQueue(ch.client.Unbind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	case *amqpwire.QueuePurge:
		answer, err = ch.purgeQueue(m)
		return answer, m.NoWait, err
	case *amqpwire.QueueDelete:
		answer, err = ch.deleteQueue(m)
		return answer, m.NoWait, err

	case *amqpwire.BasicQos:
		return &amqpwire.BasicQosOk{}, false, ch.qos(m)
	case *amqpwire.BasicConsume:
		return nil, false, ch.consume(m)
	case *amqpwire.BasicCancel:
		return &amqpwire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait, ch.cancel(m.ConsumerTag)
	case *amqpwire.BasicCancelOk:
		return nil, false, nil // some clients answer our basic.cancel, though it asks for no answer
	case *amqpwire.BasicGet:
		answer, err = ch.get(m)
		return answer, false, err
	case *amqpwire.BasicRecover:
		return &amqpwire.BasicRecoverOk{}, false, ch.recover(m.Requeue)
	case *amqpwire.BasicRecoverAsync:
		return nil, false, ch.recover(m.Requeue)

	case *amqpwire.ConfirmSelect:
		return &amqpwire.ConfirmSelectOk{}, m.NoWait, ch.selectConfirms()
	case *amqpwire.TxSelect:
		return &amqpwire.TxSelectOk{}, false, ch.selectTransactions()
	case *amqpwire.TxCommit:
		return &amqpwire.TxCommitOk{}, false, ch.commit()
	case *amqpwire.TxRollback:
		return &amqpwire.TxRollbackOk{}, false, ch.rollback()
	}
	return nil, false, raise(amqpwire.CommandInvalid, "unimplemented method")
}

var errSecondOpen = raise(amqpwire.ChannelError, "second 'channel.open' seen")

// closeByClient returns once the channel's acks are on disk, so that close-ok confirms them.
func (ch *channel) closeByClient() error {
	err := ch.shutDown(ch.requeued(shard.Failed))
	ch.forget()
	if ch.lastTag > 0 {
		err = errors.Join(err, ch.client.Sync())
	}
	return err
}

// fail closes the channel over an error. The connection lives on.
func (ch *channel) fail(e *exception) error {
	ch.server.logger.Warn("channel closed with an error", "peer", ch.peer(), "channel", ch.id, "cause", e.cause())
	// What was published before the error is still confirmed.
	if err := errors.Join(ch.barrier(), ch.shutDown(ch.abandoned(e))); err != nil {
		return err
	}
	ch.closing = true
	return ch.reply(ch.id, &amqpwire.ChannelClose{
		ReplyCode: e.code, ReplyText: e.replyText(), ClassID: e.method.Class(), MethodID: e.method.Index(),
	})
}

func (ch *channel) handleClosing(frame amqpwire.Frame) error {
	if frame.Type != amqpwire.FrameMethod {
		return nil
	}
	switch id, _ := amqpwire.PeekMethod(frame.Payload); id {
	case amqpwire.IDChannelCloseOk:
		ch.forget()
	case amqpwire.IDChannelClose: // it crossed ours, which the client has still to answer
		return ch.reply(ch.id, &amqpwire.ChannelCloseOk{})
	case amqpwire.IDChannelOpen:
		return during(id, errSecondOpen)
	}
	return nil
}

func (ch *channel) shutDown(outcome shard.Outcome) error {
	ch.stopDeliveries()
	err := ch.cancelConsumers()
	ch.giveBack(outcome)
	ch.submit()
	return err
}

// giveBack abandons whatever the channel had begun, and requeues what it had not settled.
func (ch *channel) giveBack(outcome shard.Outcome) {
	ch.dropIncoming()
	if ch.tx != nil {
		ch.abandonTransaction()
	}
	ch.requeueAll(outcome)
	ch.delivered = ch.delivered || ch.lastTag > 0
}

func (ch *channel) forget() {
	ch.out.Lock()
	delete(ch.channels, ch.id)
	ch.past.Add(&ch.traffic)
	ch.out.Unlock()
	ch.recent = nil
	ch.client.CloseChannel()
}
