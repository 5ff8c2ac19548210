package amqp091

import (
	"errors"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

type channel struct {
	*connection
	id uint16

	publishes  *session.Publishes
	deliveries *session.Deliveries

	// These belong to the reader.
	closing   bool   // we have sent channel.close, and drop everything until close-ok
	lastQueue string // the one last declared, which an empty name stands for
	incoming  incoming
	returns   []message.Stored // of the transaction, to be sent at its commit

	// The reader changes these under the output lock.
	prefetch int                  // for consumers yet to come
	tx       *session.Transaction // nil unless the channel is transactional

	traffic counters.Counts // guarded by the output lock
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
	if err := ch.session.Barrier(); err != nil {
		return err
	}
	defines := m.ID().Class() == amqpwire.IDExchangeDeclare.Class() || m.ID().Class() == amqpwire.IDQueueDeclare.Class()
	if defines || m.ID() == amqpwire.IDBasicConsume || m.ID() == amqpwire.IDBasicGet {
		if err := ch.server.broker.AwaitCatalog(); err != nil {
			return err
		}
	}
	commits := ch.client.Commits()
	reply, noWait, err := ch.perform(m)
	if err == nil && defines && ch.client.Commits() == commits {
		err = ch.server.broker.AwaitPropagation()
	}
	switch {
	case err != nil:
		return err
	case reply == nil || noWait:
		return ch.conn.FlushReplies()
	}
	return ch.reply(ch.id, reply)
}

// perform carries out a method and returns its reply, unless it has sent that itself.
func (ch *channel) perform(m amqpwire.Method) (reply amqpwire.Method, noWait bool, err error) {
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
		reply, err = ch.declareQueue(m)
		return reply, m.NoWait, err
	case *amqpwire.QueueBind:
		return &amqpwire.QueueBindOk{}, m.NoWait, ch.bindQueue(ch.client.Bind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	case *amqpwire.QueueUnbind:
		return &amqpwire.QueueUnbindOk{}, false, ch.bindQueue(ch.client.Unbind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	case *amqpwire.QueuePurge:
		reply, err = ch.purgeQueue(m)
		return reply, m.NoWait, err
	case *amqpwire.QueueDelete:
		reply, err = ch.deleteQueue(m)
		return reply, m.NoWait, err

	case *amqpwire.BasicQos:
		return &amqpwire.BasicQosOk{}, false, ch.qos(m)
	case *amqpwire.BasicConsume:
		return nil, false, ch.consume(m)
	case *amqpwire.BasicCancel:
		return &amqpwire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait, ch.deliveries.Cancel(m.ConsumerTag)
	case *amqpwire.BasicCancelOk:
		return nil, false, nil // some clients reply to our basic.cancel, though it asks for no reply
	case *amqpwire.BasicGet:
		reply, err = ch.get(m)
		return reply, false, err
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
	return errors.Join(err, ch.deliveries.Sync())
}

// fail closes the channel over an error. The connection lives on.
func (ch *channel) fail(e *exception) error {
	ch.server.options.Logger.Warn("channel closed with an error", "peer", ch.peer(), "channel", ch.id, "cause", e.cause())
	// What was published before the error is still confirmed.
	if err := errors.Join(ch.session.Barrier(), ch.shutDown(ch.abandoned(e))); err != nil {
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
	case amqpwire.IDChannelClose: // it crossed ours, which the client has still to reply to
		return ch.reply(ch.id, &amqpwire.ChannelCloseOk{})
	case amqpwire.IDChannelOpen:
		return during(id, errSecondOpen)
	}
	return nil
}

// shutDown abandons whatever the channel had begun, and requeues what it had not settled.
func (ch *channel) shutDown(outcome shard.Outcome) error {
	_ = ch.publishes.Hold(&ch.incoming.Incoming, 0) // a decrease is never refused
	ch.incoming = incoming{}
	if ch.tx != nil {
		ch.abandonTransaction()
	}
	return ch.deliveries.End(outcome)
}

func (ch *channel) forget() {
	ch.publishes.Close()
	ch.out.Lock()
	delete(ch.channels, ch.id)
	ch.past.Add(&ch.traffic)
	ch.out.Unlock()
	ch.recent = nil
	ch.client.CloseChannel(ch.id)
}
