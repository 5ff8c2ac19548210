package bench

import (
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// backlogLoad is also the load of manyqueues.
var backlogLoad = load{size: 128, unconfirmed: 1000}

// A fill is a set of producers with confirms and no consumer. What they sent is checked afterwards, by drain.
type fill struct {
	run       *scenarioRun
	load      load
	producers []*producer
}

func (run *scenarioRun) openFill(objects *topology, l load, producers int) (*fill, error) {
	if err := run.declare(objects); err != nil {
		return nil, err
	}
	f := &fill{run: run, load: l}
	for id := range producers {
		s, err := run.openPublisher(l, id)
		if err != nil {
			return nil, err
		}
		f.producers = append(f.producers, newProducer(s, l, nil))
	}
	return f, nil
}

// publish has every producer reach a goal, and returns the messages confirmed per second.
func (f *fill) publish(goal publishGoal) (float64, error) {
	var tasks []func() error
	var before, after uint64
	for _, p := range f.producers {
		tasks = append(tasks, func() error { return p.run(f.run.ctx, goal) })
		before += p.Sent
	}
	elapsed, err := f.run.concurrently(tasks...)
	for _, p := range f.producers {
		after += p.Sent
	}
	return float64(after-before) / elapsed.Seconds(), err
}

// finish publishes for the last time, and closes the producers.
func (f *fill) finish(goal publishGoal) (float64, error) {
	rate, err := f.publish(goal)
	for _, p := range f.producers {
		if err == nil {
			err = p.close()
		}
	}
	return rate, err
}

// drain consumes and checks all that was sent.
func (f *fill) drain() error {
	run := f.run
	var sent []uint64
	for _, p := range f.producers {
		sent = append(sent, p.Sent)
	}
	check := newChecker(run.topology, f.load.size, len(sent))
	for first := 0; first < len(run.topology.queues); first += consumerQueues {
		r, err := run.openConsumer(check, first, min(first+consumerQueues, len(run.topology.queues)))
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

// fillRate returns the messages confirmed per second, over Sizes.Duration.
func (run *scenarioRun) fillRate(objects *topology, l load, producers int) (float64, error) {
	f, err := run.openFill(objects, l, producers)
	if err != nil {
		return 0, err
	}
	if _, err := f.publish(run.warmUp()); err != nil {
		return 0, err
	}
	rate, err := f.finish(publishGoal{lasting: run.Duration})
	if err != nil {
		return 0, err
	}
	return rate, f.drain()
}

// fillBacklog puts Sizes.Messages in one durable queue.
func (run *scenarioRun) fillBacklog() (_ *fill, rate float64, err error) {
	f, err := run.openFill(directTopology(durableQueue, 1), backlogLoad, 1)
	if err != nil {
		return nil, 0, err
	}
	rate, err = f.finish(publishGoal{messages: uint64(run.Messages)})
	return f, rate, err
}

func (run *scenarioRun) backlog() (float64, error) {
	f, rate, err := run.fillBacklog()
	if err != nil {
		return 0, err
	}
	return rate, f.drain()
}

// recovery is the seconds from SIGKILL until a restarted broker counts the whole backlog.
func (run *scenarioRun) recovery() (float64, error) {
	f, _, err := run.fillBacklog()
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := run.process.stop(); err != nil {
		return 0, err
	}
	if err := run.startBroker(); err != nil {
		return 0, err
	}
	if err := run.poll(stallTimeout, func() error { return run.withConnection(run.ctx, 1, run.backlogIsWhole) }); err != nil {
		return 0, err
	}
	return time.Since(killed).Seconds(), f.drain()
}

func (run *scenarioRun) backlogIsWhole(c *amqpclient.Conn) error {
	queue, err := amqpclient.Call[*amqpwire.QueueDeclareOk](c, &amqpwire.QueueDeclare{Queue: run.topology.queues[0], Passive: true})
	if err != nil {
		return err
	}
	if int(queue.MessageCount) < run.Messages {
		return fmt.Errorf("queue %q came back with %d of its %d confirmed messages", queue.Queue, queue.MessageCount, run.Messages)
	}
	return nil
}
