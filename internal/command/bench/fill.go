package bench

import (
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// backlogLoad is also the load of manyqueues.
var backlogLoad = load{size: 128, unconfirmed: 1000}

// A fill is producers with confirms and no consumer. What they sent is checked afterwards, by drain.
type fill struct {
	trial     *trial
	load      load
	producers []*producer
}

func (t *trial) openFill(objects *topology, l load, producers int) (*fill, error) {
	if err := t.declare(objects); err != nil {
		return nil, err
	}
	f := &fill{trial: t, load: l}
	for id := range producers {
		s, err := t.openPublisher(l, id)
		if err != nil {
			return nil, err
		}
		f.producers = append(f.producers, newProducer(s, l, nil))
	}
	return f, nil
}

// run gives every producer a stint, and returns the messages confirmed in a second.
func (f *fill) run(s stint) (float64, error) {
	var tasks []func() error
	var before, after uint64
	for _, p := range f.producers {
		tasks = append(tasks, func() error { return p.run(f.trial.ctx, s) })
		before += p.Sent
	}
	elapsed, err := f.trial.together(tasks...)
	for _, p := range f.producers {
		after += p.Sent
	}
	return float64(after-before) / elapsed.Seconds(), err
}

// finish is run for the last time.
func (f *fill) finish(s stint) (float64, error) {
	rate, err := f.run(s)
	for _, p := range f.producers {
		if err == nil {
			err = p.close()
		}
	}
	return rate, err
}

// drain consumes and checks all that was sent.
func (f *fill) drain() error {
	t := f.trial
	var sent []uint64
	for _, p := range f.producers {
		sent = append(sent, p.Sent)
	}
	check := newChecker(t.topology, f.load.size, len(sent))
	for first := 0; first < len(t.topology.queues); first += consumerQueues {
		r, err := t.openConsumer(check, first, min(first+consumerQueues, len(t.topology.queues)))
		if err != nil {
			return err
		}
		if err := r.drain(sent); err != nil {
			return err
		}
		if err := r.close(); err != nil {
			return err
		}
	}
	return nil
}

// fillRate is confirmed messages a second, for the trial's duration.
func (t *trial) fillRate(objects *topology, l load, producers int) (float64, error) {
	f, err := t.openFill(objects, l, producers)
	if err != nil {
		return 0, err
	}
	if _, err := f.run(t.warmUp()); err != nil {
		return 0, err
	}
	rate, err := f.finish(stint{lasting: t.Duration})
	if err != nil {
		return 0, err
	}
	return rate, f.drain()
}

// fillBacklog puts the trial's number of messages in one durable queue.
func (t *trial) fillBacklog() (_ *fill, rate float64, err error) {
	f, err := t.openFill(directTopology(durableQueue, 1), backlogLoad, 1)
	if err != nil {
		return nil, 0, err
	}
	rate, err = f.finish(stint{messages: uint64(t.Messages)})
	return f, rate, err
}

func (t *trial) backlog() (float64, error) {
	f, rate, err := t.fillBacklog()
	if err != nil {
		return 0, err
	}
	return rate, f.drain()
}

// recovery is the seconds from SIGKILL until a restarted broker counts the whole backlog.
func (t *trial) recovery() (float64, error) {
	f, _, err := t.fillBacklog()
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := t.process.stop(); err != nil {
		return 0, err
	}
	if err := t.startBroker(); err != nil {
		return 0, err
	}
	if err := t.poll(stallTimeout, func() error { return t.session(t.ctx, 1, t.backlogIsWhole) }); err != nil {
		return 0, err
	}
	return time.Since(killed).Seconds(), f.drain()
}

func (t *trial) backlogIsWhole(c *amqpclient.Conn) error {
	queue, err := amqpclient.Call[*amqpwire.QueueDeclareOk](c, &amqpwire.QueueDeclare{Queue: t.topology.queues[0], Passive: true})
	if err != nil {
		return err
	}
	if int(queue.MessageCount) < t.Messages {
		return fmt.Errorf("queue %q came back with %d of its %d confirmed messages", queue.Queue, queue.MessageCount, t.Messages)
	}
	return nil
}
