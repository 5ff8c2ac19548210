package shovel

import (
	"strconv"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// RabbitMQ's quorum queues count every delivery that is requeued, whatever the reason, and drop a message at their limit.
// AMQP does not tell what type a queue is. So with any queue that is not usagi's a window limits how often messages are returned:
//
//   - It takes one message, and more only once the destination has confirmed that. A shovel that starts again and again
//     at a message which is refused so leaves the others alone.
//   - It stays at one among messages that have been requeued more than once.
//   - It takes no more than will fit in memory, since RabbitMQ hangs up on a client that does not read.
//   - It acks what it has held for long in a transaction, and commits when all of that is confirmed. RabbitMQ's consumer
//     timeout does not count those, and they are requeued like any others if the connection is lost.
const (
	// aloneAfterReturns is how often a message must have been requeued to be taken alone.
	aloneAfterReturns = 2
	// limitedBytes leaves room for messages to be larger than those so far.
	limitedBytes = maxHeldBytes / 2
)

// A window decides how many deliveries the source may send, and when they are acked. It does no I/O: each method
// returns the AMQP methods to send, whose replies do not matter. Delivery tags count from 1, so they are counts too.
type window struct {
	consume      amqpwire.BasicConsume // whose tag begins that of each consumer
	limitReturns bool
	maxPrefetch  uint64 // the shovel's prefetch
	goal         uint64 // the last delivery that is wanted, or zero for no end

	size      uint64 // the prefetch of the present consumer
	consumer  string // its tag, or empty once it is cancelled
	consumers int    // so far

	received, confirmed, acked uint64
	bytes                      int64  // of all that are confirmed
	receivedAtTick             uint64 // received, as of the last tick
	draining                   bool   // nothing is acked until it closes, so that no more comes
	transactional              bool
	staged                     uint64 // the last that is acked in the open transaction, or zero
}

func (w *window) open() []amqpwire.Method {
	if w.limitReturns {
		return w.subscribe(1)
	}
	return w.subscribe(w.wanted())
}

func (w *window) wanted() uint64 {
	if w.goal == 0 {
		return w.maxPrefetch
	}
	return min(w.maxPrefetch, w.goal-w.confirmed)
}

// subscribe takes a new consumer, since a prefetch cannot be changed. The old one goes after, or an auto-delete
// queue would go with it. It must have no room for more, or the two would mix up the order.
func (w *window) subscribe(size uint64) []amqpwire.Method {
	w.consumers++
	consume := w.consume
	consume.ConsumerTag += "." + strconv.Itoa(w.consumers)
	methods := append([]amqpwire.Method{&amqpwire.BasicQos{PrefetchCount: uint16(size)}, &consume}, w.cancel()...)
	w.size, w.consumer = size, consume.ConsumerTag
	return methods
}

// cancel makes a quorum queue requeue, and count, whatever it has not yet handed to the connection.
func (w *window) cancel() []amqpwire.Method {
	if w.consumer == "" {
		return nil
	}
	cancel := &amqpwire.BasicCancel{ConsumerTag: w.consumer, NoWait: true}
	w.consumer = ""
	return []amqpwire.Method{cancel}
}

// confirm records that the destination has all up to a tag, how many bytes that adds, and how often the last had been
// requeued.
func (w *window) confirm(tag uint64, bytes, returns int64) []amqpwire.Method {
	w.confirmed, w.bytes = tag, w.bytes+bytes
	if w.consumer == "" {
		return w.ack(tag)
	}
	if w.draining {
		return nil
	}
	if w.limitReturns && w.full() && returns < aloneAfterReturns {
		size := min(w.wanted(), uint64(limitedBytes/max(w.bytes/int64(tag), 1)))
		switch {
		case size < 2*w.size:
		case tag < w.received: // an ack would make room
			return nil
		default:
			return append(w.subscribe(size), w.ack(tag)...)
		}
	}
	if w.goal != 0 { // or it would fetch what must be requeued
		tag = min(tag, w.goal-w.size)
	}
	return w.ack(tag)
}

// full says that no delivery is in flight, nor can be before the next ack.
func (w *window) full() bool { return w.received-w.acked == w.size }

func (w *window) ack(tag uint64) (methods []amqpwire.Method) {
	if tag <= w.acked || tag < w.staged {
		return nil
	}
	if tag > w.staged {
		methods = append(methods, &amqpwire.BasicAck{DeliveryTag: tag, Multiple: true})
	}
	if w.transactional {
		methods = append(methods, &amqpwire.TxCommit{})
	}
	w.acked, w.staged = tag, 0
	return methods
}

// tick deals with what has gone without an ack since the last tick.
func (w *window) tick() (methods []amqpwire.Method) {
	overdue := w.acked < w.receivedAtTick
	w.receivedAtTick = w.received
	switch {
	case !overdue || w.draining:
	case w.confirmed == w.received: // acks wait for a whole batch, but no more deliveries may come to fill it
		return w.ack(w.confirmed)
	case w.limitReturns && w.staged < w.received:
		if !w.transactional {
			methods = append(methods, &amqpwire.TxSelect{})
		}
		w.transactional, w.staged = true, w.received
		return append(methods, &amqpwire.BasicAck{DeliveryTag: w.staged, Multiple: true})
	}
	return nil
}

// close acks what is confirmed, and only that.
func (w *window) close() []amqpwire.Method {
	methods := w.cancel()
	if w.staged > w.confirmed {
		methods, w.staged = append(methods, &amqpwire.TxRollback{}), 0
	}
	return append(methods, w.ack(w.confirmed)...)
}
