package shovel

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/beat"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/definitions"
)

// ownQueueExpires frees the queue of a shovel that was deleted while its source was out of reach.
const ownQueueExpires = 24 * time.Hour

// A source is a link that consumes.
type source struct {
	*link
	runner *runner
	end    context.CancelCauseFunc // of the session
	queue  amqp091.Queue
	stream bool

	channel *amqp091.Channel // nil until it consumes
	inbox   chan *parcel
	// held have been taken from the inbox, and not acknowledged.
	held []*parcel
}

// A parcel is a delivery, and its share of what the socket has brought.
type parcel struct {
	amqp091.Delivery
	bytes int64
}

func (r *runner) openSource(ctx context.Context, end context.CancelCauseFunc) (*source, error) {
	l, err := r.connect(ctx, r.spec.Source, "source")
	if err != nil {
		return nil, err
	}
	s := &source{link: l, runner: r, end: end, inbox: make(chan *parcel, r.spec.Prefetch)}
	closed := l.NotifyClose(make(chan *amqp091.Error, 1))
	go func() { end(l.blame(awaitClose(closed))) }()
	if err := s.prepare(ctx); err != nil {
		err = l.blame(err)
		s.close()
		return nil, err
	}
	return s, nil
}

// prepare does what need not wait for the destination. To consume from a queue must: others may want its messages.
func (s *source) prepare(ctx context.Context) (err error) {
	if s.runner.spec.Source.Queue == "" {
		if err = s.bindOwnQueue(); err != nil {
			return err
		}
		return s.begin(ctx) // which keeps the queue from expiring
	}
	var created bool
	if s.queue, created, err = s.ensureQueue(s.runner.spec.Source); err != nil {
		return err
	}
	return s.tryStream(ctx, created)
}

// ownQueue is where the messages of an exchange wait for the shovel.
func (r *runner) ownQueue() string {
	return fmt.Sprintf("shovel.%.48s.%016x", r.shovel.Name, r.shovel.Lineage)
}

func (s *source) bindOwnQueue() (err error) {
	from := s.runner.spec.Source
	s.queue, err = s.declare(s.runner.ownQueue(), amqp091.Table{"x-queue-type": catalog.Classic, "x-expires": ownQueueExpires.Milliseconds()})
	if refusedWith(err, amqp091.AccessRefused) { // as for a user whose permissions were made for RabbitMQ's shovel
		s.runner.logger.Warn("a shovel may not declare its durable queue, and will miss what is published while it is away", "queue", s.runner.ownQueue())
		s.queue, err = s.declare("", nil)
	}
	if err != nil {
		return err
	}
	return s.try(func(ch *amqp091.Channel) error {
		return ch.QueueBind(s.queue.Name, valueOr(from.Key, ""), *from.Exchange, false, nil)
	})
}

func (r *runner) deleteOwnQueue() {
	l, err := r.connect(r.crew.life, r.spec.Source, "source")
	if err == nil {
		defer l.close()
		err = l.try(func(ch *amqp091.Channel) error {
			_, err := ch.QueueDelete(r.ownQueue(), false, false, false)
			return err
		})
	}
	if err != nil && !refusedWith(err, amqp091.AccessRefused) {
		r.logger.Warn("the queue of a former shovel is left to expire", "queue", r.ownQueue(), "cause", err.Error())
	}
}

// begin consumes from a queue, unless the source does so already.
func (s *source) begin(ctx context.Context) (err error) {
	if s.channel != nil {
		return nil
	}
	// After a crash the broker may take some heartbeats to notice, and hand back what the last consumer held.
	// To begin before that would be to overtake those messages.
	patience := time.Now().Add(3*s.Config.Heartbeat + time.Second)
	for {
		if s.queue, err = s.inspect(s.queue.Name); err != nil {
			return err
		}
		if s.queue.Consumers == 0 || !s.runner.progressNow().Alone || time.Now().After(patience) {
			break
		}
		if !beat.Pause(ctx, reviewEvery) {
			return context.Cause(ctx)
		}
	}
	s.runner.advance(func(p *catalog.Progress) { p.Position = catalog.Position{Alone: s.queue.Consumers == 0} })
	return s.consume(ctx, tableOf(s.runner.spec.ConsumerArgs))
}

func (s *source) consume(ctx context.Context, arguments amqp091.Table) error {
	r := s.runner
	r.advance(func(p *catalog.Progress) {
		switch after := r.spec.DeleteAfter; {
		case p.Counted || after == definitions.Never:
		case after == definitions.QueueLength:
			p.Left, p.Counted = uint64(s.queue.Messages), true
		default:
			p.Left, p.Counted = uint64(after), true
		}
	})
	r.crew.save(r)
	prefetch := r.spec.Prefetch
	if p := r.progressNow(); p.Counted {
		if prefetch = int(min(uint64(prefetch), p.Left)); prefetch == 0 {
			return nil
		}
	}
	ch, err := s.Channel()
	if err != nil {
		return err
	}
	closed := ch.NotifyClose(make(chan *amqp091.Error, 1))
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(s.queue.Name, fmt.Sprintf("shovel.%.48s", r.shovel.Name), false, false, false, false, arguments)
	if err != nil {
		return err
	}
	s.channel = ch
	go func() {
		for d := range deliveries {
			select {
			case s.inbox <- &parcel{d, s.socket.claim()}:
			case <-ctx.Done():
			}
		}
		if ch.IsClosed() {
			s.end(s.blame(awaitClose(closed)))
		}
		s.end(s.blame(errors.New("the broker has cancelled the consumer: was its queue deleted?")))
	}()
	return nil
}

// wants says whether to take another from the inbox.
func (s *source) wants() bool {
	p := s.runner.progressNow()
	return !p.Counted || uint64(len(s.held)) < p.Left
}

func (s *source) take(p *parcel) {
	s.held = append(s.held, p)
	if offset, ok := s.offsetOf(p); ok && len(s.held) == 1 {
		s.runner.advance(func(p *catalog.Progress) { p.Offset, p.Placed = offset, true })
	}
}

// settle acknowledges the first of those that are held.
func (s *source) settle(count int) {
	r, last := s.runner, s.held[count-1]
	r.mu.Lock()
	r.status.Forwarded += uint64(count)
	if offset, ok := s.offsetOf(last); ok {
		r.progress.Offset = offset + 1
	}
	if r.progress.Counted {
		r.progress.Left -= uint64(count)
	}
	r.mu.Unlock()
	_ = s.channel.Ack(last.DeliveryTag, true) // if the channel has failed, the session is ending with the reason
	for _, p := range s.held[:count] {
		s.socket.release(p.bytes)
	}
	clear(s.held[:count])
	s.held = s.held[count:]
}

func (s *source) close() {
	s.end(nil)
	s.link.close()
	s.runner.pending.Store(0)
}
