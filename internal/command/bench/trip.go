package bench

import (
	"slices"
	"time"
)

// A load is what each producer publishes.
type load struct {
	size        int
	unconfirmed uint64 // zero for no confirms
}

// A trip is one producer and one consumer, running at once.
type trip struct {
	trial    *trial
	checker  *checker
	producer *producer
	receiver receiver
}

// A client connects the two ends of a trip.
type client func(*trial, load, *checker) (sender, receiver, error)

func ownClient(t *trial, l load, check *checker) (sender, receiver, error) {
	r, err := t.openConsumer(check, 0, len(t.topology.queues))
	if err != nil {
		return nil, nil, err
	}
	s, err := t.openPublisher(l, 0)
	return s, r, err
}

func (t *trial) openTrip(objects *topology, l load, open client) (*trip, error) {
	if err := t.declare(objects); err != nil {
		return nil, err
	}
	check := newChecker(objects, l.size, 1)
	s, r, err := open(t, l, check)
	if err != nil {
		return nil, err
	}
	return &trip{trial: t, checker: check, producer: newProducer(s, l, newFlight()), receiver: r}, nil
}

// run lasts until all that publish sends has been confirmed and consumed. As it goes, it tells
// arrived how many messages have been consumed since the trip was opened.
func (p *trip) run(publish func() error, arrived func(consumed uint64)) (time.Duration, error) {
	flight := p.producer.flight
	flight.begin()
	elapsed, err := p.trial.together(publish, func() error {
		for done := false; !done; {
			if err := p.receiver.receive(); err != nil {
				return err
			}
			consumed := p.checker.consumed()
			arrived(consumed)
			done = flight.land(consumed)
		}
		return nil
	})
	return elapsed, p.checker.explain(err, 0, len(p.checker.topology.queues), []uint64{p.producer.Sent})
}

func (p *trip) flatOut(s stint) (time.Duration, error) {
	return p.run(func() error { return p.producer.run(p.trial.ctx, s) }, func(uint64) {})
}

func (p *trip) close() error {
	if err := p.producer.close(); err != nil {
		return err
	}
	return p.receiver.close()
}

// warmUp uses every key, so that what a broker does only for a route's first message is not timed.
func (t *trial) warmUp() stint {
	return stint{lasting: t.Duration / 5, messages: uint64(len(t.topology.keys))}
}

// tripRate is messages a second. The timed part begins and ends with nothing in flight, so a broker
// gains nothing by taking messages in faster than it gives them out.
func (t *trial) tripRate(objects *topology, l load, open client) (float64, error) {
	p, err := t.openTrip(objects, l, open)
	if err != nil {
		return 0, err
	}
	if _, err := p.flatOut(t.warmUp()); err != nil {
		return 0, err
	}
	warm := p.producer.Sent
	elapsed, err := p.flatOut(stint{lasting: t.Duration})
	if err != nil {
		return 0, err
	}
	return float64(p.producer.Sent-warm) / elapsed.Seconds(), p.close()
}

// pace is the time between messages in the latency scenario.
const pace = time.Second / 10_000

// latency is the 99th percentile, in milliseconds.
func (t *trial) latency() (float64, error) {
	p, err := t.openTrip(directTopology(transientQueue, 1), load{size: 16}, ownClient)
	if err != nil {
		return 0, err
	}
	if _, err := p.paced(t.warmUp().lasting); err != nil {
		return 0, err
	}
	delays, err := p.paced(t.Duration)
	if err != nil {
		return 0, err
	}
	return p99(delays), p.close()
}

// paced publishes on a timetable, and returns each message's delay. That counts from when the message
// was due, not when it left: otherwise a broker that held up the producer would hide its own pause.
func (p *trip) paced(lasting time.Duration) ([]time.Duration, error) {
	clock, err := newTimer()
	if err != nil {
		return nil, err
	}
	defer clock.close()
	out, before, count := p.producer, p.producer.Sent, uint64(max(lasting/pace, 1))
	delays := make([]time.Duration, 0, count)
	start := time.Now()
	_, err = p.run(func() error {
		for sent := uint64(0); sent < count; sent = out.Sent - before {
			if err := clock.sleep(time.Duration(sent)*pace - time.Since(start)); err != nil {
				return err
			}
			room, err := out.awaitRoom(p.trial.ctx)
			if err != nil {
				return err
			}
			due := min(uint64(time.Since(start)/pace)+1, count, sent+room)
			if err := out.publish(due-sent, due == count); err != nil {
				return err
			}
		}
		return nil
	}, func(consumed uint64) {
		now := time.Since(start)
		for n := uint64(len(delays)); before+n < consumed; n++ {
			delays = append(delays, now-time.Duration(n)*pace)
		}
	})
	return delays, err
}

// p99 is, in milliseconds, the least of values that is no less than 99% of them. It sorts them.
func p99(values []time.Duration) float64 {
	slices.Sort(values)
	return float64(values[(len(values)*99+99)/100-1]) / float64(time.Millisecond)
}
