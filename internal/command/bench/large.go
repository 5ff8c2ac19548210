package bench

import (
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

func largeScenario(mebibytes int) Scenario {
	return Scenario{
		Name:  fmt.Sprintf("large-%dm", mebibytes),
		About: fmt.Sprintf("quorum queue, %d MiB at a time, confirmed and consumed; processor time", mebibytes), NeedsStart: true,
		unit: milliseconds, sizes: timed,
		measure: func(run *scenarioRun) (float64, error) { return run.largeCost(mebibytes << 20) },
	}
}

// largeCost is the broker's processor time, in milliseconds, for each large message that is published, confirmed, delivered
// and acked.
func (run *scenarioRun) largeCost(size int) (float64, error) {
	if err := run.declare(directTopology(quorumQueue, 1)); err != nil {
		return 0, err
	}
	in, err := run.openConsumer(newChecker(run.topology, size, 1), 0, 1)
	if err != nil {
		return 0, err
	}
	in.ackEvery = 1
	l := load{size: size, unconfirmed: 1}
	sender, err := run.openPublisher(l, 0)
	if err != nil {
		return 0, err
	}
	out := newProducer(largeSender{sender}, l, nil)
	passFor := func(lasting time.Duration) (err error) {
		for end, more := time.Now().Add(lasting), true; more && err == nil; more = time.Now().Before(end) {
			err = out.run(run.ctx, publishGoal{messages: 1})
			if err == nil {
				err = in.drain([]uint64{out.Sent})
			}
		}
		return err
	}
	if err := passFor(run.Duration / 5); err != nil {
		return 0, err
	}
	warm := out.Sent
	used, err := run.processorTimeDuring(func() error { return passFor(run.Duration) })
	if err != nil {
		return 0, err
	}
	return used.Seconds() * 1000 / float64(out.Sent-warm), in.close()
}

// A largeSender publishes bodies that take several frames.
type largeSender struct{ *publisher }

func (s largeSender) send(first, count uint64) error {
	head := s.heads[0][:len(s.heads[0])-amqpwire.FrameOverhead+1] // without the start of a body frame
	for sequence := first; sequence < first+count; sequence++ {
		body := s.bodies.append(nil, s.id, sequence)
		s.frames = amqpwire.AppendBody(append(s.frames[:0], head...), 1, body, s.conn.FrameMax())
		if err := writeFrames(s.conn, s.frames); err != nil {
			return err
		}
	}
	return nil
}
