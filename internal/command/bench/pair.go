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

// A pair is one producer and one consumer, running at once.
type pair struct {
	run      *scenarioRun
	checker  *checker
	producer *producer
	receiver receiver
}

// A client connects the two ends of a pair.
type client func(*scenarioRun, load, *checker) (sender, receiver, error)

func rawClient(run *scenarioRun, l load, check *checker) (sender, receiver, error) {
	r, err := run.openConsumer(check, 0, len(run.topology.queues))
	if err != nil {
		return nil, nil, err
	}
	s, err := run.openPublisher(l, 0)
	return s, r, err
}

func (run *scenarioRun) openPair(objects *topology, l load, open client) (*pair, error) {
	if err := run.declare(objects); err != nil {
		return nil, err
	}
	check := newChecker(objects, l.size, 1)
	s, r, err := open(run, l, check)
	if err != nil {
		return nil, err
	}
	return &pair{run: run, checker: check, producer: newProducer(s, l, newInFlightWindow()), receiver: r}, nil
}

// measure lasts until all that publish sends has been confirmed and consumed. As it goes, it tells arrived how many
// messages have been consumed since the pair was opened.
func (p *pair) measure(publish func() error, arrived func(consumed uint64)) (time.Duration, error) {
	inFlight := p.producer.inFlight
	inFlight.begin()
	elapsed, err := p.run.concurrently(publish, func() error {
		for done := false; !done; {
			if err := p.receiver.receive(); err != nil {
				return err
			}
			consumed := p.checker.consumed()
			arrived(consumed)
			done = inFlight.advance(consumed)
		}
		return nil
	})
	return elapsed, p.checker.explainStall(err, 0, len(p.checker.topology.queues), []uint64{p.producer.Sent})
}

func (p *pair) atFullSpeed(goal publishGoal) (time.Duration, error) {
	return p.measure(func() error { return p.producer.run(p.run.ctx, goal) }, func(uint64) {})
}

func (p *pair) close() error {
	if err := p.producer.close(); err != nil {
		return err
	}
	return p.receiver.close()
}

// warmUp uses every key, so that what a broker does only for a route's first message is not timed.
func (run *scenarioRun) warmUp() publishGoal {
	return publishGoal{lasting: run.Duration / 5, messages: uint64(len(run.topology.keys))}
}

// pairRate returns messages per second. The timed part begins and ends with nothing in flight, so a broker gains
// nothing by accepting messages faster than it delivers them.
func (run *scenarioRun) pairRate(objects *topology, l load, open client) (float64, error) {
	p, err := run.openPair(objects, l, open)
	if err != nil {
		return 0, err
	}
	if _, err := p.atFullSpeed(run.warmUp()); err != nil {
		return 0, err
	}
	warm := p.producer.Sent
	elapsed, err := p.atFullSpeed(publishGoal{lasting: run.Duration})
	if err != nil {
		return 0, err
	}
	return float64(p.producer.Sent-warm) / elapsed.Seconds(), p.close()
}

// pace is the time between messages in the latency scenario.
const pace = time.Second / 10_000

// latency is the 99th percentile, in milliseconds.
func (run *scenarioRun) latency() (float64, error) {
	p, err := run.openPair(directTopology(transientQueue, 1), load{size: 16}, rawClient)
	if err != nil {
		return 0, err
	}
	if _, err := p.paced(run.warmUp().lasting); err != nil {
		return 0, err
	}
	delays, err := p.paced(run.Duration)
	if err != nil {
		return 0, err
	}
	return p99(delays), p.close()
}

// paced publishes at a fixed pace, and returns each message's delay. That counts from when the message
// was due, not when it left: otherwise a broker that held up the producer would hide its own pause.
func (p *pair) paced(lasting time.Duration) ([]time.Duration, error) {
	clock, err := newTimer()
	if err != nil {
		return nil, err
	}
	defer clock.close()
	out, before, count := p.producer, p.producer.Sent, uint64(max(lasting/pace, 1))
	delays := make([]time.Duration, 0, count)
	start := time.Now()
	_, err = p.measure(func() error {
		for sent := uint64(0); sent < count; sent = out.Sent - before {
			if err := clock.sleep(time.Duration(sent)*pace - time.Since(start)); err != nil {
				return err
			}
			room, err := out.awaitRoom(p.run.ctx)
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
