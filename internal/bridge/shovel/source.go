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
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// mostHeld bounds the bytes of a shovel's messages, but for the last that it has read.
	mostHeld = 16 << 20
	// tickEvery is far below any consumer timeout, and above the time of a confirm.
	tickEvery = time.Second

	// consumerTimeout is an argument that usagi follows, and RabbitMQ from 4.3.
	consumerTimeout = "x-consumer-timeout"
)

// A source is a link that consumes.
type source struct {
	*link
	runner *runner
	end    context.CancelCauseFunc // of the session
	queue  *amqpwire.QueueDeclareOk
	stream bool
	kept   bool // it is the queue here in which messages are kept
	// rereads says that the first delivery should be the last that was forwarded from the stream.
	rereads bool
	// replaced says that it was not, so that none of the deliveries is wanted.
	replaced bool

	inbox chan *parcel
	// held have been taken from the inbox, and not confirmed.
	held []*parcel
	// bytes are those of both. The socket is not read while they are too many, until there is a signal of room.
	bytes atomic.Int64
	room  chan struct{}

	mu     sync.Mutex // guards the window, and keeps what it sends in order
	window window
}

func (r *runner) openSource(ctx context.Context, end context.CancelCauseFunc) (*source, error) {
	if kept, err := r.hasKept(); err != nil {
		return nil, err
	} else if kept {
		return r.openKept(ctx, end)
	}
	l, err := r.connect(ctx, r.spec.Source, "source")
	if err != nil {
		return nil, err
	}
	s := r.newSource(l, end)
	if err := s.prepare(ctx); err != nil {
		s.close()
		return nil, l.blame(err)
	}
	return s, nil
}

func (r *runner) newSource(l *link, end context.CancelCauseFunc) *source {
	return &source{link: l, runner: r, end: end, inbox: make(chan *parcel, r.spec.Prefetch), room: make(chan struct{}, 1)}
}

// prepare does what need not wait for the destination. To consume from a queue must: others may want its messages.
func (s *source) prepare(ctx context.Context) (err error) {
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

// countsReturns says that a delivery which goes back may come nearer to a limit.
func (s *source) countsReturns() bool {
	return !s.isUsagi() && !s.stream && s.runner.spec.Source.Queue != ""
}

// begin consumes from a queue, unless the source does so already.
func (s *source) begin(ctx context.Context) error {
	if s.Listening() {
		return nil
	}
	if s.kept {
		return s.getKept()
	}
	// After a crash the broker may take some heartbeats to notice, and hand back what the last consumer held.
	// To begin before that would be to overtake those messages.
	patience := time.Now().Add(3*s.Heartbeat + time.Second)
	for {
		q, err := s.inspect(s.queue.Queue)
		if err != nil {
			return err
		}
		s.queue = q
		if q.ConsumerCount == 0 || !s.runner.progressNow().Alone || time.Now().After(patience) {
			break
		}
		if !clock.Pause(ctx, reviewEvery) {
			return context.Cause(ctx)
		}
	}
	if s.superseded() {
		return errNextSource
	}
	s.runner.advance(func(p *catalog.Progress) { p.Position = catalog.Position{Alone: s.queue.ConsumerCount == 0} })
	return s.consume(s.runner.spec.ConsumerArgs)
}

func (s *source) consume(arguments fieldtable.Table) error {
	r := s.runner
	r.advance(func(p *catalog.Progress) {
		switch after := r.spec.DeleteAfter; {
		case p.Counted || after == definitions.Never:
		case after == definitions.QueueLength:
			p.Left, p.Counted = uint64(s.queue.MessageCount), true
		default:
			p.Left, p.Counted = uint64(after), true
		}
	})
	r.crew.save(r)
	if r.finished() {
		return nil
	}
	if _, given := arguments.Get(consumerTimeout); !given {
		arguments = arguments.With(consumerTimeout, fieldtable.Int64(math.MaxUint32))
	}
	s.window = window{
		consume:  amqpwire.BasicConsume{Queue: s.queue.Queue, ConsumerTag: fmt.Sprintf("shovel.%.48s", r.shovel.Name), Arguments: arguments},
		cautious: s.countsReturns(), most: uint64(r.spec.Prefetch),
	}
	if !s.stream {
		s.window.goal = r.progressNow().Left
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
	s.Listen(s.receive, func(err error) { s.end(s.blame(err)) })
	go s.keepTime()
	return nil
}

func (s *source) receive(m amqpwire.Method) {
	switch m := m.(type) {
	case *amqpclient.Delivery:
		s.admit(newParcel(m))
	case *amqpwire.BasicGetEmpty:
		s.end(errNextSource)
	case *amqpwire.BasicCancel:
		s.end(s.blame(errors.New("the broker has cancelled the consumer: was its queue deleted?")))
	}
}

func (s *source) admit(p *parcel) {
	s.mu.Lock()
	s.window.received = p.Tag
	s.notePendingLocked()
	s.mu.Unlock()
	if s.stream && kafkabatch.IsCut(p.parsed.Headers) {
		offset, _ := offsetOf(p.Delivery)
		s.runner.logger.Error("a record has more key and headers than AMQP can carry, and goes on without some", "offset", offset)
	}
	s.bytes.Add(int64(p.Size()))
	select {
	case s.inbox <- p:
	case <-s.Closing():
	}
	for s.bytes.Load() >= mostHeld {
		select {
		case <-s.room:
		case <-s.Closing():
			return
		}
	}
}

// keepTime has a goroutine of its own, since the runner's may be waiting for the destination.
func (s *source) keepTime() {
	for ticks := time.Tick(tickEvery); ; {
		select {
		case <-ticks:
			s.tell((*window).tick)
			if s.superseded() {
				s.end(errNextSource)
			}
		case <-s.Closing():
			return
		}
	}
}

// tell sends what the window decides.
func (s *source) tell(decide func(*window) []amqpwire.Method) {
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

// drain lets no more come than is on its way.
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

// wants says whether to take another from the inbox.
func (s *source) wants() bool {
	p := s.runner.progressNow()
	return !p.Counted || uint64(len(s.held)) < p.Left
}

// takeArrivals takes a parcel that has come from the inbox, and any others that are waiting there.
func (s *source) takeArrivals(p *parcel) {
	for {
		if !s.stream || s.follows(p) {
			s.held = append(s.held, p)
		}
		if len(s.inbox) == 0 || !s.wants() {
			return
		}
		p = <-s.inbox
	}
}

// settle lets go of the first of those that are held, which the destination has confirmed.
func (s *source) settle(count int) {
	r := s.runner
	r.mu.Lock()
	r.status.Forwarded += uint64(count)
	if s.stream {
		s.pass(&r.progress.Position, s.held[count-1])
	}
	if r.progress.Counted {
		r.progress.Left -= uint64(count)
	}
	r.mu.Unlock()
	s.release(s.held[:count]...)
	clear(s.held[:count])
	s.held = s.held[count:]
	if s.kept {
		s.tell(func(*window) []amqpwire.Method {
			return []amqpwire.Method{&amqpwire.BasicGet{Queue: r.shovel.KeptQueue()}}
		})
	}
}

func (s *source) release(parcels ...*parcel) {
	var bytes int64
	for _, p := range parcels {
		bytes += int64(p.Size())
	}
	last := parcels[len(parcels)-1]
	s.tell(func(w *window) []amqpwire.Method { return w.confirm(last.Tag, bytes, last.returns) })
	s.bytes.Add(-bytes)
	notify.Signal(s.room)
}

func (s *source) close() {
	s.end(nil) // from which on nothing waits for the socket beyond partingTime
	s.tell((*window).close)
	s.link.close()
	s.tell(func(w *window) []amqpwire.Method { // all that it held has gone back
		w.received = w.confirmed
		return nil
	})
}
