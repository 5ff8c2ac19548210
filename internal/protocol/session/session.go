package session

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Protocol is what a session needs of its protocol. The reader calls these methods, with no lock held.
// An error from one ends the connection.
type Protocol interface {
	// Blocked and Unblocked tell the client that it must wait to publish, if the protocol has a way to.
	Blocked(reason string)
	Unblocked()
	// TimedOut must call d.End, because a delivery has not been settled within its timeout.
	TimedOut(d *Deliveries, timeout time.Duration) error
	// Forbidden must call d.End, because one of its consumers may no longer read its queue.
	Forbidden(d *Deliveries, refused error) error
}

// Options say whose session it is.
type Options struct {
	Principal catalog.Principal
	Vhost     string

	Logger *slog.Logger
	Peer   string // names the client in the log
	// Warnings limits the lines that many clients could each cause again and again. A server's sessions share it.
	Warnings *rate.Sometimes
}

// A Session is a connected client's use of a vhost. Its methods are the reader's, unless they say otherwise.
type Session struct {
	publisher Publisher
	conn      *sockio.Conn
	out       *sockio.Output
	protocol  Protocol
	options   Options
	opened    time.Time

	blocked   atomic.Bool
	unblocked time.Time
	reviewDue atomic.Bool // its consumers' permissions are to be checked again

	publishing []*Publishes       // those with messages in the batch
	uncounted  counters.Published // the messages in the batch
	toResume   []*Deliveries      // those whose waiting consumers are to be resumed after the next submit
	delivered  bool               // some Deliveries that has ended had sent a message, so Close must sync

	// Guarded by the output lock. Only the reader changes the first two.
	deliveries []*Deliveries
	confirming map[uint16]*Publishes
	confirms   []confirm
	large      largeDeliveries
	timeouts   timeouts
}

// Open connects a client that has logged in. Unless it fails, Close must follow.
func Open(b *broker.Broker, conn *sockio.Conn, protocol Protocol, options Options) (*Session, error) {
	if err := b.AwaitCatalog(); err != nil {
		return nil, err
	}
	s := &Session{conn: conn, out: &conn.Output, protocol: protocol, options: options, opened: time.Now()}
	client, err := b.ConnectAtLogin(options.Principal, options.Vhost, s.sendConfirms)
	if err != nil {
		return nil, err
	}
	s.publisher = *NewPublisher(b, client)
	return s, nil
}

// Client is for what the session does not do: declaring, binding and deleting. Call the broker's AwaitCatalog first.
func (s *Session) Client() *broker.Client { return s.publisher.client }

// Read is called when the input holds no whole frame. It does what has fallen due, catches up, and waits for
// the client. It may return with no new bytes.
func (s *Session) Read() error {
	if s.conn.Woken() {
		if err := errors.Join(s.endOverdue(), s.endForbidden()); err != nil {
			return err
		}
	}
	if err := s.CatchUp(); err != nil {
		return err
	}
	s.publisher.leased = false
	return s.conn.Fill()
}

// Submit hands the publishes and settlements so far to the broker.
func (s *Session) Submit() {
	p := &s.publisher
	seq, refused := p.client.Submit(&p.batch)
	p.releaseDisk()
	if len(s.publishing) > 0 {
		s.confirmAt(seq, refused)
	}
	for i, d := range s.toResume {
		d.resumeWaiting()
		s.toResume[i] = nil
	}
	s.toResume = s.toResume[:0]
}

// BatchIsFull reports that CatchUp is due after PublishParsed, even though frames remain.
func (s *Session) BatchIsFull() bool { return s.publisher.batch.Weight() >= broker.LargeWrite }

// CatchUp submits, and waits if the disks, a shard's replicas or the client itself have fallen behind. Not
// reading the socket is the flow control that every protocol has.
func (s *Session) CatchUp() error {
	s.Submit()
	if p, ctx := &s.publisher, s.conn.Context(); p.published {
		p.published = false
		if err := p.client.AwaitQuorum(s.block); err != nil {
			return err
		}
		if !p.client.Throttle(ctx.Done()) {
			return context.Cause(ctx)
		}
	}
	return s.conn.FlushReplies()
}

// Barrier waits until all that the client has sent so far has taken effect, and is confirmed.
func (s *Session) Barrier() error {
	s.Submit()
	err := s.Client().Await()
	s.sendConfirms() // Await may return before the shard has called this
	return err
}

// Close ends all deliveries with an outcome, abandons unfinished messages and transactions, and deletes the client's
// exclusive queues. It returns nil once the client's publishes and settlements are on disk.
func (s *Session) Close(outcome shard.Outcome) error {
	err := s.Barrier()
	err = errors.Join(err, s.endDeliveries(slices.Clone(s.deliveries), outcome))
	if s.delivered {
		err = errors.Join(err, s.Client().Sync())
	}
	s.publisher.releaseDisk()
	_ = s.publisher.hold(new(s.publisher.held), 0) // every account at once
	s.stopTimeouts()
	return errors.Join(err, s.Client().Close())
}

// Review has the reader check that the consumers may still read their queues. Any goroutine may call it.
func (s *Session) Review() {
	s.reviewDue.Store(true)
	s.conn.Wake()
}

func (s *Session) endForbidden() (err error) {
	if !s.reviewDue.Swap(false) {
		return nil
	}
	for _, d := range slices.Clone(s.deliveries) {
		for _, c := range d.queueConsumers() {
			// A client that has lost the whole vhost is being closed for that.
			if refused := s.Client().CheckRead(c.Queue); refused != nil && s.Client().CheckAccess() == nil {
				err = errors.Join(err, s.protocol.Forbidden(d, refused))
				break
			}
		}
	}
	return err
}

func (s *Session) warnRarely(text string, args ...any) {
	s.options.Warnings.Do(func() { s.options.Logger.With("peer", s.options.Peer).Warn(text, args...) })
}
