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

// Messages are sent without waiting for the confirms of those before them. If one is turned away, it is sent again with
// all that followed it, so a copy of those may have got there first. To keep that rare, a message goes alone when there
// is reason to doubt it: it is the first on its route, it was on its way when one was refused, or the destination has
// nacked of late.
const (
	mostRoutes = 256 // after so many, all are trusted
	waryFor    = 30 * time.Second

	// A nack is followed by a wait, which doubles.
	firstRetry, longestRetry = 10 * time.Millisecond, time.Second

	// quietAfter is how long a shovel that stops waits for another delivery.
	quietAfter = 250 * time.Millisecond

	// mostAtOnce is the bytes of one write, but for its last message.
	mostAtOnce = 128 << 10
)

var errRecompose = errors.New("the destination has refused a property, which will go in a header")

// A flow is the work of one connection to the destination. Its goroutine never waits for that, so acks go on.
type flow struct {
	*runner
	from     *source
	to       *destination
	composer *composer

	// sent has what the destination has said of each of the first parcels that are held. Before those, it was sent
	// earlier messages, so its tag for the first is one more than that.
	sent    []outcome
	earlier uint64

	proven   map[route]bool
	nacked   time.Time
	retry    time.Duration
	resting  <-chan time.Time
	alarm    bool
	troubled bool // its status says that something is wrong
	halted   bool // it sends no more
}

type outcome uint8

const (
	unconfirmed outcome = iota
	confirmed
	nacked
)

// forward returns when the destination fails, the context ends, or the shovel has finished.
func (r *runner) forward(ctx context.Context, from *source, to *destination) error {
	f := &flow{runner: r, from: from, to: to, composer: r.newComposer(from, to.link), proven: map[route]bool{}, troubled: len(from.held) > 0}
	var lastCall <-chan time.Time
	for stop := ctx.Done(); !r.finished(); {
		if len(f.sent) == 0 && (f.halted || stop == nil && from.drained()) {
			break
		}
		var quiet <-chan time.Time
		if stop == nil && len(from.held) == 0 {
			quiet = time.After(quietAfter)
		}
		var arrivals <-chan *parcel
		var idle <-chan []byte
		if from.wants() {
			arrivals = from.inbox
		}
		if f.maySend() {
			idle = to.idle
		}

		select {
		case p := <-arrivals:
			from.takeArrivals(p)
		case buffer := <-idle:
			f.send(buffer)
		case m, open := <-to.news:
			if !open {
				return f.lost()
			}
			if err := f.hear(m); err != nil {
				return err
			}
			if from.atRisk() && (f.alarm || f.retry > firstRetry) { // a crash now would put it behind the others
				return to.blame(errors.New("it does not take the next message"))
			}
		case <-f.resting:
			f.resting = nil
		case <-stop:
			stop, lastCall = nil, time.After(settleTime)
			f.beginStopping()
		case <-quiet:
			return context.Cause(ctx)
		case <-lastCall:
			return context.Cause(ctx)
		}
	}
	return context.Cause(ctx)
}

// beginStopping goes on with what is in hand if to give that back would cost deliveries.
func (f *flow) beginStopping() {
	if f.from.countsReturns() && f.life.Err() != nil && !f.troubled {
		f.from.drain()
	} else {
		f.halted = true
	}
}

func (f *flow) maySend() bool {
	held, sent := f.from.held, len(f.sent)
	if f.halted || f.resting != nil || sent == len(held) {
		return false
	}
	trusted := func(p *parcel) bool {
		return !p.doubted && (len(f.proven) >= mostRoutes || f.proven[f.routeOf(p)])
	}
	wary := f.to.refuses || !f.nacked.IsZero() && time.Since(f.nacked) < waryFor
	return sent == 0 || !wary && trusted(held[0]) && trusted(held[sent])
}

func (f *flow) send(buffer []byte) {
	if !f.entitled() {
		f.halted = true
		f.stop()
		return
	}
	for len(buffer) < mostAtOnce && f.maySend() {
		m := f.composer.compose(f.from.held[len(f.sent)])
		buffer, f.sent = f.to.AppendPublish(buffer, &m, !f.spec.DropUnroutable), append(f.sent, unconfirmed)
	}
	f.to.outbox <- buffer
}

func (f *flow) hear(news amqpwire.Method) error {
	switch m := news.(type) {
	case *amqpwire.BasicAck:
		f.note(m.DeliveryTag, m.Multiple, confirmed)
	case *amqpwire.BasicNack:
		f.note(m.DeliveryTag, m.Multiple, nacked)
	case *amqpwire.ConnectionBlocked:
		f.alarm = true
		f.setRunning(apitypes.ShovelBlocked, f.to.blame(fmt.Errorf("it has blocked its publishers: %s", m.Reason)).Error())
	case *amqpwire.ConnectionUnblocked:
		f.alarm = false
		f.setRunning("", "")
	case *amqpclient.Delivery: // a return, which comes before the message's confirm
		f.doubtSent()
		if name := f.spec.Destination.Queue; name != "" {
			return f.to.blame(fmt.Errorf("queue '%s' has been deleted", name))
		}
		return f.to.blame(fmt.Errorf("exchange '%s' routes the key '%s' to no queue: bind one, or give it an alternate exchange", m.Exchange, m.Key))
	}
	return nil
}

// note takes a confirm or a nack, and acts on all that have come with no gap before them.
func (f *flow) note(tag uint64, multiple bool, news outcome) {
	if tag <= f.earlier || tag > f.earlier+uint64(len(f.sent)) { // those before a nack's are being sent again
		return
	}
	meant := f.sent[:tag-f.earlier]
	if !multiple {
		meant = meant[len(meant)-1:]
	}
	for i := range meant {
		if meant[i] == unconfirmed {
			meant[i] = news
		}
	}
	count := 0
	for count < len(f.sent) && f.sent[count] == confirmed {
		count++
	}
	if count > 0 {
		f.settle(count)
	}
	if len(f.sent) > 0 && f.sent[0] == nacked {
		f.rewind()
	}
}

func (f *flow) settle(count int) {
	for _, p := range f.from.held[:count] {
		if len(f.proven) < mostRoutes {
			f.proven[f.routeOf(p)] = true
		}
	}
	f.from.settle(count)
	f.sent, f.earlier, f.delay, f.retry = f.sent[count:], f.earlier+uint64(count), 0, 0
	if f.troubled && !f.alarm {
		f.troubled = false
		f.setRunning("", "")
	}
}

// rewind goes back to the first parcel, which has been nacked.
func (f *flow) rewind() {
	f.earlier, f.sent = f.earlier+uint64(len(f.sent)), nil
	f.nacked, f.retry = time.Now(), max(firstRetry, min(2*f.retry, longestRetry))
	f.resting = time.After(f.retry)
	// A full queue that is being drained nacks all the time, and that is no fault.
	if f.retry == longestRetry || f.troubled {
		f.troubled = true
		f.setRunning(apitypes.ShovelRefused, f.to.blame(errors.New("it nacks the next message, as a full queue does")).Error())
	}
}

// doubtSent is for a refusal that does not say which message it means.
func (f *flow) doubtSent() {
	for _, p := range f.from.held[:len(f.sent)] {
		p.doubted = true
	}
}

func (f *flow) lost() error {
	err := f.to.Err()
	switch {
	case refusedWith(err, amqpwire.PreconditionFailed, "user_id") && !f.hidesUsers:
		f.hidesUsers = true
		f.logger.Warn("a shovel's user is no impersonator at its destination, so the user_id of others goes in a header", "header", userHeader)
		return errRecompose
	case refusedWith(err, amqpwire.PreconditionFailed, "'x-deliver-") && len(f.sent) == 1 && !f.from.held[0].badDelay:
		f.from.held[0].badDelay = true
		return errRecompose
	case amqpclient.EndsChannel(err), refusedWith(err, amqpwire.FrameError, ""):
		f.doubtSent()
	}
	return f.to.blame(err)
}
