package shovel

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/answer"
)

// Messages are sent without waiting for the confirms of those before them. If one is turned away, it is sent again with
// all that followed it, so a copy of those may have got there first. To keep that rare, a message goes alone when there
// is reason to doubt it: it is the first on its route, or the destination has nacked of late.
const (
	mostRoutes = 256 // after so many, all are trusted
	waryFor    = 30 * time.Second

	// A nack is followed by a wait, which doubles.
	firstRetry, longestRetry = 10 * time.Millisecond, time.Second
)

var errHideUsers = errors.New("the destination takes no user_id but the shovel's own")

// A flow is the work of one connection to the destination. Its goroutine never waits for that, so acks go on.
type flow struct {
	*runner
	from *source
	to   *destination

	// Of the parcels that are held, the first sent have gone to the publisher, and the first of those have confirms.
	sent     int
	confirms []*amqp091.DeferredConfirmation
	stale    int // confirms still to come for what will be sent again

	proven   map[route]bool
	nacked   time.Time
	retry    time.Duration
	resting  <-chan time.Time
	alarm    bool
	troubled bool // its status says that something is wrong
}

// forward returns when the destination fails, the context ends, or the shovel has finished.
func (r *runner) forward(ctx context.Context, from *source, to *destination) error {
	f := &flow{runner: r, from: from, to: to, proven: map[route]bool{}, troubled: len(from.held) > 0}
	outbox, published, done := make(chan *parcel), make(chan receipt), make(chan struct{})
	defer close(done)
	go f.publish(outbox, published, done, r.hidesUsers)

	var lastCall <-chan time.Time
	for stop, blocks := ctx.Done(), to.blocks; !r.finished() && (stop != nil || f.sent > 0); {
		var inbox <-chan *parcel
		var send chan<- *parcel
		var next *parcel
		var confirmed <-chan struct{}
		switch {
		case stop == nil:
		case f.sent == len(from.held) && from.wants():
			inbox = from.inbox
		case f.sent < len(from.held) && f.maySend():
			send, next = outbox, from.held[f.sent]
		}
		if len(f.confirms) > 0 {
			confirmed = f.confirms[0].Done()
		}
		r.pending.Store(int64(len(from.held) + len(from.inbox)))

		var err error
		select {
		case p := <-inbox:
			from.take(p)
		case send <- next:
			f.sent++
		case got := <-published:
			err = f.await(got)
		case <-confirmed:
			err = f.settle()
		case <-f.resting:
			f.resting = nil
		case returned, open := <-to.returns:
			err = f.fail(returned, open)
		case news, open := <-blocks:
			if !open {
				blocks = nil
			}
			f.noteAlarm(news)
		case <-stop:
			stop, lastCall = nil, time.After(settleTime)
		case <-lastCall:
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// A receipt has a confirm to wait for, or else an error. It has neither if the shovel may no longer publish.
type receipt struct {
	confirm *amqp091.DeferredConfirmation
	err     error
}

// publish has a goroutine of its own, since a destination with an alarm stops reading.
func (f *flow) publish(outbox <-chan *parcel, published chan<- receipt, done <-chan struct{}, hidesUsers bool) {
	compose := f.composer(f.from.link, f.to.uri, hidesUsers)
	for {
		var got receipt
		select {
		case p := <-outbox:
			if to := f.routeOf(p); f.entitled() {
				got.confirm, got.err = f.to.channel.PublishWithDeferredConfirm(to.exchange, to.key, !f.spec.DropUnroutable, false, compose(p))
			} else {
				f.stop()
			}
		case <-done:
			return
		}
		select {
		case published <- got:
		case <-done:
			return
		}
		if got.confirm == nil { // nothing may follow a gap
			return
		}
	}
}

func (f *flow) maySend() bool {
	trusted := func(p *parcel) bool { return len(f.proven) >= mostRoutes || f.proven[f.routeOf(p)] }
	wary := f.to.refuses || !f.nacked.IsZero() && time.Since(f.nacked) < waryFor
	return f.resting == nil && (f.sent == 0 || !wary && trusted(f.from.held[0]) && trusted(f.from.held[f.sent]))
}

func (f *flow) await(got receipt) error {
	switch {
	case got.err != nil && f.to.channel.IsClosed():
		return f.lost()
	case got.err != nil:
		return f.to.blame(got.err)
	case f.stale > 0:
		f.stale--
	case got.confirm == nil:
		f.sent--
	default:
		f.confirms = append(f.confirms, got.confirm)
	}
	return nil
}

// settle acknowledges all that has been confirmed with no gap before it.
func (f *flow) settle() error {
	count := 0
	for count < len(f.confirms) && f.confirms[count].Acked() {
		count++
	}
	// A message that went nowhere is confirmed too, after its return, which does not say which it was.
	select {
	case returned, open := <-f.to.returns:
		if open || count == 0 {
			return f.fail(returned, open)
		}
	default:
	}
	if count == 0 {
		return f.nack()
	}
	for _, p := range f.from.held[:count] {
		if len(f.proven) < mostRoutes {
			f.proven[f.routeOf(p)] = true
		}
	}
	f.from.settle(count)
	f.confirms, f.sent, f.delay, f.retry = f.confirms[count:], f.sent-count, 0, 0
	if f.troubled && !f.alarm {
		f.troubled = false
		f.setRunning("", "")
	}
	return nil
}

func (f *flow) nack() error {
	if f.to.channel.IsClosed() { // the client then nacks whatever is left
		return f.lost()
	}
	f.stale, f.sent, f.confirms = f.stale+f.sent-len(f.confirms), 0, nil
	f.nacked, f.retry = time.Now(), max(firstRetry, min(2*f.retry, longestRetry))
	// A full queue that is being drained nacks all the time, and that is no fault.
	if f.resting = time.After(f.retry); f.retry == longestRetry || f.troubled {
		f.troubled = true
		f.setRunning(answer.ShovelRefused, f.to.blame(errors.New("it nacks the next message, as a full queue does")).Error())
	}
	return nil
}

func (f *flow) noteAlarm(news amqp091.Blocking) {
	if news.Active {
		f.setRunning(answer.ShovelBlocked, f.to.blame(fmt.Errorf("it has blocked its publishers: %s", news.Reason)).Error())
	} else if f.alarm && !f.to.IsClosed() {
		f.setRunning("", "")
	}
	f.alarm = news.Active
}

// fail explains what has come from the channel of returns, which is closed when the destination's channel is.
func (f *flow) fail(returned amqp091.Return, open bool) error {
	if !open {
		return f.lost()
	}
	if name := f.spec.Destination.Queue; name != "" {
		return f.to.blame(fmt.Errorf("queue '%s' has been deleted", name))
	}
	return f.to.blame(fmt.Errorf("exchange '%s' routes the key '%s' to no queue: bind one, or give it an alternate exchange",
		returned.Exchange, returned.RoutingKey))
}

func (f *flow) lost() error {
	err := awaitClose(f.to.closed)
	if refusedWith(err, amqp091.PreconditionFailed) && strings.Contains(err.Error(), "user_id") && !f.hidesUsers {
		f.hidesUsers = true
		f.logger.Warn("a shovel's user is no impersonator at its destination, so the user_id of others goes in a header", "header", userHeader)
		return errHideUsers
	}
	return f.to.blame(err)
}
