package bench

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

const (
	prefetch = 1000
	ackEvery = 100

	// consumerQueues is the most queues that one consumer takes.
	consumerQueues = 100
	consumerTag    = "bench"
)

// A receiver is a consumer's connection, through amqpclient or amqp091-go.
type receiver interface {
	// receive waits for the broker, and passes whatever has arrived to the checker.
	receive() error
	// close fails if a queue still has messages.
	close() error
}

// A consumer is a receiver for a range of queues, with a channel for each.
type consumer struct {
	conn     *amqpclient.Conn
	timeout  time.Duration // of each read
	checker  *checker
	acking   bool
	ackEvery int
	channels []subscription
	acks     []byte
	awaited  amqpwire.MethodID // the reply that may come between deliveries
	replies  int
}

// A subscription is the state of one channel.
type subscription struct {
	queue   int
	expects byte   // the type of the next frame
	tag     uint64 // of the latest delivery
	unacked int
	partial []byte // a body that spans frames
}

func newConsumer(c *amqpclient.Conn, check *checker, first, end int) *consumer {
	r := &consumer{conn: c, timeout: stallTimeout, checker: check, acking: check.topology.durable(), ackEvery: ackEvery}
	for queue := first; queue < end; queue++ {
		r.channels = append(r.channels, subscription{queue: queue, expects: amqpwire.FrameMethod})
	}
	return r
}

// openConsumer subscribes to the queues from first up to end.
func (run *scenarioRun) openConsumer(check *checker, first, end int) (*consumer, error) {
	c, err := run.dial(run.ctx, end-first, largeBuffer)
	if err != nil {
		return nil, err
	}
	r := newConsumer(c, check, first, end)
	if r.acking {
		qos := func(int) amqpwire.Method { return &amqpwire.BasicQos{PrefetchCount: prefetch} }
		if err := amqpclient.CallEach[*amqpwire.BasicQosOk](c, end-first, end-first, qos); err != nil {
			return nil, err
		}
	}
	return r, r.requestEach(amqpwire.IDBasicConsumeOk, func(queue string) amqpwire.Method {
		return &amqpwire.BasicConsume{Queue: queue, ConsumerTag: consumerTag, NoAck: !r.acking}
	})
}

// requestEach makes a request about every queue, and goes on consuming while it waits for the replies.
func (r *consumer) requestEach(reply amqpwire.MethodID, request func(queue string) amqpwire.Method) error {
	var frames []byte
	for i, s := range r.channels {
		frames = request(r.checker.topology.queues[s.queue]).Append(frames, uint16(i+1))
	}
	return r.roundTrip(frames, reply, len(r.channels))
}

func (r *consumer) roundTrip(requests []byte, reply amqpwire.MethodID, replies int) error {
	r.awaited, r.replies = reply, replies
	err := writeFrames(r.conn, requests)
	for err == nil && r.replies > 0 {
		err = r.receive()
	}
	return err
}

func (r *consumer) receive() error {
	if err := readFrames(r.conn, r.timeout, r.handleFrame); err != nil {
		return err
	}
	return r.flushAcks()
}

// drain receives until no message is missing, given how many each producer sent.
func (r *consumer) drain(sent []uint64) error {
	first := r.channels[0].queue
	end := first + len(r.channels)
	for r.checker.isMissing(first, end, sent) {
		if err := r.receive(); err != nil {
			return r.checker.explainStall(err, first, end, sent)
		}
	}
	return nil
}

func (r *consumer) flushAcks() error {
	if len(r.acks) == 0 {
		return nil
	}
	acks := r.acks
	r.acks = r.acks[:0]
	return writeFrames(r.conn, acks)
}

func (r *consumer) handleFrame(frame amqpwire.Frame) error {
	index := int(frame.Channel) - 1
	if index < 0 || index >= len(r.channels) || r.channels[index].expects != frame.Type {
		return r.handleReply(frame)
	}
	s, payload := &r.channels[index], frame.Payload
	switch frame.Type {
	case amqpwire.FrameMethod:
		// Decoding the whole of a basic.deliver would allocate its three names.
		const tagAt = 4 + 1 + len(consumerTag)
		if len(payload) < tagAt+8 || amqpwire.MethodID(binary.BigEndian.Uint32(payload)) != amqpwire.IDBasicDeliver {
			return r.handleReply(frame)
		}
		s.tag, s.expects = binary.BigEndian.Uint64(payload[tagAt:]), amqpwire.FrameHeader
		return nil
	case amqpwire.FrameHeader:
		size, _, err := amqpwire.ParseContentHeader(payload)
		if err == nil && size != uint64(r.checker.bodies.size) {
			return r.checker.wrongSize(s.queue, size)
		}
		s.expects = amqpwire.FrameBody
		return err
	}
	if size := r.checker.bodies.size; len(s.partial) > 0 || len(payload) < size {
		s.partial = append(s.partial, payload...)
		if len(s.partial) < size {
			return nil
		}
		payload, s.partial = s.partial, s.partial[:0]
	}
	s.expects = amqpwire.FrameMethod
	if r.acking {
		s.unacked++
		if s.unacked == r.ackEvery {
			r.ack(index)
		}
	}
	return r.checker.check(s.queue, payload)
}

func (r *consumer) ack(index int) {
	s := &r.channels[index]
	r.acks = (&amqpwire.BasicAck{DeliveryTag: s.tag, Multiple: true}).Append(r.acks, uint16(index+1))
	s.unacked = 0
}

func (r *consumer) handleReply(frame amqpwire.Frame) error {
	if r.replies == 0 || methodOf(frame) != r.awaited {
		return unexpected(frame)
	}
	r.replies--
	if r.awaited != amqpwire.IDQueueDeclareOk || r.checker.topology.kind == streamQueue { // which keeps what it has delivered
		return nil
	}
	var queue amqpwire.QueueDeclareOk
	if err := queue.Decode(frame.Payload); err != nil {
		return err
	}
	return checkEmpty(queue.Queue, int(queue.MessageCount))
}

func checkEmpty(queue string, left int) error {
	if left > 0 {
		return fmt.Errorf("queue %q: messages were repeated: it has given all that it was sent, and holds %d more", queue, left)
	}
	return nil
}

func (r *consumer) close() error {
	defer r.conn.Abort()
	for i, s := range r.channels {
		if s.unacked > 0 {
			r.ack(i)
		}
	}
	if err := r.flushAcks(); err != nil {
		return err
	}
	if err := r.requestEach(amqpwire.IDQueueDeclareOk, func(queue string) amqpwire.Method {
		return &amqpwire.QueueDeclare{Queue: queue, Passive: true}
	}); err != nil {
		return err
	}
	return r.roundTrip((&amqpwire.ConnectionClose{ReplyCode: amqpwire.ReplySuccess}).Append(nil, 0), amqpwire.IDConnectionCloseOk, 1)
}
