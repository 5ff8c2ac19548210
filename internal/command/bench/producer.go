package bench

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
)

// batchBytes bounds the bodies and frames of one write.
const batchBytes = 256 << 10

// A sender is a producer's connection, through amqpclient or amqp091-go.
type sender interface {
	// send publishes count messages, numbered from first.
	send(first, count uint64) error
	// awaitConfirms waits for one confirm, and takes any others that have arrived.
	awaitConfirms(*amqpclient.Confirms) error
	close() error
}

// A producer publishes as fast as its limits allow.
type producer struct {
	sender
	amqpclient.Confirms
	batch    uint64          // the most messages in one send
	window   uint64          // the most unconfirmed messages; zero for no confirms
	inFlight *inFlightWindow // nil if nothing consumes meanwhile
}

func newProducer(s sender, l load, inFlight *inFlightWindow) *producer {
	const framing = 100 // about, for each message
	return &producer{sender: s, batch: uint64(max(batchBytes/(l.size+framing), 1)), window: l.unconfirmed, inFlight: inFlight}
}

// A publishGoal is reached when both its time has passed and its messages have been sent.
type publishGoal struct {
	lasting  time.Duration
	messages uint64
}

// run publishes until the goal is reached, at least one message, and waits until all are confirmed.
func (p *producer) run(ctx context.Context, goal publishGoal) error {
	end, total := time.Now().Add(goal.lasting), p.Sent+goal.messages
	for last := false; !last; {
		count, err := p.awaitRoom(ctx)
		if err != nil {
			return err
		}
		if left := max(total, p.Sent+1) - p.Sent; count >= left && !time.Now().Before(end) {
			count, last = left, true
		}
		if err := p.publish(count, last); err != nil {
			return err
		}
	}
	for p.window > 0 && p.Unconfirmed() > 0 {
		if err := p.awaitConfirms(&p.Confirms); err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) publish(count uint64, last bool) error {
	first := p.Sent
	p.Sent += count
	if last && p.inFlight != nil {
		p.inFlight.total.Store(p.Sent)
	}
	return p.send(first, count)
}

// awaitRoom returns how many messages may be sent, once any may.
func (p *producer) awaitRoom(ctx context.Context) (uint64, error) {
	for {
		room := p.batch
		if p.window > 0 {
			room = min(room, p.window-p.Unconfirmed())
		}
		if p.inFlight != nil {
			room = min(room, p.inFlight.room(p.Sent))
		}
		var err error
		switch {
		case room > 0:
			return room, nil
		case p.window > 0 && p.Unconfirmed() > 0:
			err = p.awaitConfirms(&p.Confirms)
		default:
			err = p.inFlight.wait(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
}
