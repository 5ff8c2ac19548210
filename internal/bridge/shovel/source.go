package shovel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// maxHeldBytes bounds the bytes of a shovel's messages, except for the last that it has read.
	maxHeldBytes = 16 << 20
	// tickEvery is far below any consumer timeout, and above the time of a confirm.
	tickEvery = time.Second

	// consumerTimeout is an argument that usagi follows, and RabbitMQ from 4.3.
	consumerTimeout = "x-consumer-timeout"
)

// A source is an endpoint that consumes.
type source struct {
	*endpoint
	runner    *runner
	end       context.CancelCauseFunc // of the session
	queue     *amqpwire.QueueDeclareOk
	stream    bool
	fromSpool bool // it reads the spool, and not the shovel's real source

	topic   apitypes.Survey // as it was when the session began, if the source is one
	readers []reader        // of its partitions, or of its one stream
	// surveyed says that its streams are a usagi's, and stopsAtEnd that they are read only as far as they once reached.
	surveyed, stopsAtEnd bool
	watch                watch
	// replaced says that a stream has been made anew, so that none of the deliveries is wanted.
	replaced bool

	inbox chan *heldMessage
	// held have been taken from the inbox, and not confirmed.
	held []*heldMessage
	// bytes is the size of both. While it is too large the socket is not read, until room is signalled.
	bytes atomic.Int64
	room  chan struct{}

	mu     sync.Mutex // guards the window, and keeps what it sends in order
	window window
}

func (r *runner) openSource(ctx context.Context, end context.CancelCauseFunc) (*source, error) {
	if spooled, err := r.hasSpooled(); err != nil {
		return nil, err
	} else if spooled {
		return r.openSpool(ctx, end)
	}
	ep, err := r.connect(ctx, r.spec.Source, "source")
	if err != nil {
		return nil, err
	}
	s := r.newSource(ep, end)
	if err := s.prepare(ctx); err != nil {
		s.close()
		return nil, ep.wrap(err)
	}
	return s, nil
}

func (r *runner) newSource(ep *endpoint, end context.CancelCauseFunc) *source {
	return &source{endpoint: ep, runner: r, end: end, inbox: make(chan *heldMessage, r.spec.Prefetch), room: make(chan struct{}, 1)}
}

// prepare does what need not wait for the destination. Consuming from a shared queue must wait, since other consumers
// may want its messages.
func (s *source) prepare(ctx context.Context) (err error) {
	if s.runner.copiesTopic() {
		return s.openTopic()
	}
	if s.runner.spec.Source.Queue == "" {
		if err := s.bindOwnQueue(); err != nil {
			return err
		}
		return s.begin(ctx)
	}
	var created bool
	s.queue, created, err = s.ensureQueue(s.runner.spec.Source)
	if err != nil {
		return err
	}
	return s.tryStream(created)
}

// countsReturns says that requeueing a delivery may count against a delivery limit.
func (s *source) countsReturns() bool {
	return !s.isUsagi() && !s.stream && s.runner.spec.Source.Queue != ""
}

// begin consumes from a queue, unless the source does so already.
func (s *source) begin(ctx context.Context) error {
	if s.Listening() {
		return nil
	}
	if s.fromSpool {
		return s.getSpooled()
	}
	// After a crash the broker may take some heartbeats to notice, and requeue what the last consumer held.
	// To begin before that would be to overtake those messages.
	deadline := time.Now().Add(3*s.Heartbeat + time.Second)
	for {
		q, err := s.inspect(s.queue.Queue)
		if err != nil {
			return err
		}
		s.queue = q
		if q.ConsumerCount == 0 || !s.runner.currentProgress().Alone || time.Now().After(deadline) {
			break
		}
		if !clock.Pause(ctx, reconcileEvery) {
			return context.Cause(ctx)
		}
	}
	if s.spoolAppeared() {
		return errNextSource
	}
	s.runner.updateProgress(func(p *catalog.Progress) { p.Position = catalog.Position{Alone: s.queue.ConsumerCount == 0} })
	return s.consume(s.runner.spec.ConsumerArgs)
}

func (s *source) consume(arguments fieldtable.Table) error {
	r := s.runner
	r.updateProgress(func(p *catalog.Progress) {
		switch after := r.spec.DeleteAfter; {
		case p.Counted || after == definitions.Never:
		case after == definitions.QueueLength:
			p.Left, p.Counted = uint64(s.queue.MessageCount), true
		default:
			p.Left, p.Counted = uint64(after), true
		}
	})
	r.supervisor.save(r)
	if r.finished() {
		return nil
	}
	s.window = window{
		consume:      amqpwire.BasicConsume{Queue: s.queue.Queue, ConsumerTag: fmt.Sprintf("shovel.%.48s", r.shovel.Name), Arguments: withoutTimeout(arguments)},
		limitReturns: s.countsReturns(), maxPrefetch: uint64(r.spec.Prefetch),
	}
	if !s.stream {
		s.window.goal = r.currentProgress().Left
	}
	err := s.OpenChannel()
	if err == nil {
		err = s.Send(s.window.open()...)
	}
	if err == nil {
		_, err = amqpclient.Expect[*amqpwire.BasicQosOk](s.Conn)
	}
	if err == nil {
		_, err = amqpclient.Expect[*amqpwire.BasicConsumeOk](s.Conn)
	}
	if err != nil {
		return err
	}
	s.Listen(s.receive, func(err error) { s.end(s.wrap(err)) })
	go s.runTicks()
	if len(s.readers) > 1 {
		return s.Send(s.otherConsumers()...)
	}
	return nil
}

// withoutTimeout lets a consumer hold messages for as long as it must, unless the definition says otherwise.
func withoutTimeout(arguments fieldtable.Table) fieldtable.Table {
	if _, given := arguments.Get(consumerTimeout); given {
		return arguments
	}
	return arguments.With(consumerTimeout, fieldtable.Int64(math.MaxUint32))
}

func (s *source) receive(m amqpwire.Method) {
	switch m := m.(type) {
	case *amqpclient.Delivery:
		s.receiveDelivery(m)
	case *amqpwire.BasicGetEmpty:
		s.end(errNextSource)
	case *amqpwire.BasicCancel:
		s.end(s.wrap(errors.New("the broker has cancelled the consumer: was its queue deleted?")))
	}
}

func (s *source) receiveDelivery(d *amqpclient.Delivery) {
	if s.surveyed && d.Tag == 0 { // the reply to a survey, which keeps its place among the messages
		select {
		case s.inbox <- &heldMessage{Delivery: d}:
		case <-s.Closing():
		}
		return
	}
	msg, valid := newHeldMessage(d), true
	if s.runner.copiesTopic() {
		msg.partition, valid = s.partitionOf(d)
	}
	if !valid {
		s.end(s.wrap(s.Unexpected(d)))
		return
	}
	if s.stream {
		msg.Offset, msg.hasOffset = offsetOf(d)
	}
	s.admit(msg)
}

func (s *source) admit(msg *heldMessage) {
	s.mu.Lock()
	s.window.received = msg.Tag
	s.notePendingLocked()
	s.mu.Unlock()
	if s.stream && kafkabatch.IsCut(msg.parsed.Headers) {
		s.runner.logger.Error("a record has more key and headers than AMQP can carry, and goes on without some",
			"stream", s.streamName(msg.partition), "offset", msg.Offset)
	}
	s.bytes.Add(int64(msg.Size()))
	select {
	case s.inbox <- msg:
	case <-s.Closing():
	}
	for s.bytes.Load() >= maxHeldBytes {
		select {
		case <-s.room:
		case <-s.Closing():
			return
		}
	}
}

// runTicks has a goroutine of its own, since the runner's may be waiting for the destination.
func (s *source) runTicks() {
	for ticks := time.Tick(tickEvery); ; {
		select {
		case <-ticks:
			s.updateWindow((*window).tick)
			if s.spoolAppeared() {
				s.end(errNextSource)
			}
		case <-s.Closing():
			return
		}
	}
}

// updateWindow calls decide with source.mu held, and sends the methods that it returns.
func (s *source) updateWindow(decide func(*window) []amqpwire.Method) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if methods := decide(&s.window); len(methods) > 0 && s.ChannelIsOpen() {
		_ = s.Send(methods...) // if it has failed, the session is ending with the reason
	}
	s.notePendingLocked()
}

func (s *source) notePendingLocked() {
	s.runner.pending.Store(int64(s.window.received - s.window.confirmed))
}

// drain stops acking, so that only the deliveries that are in flight still arrive.
func (s *source) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.draining = true
}

// drained says that all that can come has been confirmed.
func (s *source) drained() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window.full() && s.window.confirmed == s.window.received
}

// wantsMore says whether to take another message from the inbox.
func (s *source) wantsMore() bool {
	if s.stream && len(s.held) >= s.runner.spec.Prefetch { // which the source applies to each of a topic's partitions
		return false
	}
	p := s.runner.currentProgress()
	return !p.Counted || s.stopsAtEnd || uint64(len(s.held)) < p.Left
}

// takeArrivals holds a message that has come from the inbox, and any others that are waiting there.
func (s *source) takeArrivals(msg *heldMessage) {
	for {
		if s.surveyed && msg.Tag == 0 {
			s.takeSurvey(msg.Delivery)
		} else if !s.stream || s.checkOffset(msg) {
			s.held = append(s.held, msg)
		}
		if len(s.inbox) == 0 || !s.wantsMore() {
			return
		}
		msg = <-s.inbox
	}
}

// settle acks and drops the first count held messages, which the destination has confirmed.
func (s *source) settle(count int) {
	r := s.runner
	r.mu.Lock()
	r.status.Forwarded += uint64(count)
	if s.stream {
		s.advancePastLocked(s.held[:count])
	}
	if r.progress.Counted && !s.stopsAtEnd {
		r.progress.Left -= uint64(count)
	}
	r.mu.Unlock()
	s.release(s.held[:count]...)
	clear(s.held[:count])
	s.held = s.held[count:]
	if s.fromSpool {
		s.updateWindow(func(*window) []amqpwire.Method {
			return []amqpwire.Method{&amqpwire.BasicGet{Queue: r.shovel.SpoolQueue()}}
		})
	}
}

func (s *source) release(messages ...*heldMessage) {
	var bytes int64
	for _, msg := range messages {
		bytes += int64(msg.Size())
	}
	last := messages[len(messages)-1]
	s.updateWindow(func(w *window) []amqpwire.Method { return w.confirm(last.Tag, bytes, last.returns) })
	s.free(bytes)
}

func (s *source) free(bytes int64) {
	s.bytes.Add(-bytes)
	notify.Signal(s.room)
}

func (s *source) close() {
	s.end(nil) // from which on nothing waits for the socket beyond stopTimeout
	s.updateWindow((*window).close)
	s.endpoint.close()
	s.updateWindow(func(w *window) []amqpwire.Method { // all that it held has been requeued
		w.received = w.confirmed
		return nil
	})
}
