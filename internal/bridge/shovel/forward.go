package shovel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// Messages are sent without waiting for the confirms of those before them. If one is refused, it is sent again with all
// that followed it, so a copy of those may have arrived first. To keep that rare, a message is sent alone when it is
// likely to be refused: it is the first on its route, it was in flight when one was refused, or the destination has
// nacked recently.
const (
	maxRoutes  = 256 // after so many, all are trusted
	recentNack = 30 * time.Second

	// A nack is followed by a wait, which doubles.
	firstRetry, longestRetry = 10 * time.Millisecond, time.Second

	// quietAfter is how long a shovel that stops waits for another delivery.
	quietAfter = 250 * time.Millisecond

	// maxWrite bounds the bytes of one write, except for its last message.
	maxWrite = 128 << 10
)

var errRecompose = errors.New("the destination has refused a property, which will go in a header")

// A pump sends a source's messages over one connection to the destination. Its goroutine never blocks on the
// destination, so it goes on acking at the source.
type pump struct {
	*runner
	from     *source
	to       *destination
	composer *composer

	// sent has the outcome so far of each held message that has been sent, in order. earlier counts the publishes
	// before those, so the delivery tag of sent[0] is earlier+1.
	sent    []outcome
	earlier uint64

	proven     map[route]bool
	lastNack   time.Time
	retry      time.Duration
	retryTimer <-chan time.Time
	alarm      bool
	heldUp     bool // its status says that something is wrong
	halted     bool // it sends no more
}

type outcome uint8

const (
	unconfirmed outcome = iota
	confirmed
	nacked
)

// forward returns when the destination fails, the context ends, or the shovel has finished.
func (r *runner) forward(ctx context.Context, from *source, to *destination) error {
	p := &pump{runner: r, from: from, to: to, composer: r.newComposer(from, to), proven: map[route]bool{}, heldUp: len(from.held) > 0}
	var stopDeadline <-chan time.Time
	var reviews <-chan time.Time
	if from.surveyed {
		reviews = time.Tick(reviewEvery)
	}
	for stop := ctx.Done(); !r.finished(); {
		if len(p.sent) == 0 && (p.halted || stop == nil && from.drained()) {
			break
		}
		var quiet <-chan time.Time
		if stop == nil && len(from.held) == 0 {
			quiet = time.After(quietAfter)
		}
		var arrivals <-chan *heldMessage
		var idle <-chan []byte
		if from.wantsMore() {
			arrivals = from.inbox
		}
		if p.maySend() {
			idle = to.idle
		}

		select {
		case msg := <-arrivals:
			from.takeArrivals(msg)
		case buffer := <-idle:
			p.send(buffer)
		case m, open := <-to.incoming:
			if !open {
				return p.destinationFailed()
			}
			if err := p.handle(m); err != nil {
				return err
			}
			if from.shouldSpoolFirst() && (p.alarm || p.retry > firstRetry) { // a crash now would put it behind the others
				return to.wrap(errors.New("it does not take the next message"))
			}
		case <-reviews:
			from.reviewStreams()
		case <-p.retryTimer:
			p.retryTimer = nil
		case <-stop:
			stop, stopDeadline = nil, time.After(lastConfirmsTimeout)
			p.beginStopping()
		case <-quiet:
			return context.Cause(ctx)
		case <-stopDeadline:
			return context.Cause(ctx)
		}
	}
	return context.Cause(ctx)
}

// beginStopping goes on forwarding the held messages if requeueing them would count against a delivery limit.
func (p *pump) beginStopping() {
	if p.from.countsReturns() && p.ctx.Err() != nil && !p.heldUp {
		p.from.drain()
	} else {
		p.halted = true
	}
}

func (p *pump) maySend() bool {
	held, sent := p.from.held, len(p.sent)
	if p.halted || p.retryTimer != nil || sent == len(held) {
		return false
	}
	trusted := func(msg *heldMessage) bool {
		return !msg.suspect && (len(p.proven) >= maxRoutes || p.proven[p.routeOf(msg)])
	}
	recentlyNacked := p.to.rejectsWhenFull || !p.lastNack.IsZero() && time.Since(p.lastNack) < recentNack
	return sent == 0 || !recentlyNacked && trusted(held[0]) && trusted(held[sent])
}

func (p *pump) send(buffer []byte) {
	if !p.mayPublish() {
		p.halted = true
		p.stop()
		return
	}
	for len(buffer) < maxWrite && p.maySend() {
		m := p.composer.compose(p.from.held[len(p.sent)])
		buffer, p.sent = p.to.AppendPublish(buffer, &m, !p.spec.DropUnroutable), append(p.sent, unconfirmed)
	}
	p.to.outbox <- buffer
}

func (p *pump) handle(method amqpwire.Method) error {
	switch m := method.(type) {
	case *amqpwire.BasicAck:
		p.recordOutcome(m.DeliveryTag, m.Multiple, confirmed)
	case *amqpwire.BasicNack:
		p.recordOutcome(m.DeliveryTag, m.Multiple, nacked)
	case *amqpwire.ConnectionBlocked:
		p.alarm = true
		p.setRunning(apitypes.ShovelBlocked, p.to.wrap(fmt.Errorf("it has blocked its publishers: %s", m.Reason)).Error())
	case *amqpwire.ConnectionUnblocked:
		p.alarm = false
		p.setRunning("", "")
	case *amqpclient.Delivery: // a return, which comes before the message's confirm
		p.suspectAllSent()
		if name := p.spec.Destination.Queue; name != "" {
			return p.to.wrap(fmt.Errorf("queue '%s' has been deleted", name))
		}
		if name := p.spec.Destination.Topic; name != "" {
			return p.to.wrap(fmt.Errorf("topic '%s' has been deleted", name))
		}
		return p.to.wrap(fmt.Errorf("exchange '%s' routes the key '%s' to no queue: bind one, or give it an alternate exchange", m.Exchange, m.Key))
	}
	return nil
}

// recordOutcome records a confirm or a nack, and acts on all the outcomes that have no gap before them.
func (p *pump) recordOutcome(tag uint64, multiple bool, result outcome) {
	if tag <= p.earlier || tag > p.earlier+uint64(len(p.sent)) { // a tag from before a rewind, whose message is being sent again
		return
	}
	meant := p.sent[:tag-p.earlier]
	if !multiple {
		meant = meant[len(meant)-1:]
	}
	for i := range meant {
		if meant[i] == unconfirmed {
			meant[i] = result
		}
	}
	count := 0
	for count < len(p.sent) && p.sent[count] == confirmed {
		count++
	}
	if count > 0 {
		p.settle(count)
	}
	if len(p.sent) > 0 && p.sent[0] == nacked {
		p.rewind()
	}
}

func (p *pump) settle(count int) {
	for _, msg := range p.from.held[:count] {
		if len(p.proven) < maxRoutes {
			p.proven[p.routeOf(msg)] = true
		}
	}
	p.from.settle(count)
	p.sent, p.earlier, p.delay, p.retry = p.sent[count:], p.earlier+uint64(count), 0, 0
	if p.heldUp && !p.alarm {
		p.heldUp = false
		p.setRunning("", "")
	}
}

// rewind goes back to the first held message, which has been nacked.
func (p *pump) rewind() {
	p.earlier, p.sent = p.earlier+uint64(len(p.sent)), nil
	p.lastNack, p.retry = time.Now(), max(firstRetry, min(2*p.retry, longestRetry))
	p.retryTimer = time.After(p.retry)
	// A full queue that is being drained nacks all the time, and that is no fault.
	if p.retry == longestRetry || p.heldUp {
		p.heldUp = true
		p.setRunning(apitypes.ShovelRefused, p.to.wrap(errors.New("it nacks the next message, as a full queue does")).Error())
	}
}

// suspectAllSent is for a refusal that does not say which message it means.
func (p *pump) suspectAllSent() {
	for _, msg := range p.from.held[:len(p.sent)] {
		msg.suspect = true
	}
}

func (p *pump) destinationFailed() error {
	err := p.to.Err()
	switch {
	case refusedWith(err, amqpwire.PreconditionFailed, "user_id") && !p.hidesUsers:
		p.hidesUsers = true
		p.logger.Warn("a shovel's user is no impersonator at its destination, so the user_id of others goes in a header", "header", userHeader)
		return errRecompose
	case refusedWith(err, amqpwire.PreconditionFailed, "'x-deliver-") && len(p.sent) == 1 && !p.from.held[0].badDelay:
		p.from.held[0].badDelay = true
		return errRecompose
	case amqpclient.EndsChannel(err), refusedWith(err, amqpwire.FrameError, ""):
		p.suspectAllSent()
	}
	return p.to.wrap(err)
}
