package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	deliverAt = "x-deliver-at"

	// duePerMillisecond makes 10,000 a second.
	duePerMillisecond = 10

	// firstFillTime is how long the first attempt to publish all messages may take.
	firstFillTime = time.Second
	// fillStep is how many messages are sent between readings of the clock.
	fillStep = 50_000
	// subscribeTime lies between the end of the time for publishing and the first due time.
	subscribeTime = 250 * time.Millisecond
)

// A schedule assigns every message a slot, which is its place in the order of falling due, and the sequence number in
// its body.
type schedule struct {
	first         int64 // when slot 0 is due, in Unix milliseconds
	slots, stride uint64
}

func newSchedule(first time.Time, messages int) schedule {
	// Steps of the golden ratio scatter consecutive publishes over the whole schedule. A step that shares no factor
	// with its length visits each slot once.
	stride := int64(float64(messages) / math.Phi)
	for new(big.Int).GCD(nil, nil, big.NewInt(stride), big.NewInt(int64(messages))).Int64() != 1 {
		stride++
	}
	return schedule{first: first.UnixMilli(), slots: uint64(messages), stride: uint64(stride)}
}

// slot returns the slot of the nth message to be published.
func (t schedule) slot(n uint64) uint64 { return n * t.stride % t.slots }

func (t schedule) due(slot uint64) time.Time {
	return time.UnixMilli(t.first + int64(slot/duePerMillisecond))
}

// A delayedPublisher is a publisher that sets each message's due time.
type delayedPublisher struct {
	*publisher
	schedule schedule
	head     []byte // the bytes of a publish up to its body
	due      []byte // the header's value, within head
}

func newDelayedPublisher(p *publisher, queue string, table schedule) *delayedPublisher {
	const headersAndDeliveryMode, persistent = 0x30, 2
	headers := fieldtable.Table{}.With(deliverAt, fieldtable.Int64(0))
	properties := binary.BigEndian.AppendUint32([]byte{headersAndDeliveryMode, 0}, uint32(len(headers)))
	properties = append(append(properties, headers...), persistent)
	head := (&amqpwire.BasicPublish{RoutingKey: queue}).Append(nil, 1)
	head = amqpwire.AppendContentHeader(head, 1, p.bodies.size, properties)
	valueEnd := len(head) - 2 // the delivery mode and the frame's end follow it
	head = amqpwire.AppendFrameStart(head, amqpwire.FrameBody, 1, p.bodies.size)
	return &delayedPublisher{publisher: p, schedule: table, head: head, due: head[valueEnd-8 : valueEnd]}
}

func (s *delayedPublisher) send(first, count uint64) error {
	s.frames = s.frames[:0]
	for n := first; n < first+count; n++ {
		slot := s.schedule.slot(n)
		binary.BigEndian.PutUint64(s.due, uint64(s.schedule.due(slot).UnixMilli()))
		s.frames = append(s.bodies.append(append(s.frames, s.head...), s.id, slot), amqpwire.FrameEnd)
	}
	return writeFrames(s.conn, s.frames)
}

// arrivals records the deliveries of a schedule's messages, which may come in any order.
type arrivals struct {
	schedule schedule
	seen     []bool
	count    int
	watched  int             // the slots below this one fall due within the stretch
	lateness []time.Duration // of those
}

func newArrivals(table schedule, stretch time.Duration) *arrivals {
	watched := min(int(max(stretch.Milliseconds(), 1))*duePerMillisecond, int(table.slots))
	return &arrivals{schedule: table, seen: make([]bool, table.slots), watched: watched, lateness: make([]time.Duration, 0, watched)}
}

func (a *arrivals) record(slot uint64, now time.Time) error {
	late := now.Sub(a.schedule.due(slot))
	switch {
	case slot >= a.schedule.slots:
		return fmt.Errorf("message %d was never sent", slot)
	case a.seen[slot]:
		return fmt.Errorf("message %d was repeated", slot)
	case late < 0:
		return fmt.Errorf("message %d came %v early; does the broker know the header %s?", slot, -late, deliverAt)
	}
	a.seen[slot] = true
	a.count++
	if slot < uint64(a.watched) {
		a.lateness = append(a.lateness, late)
	}
	return nil
}

// await receives until all the watched messages have arrived, or the last of them is overdue by the given time.
func (a *arrivals) await(receive func() error, overdue time.Duration) error {
	deadline := a.schedule.due(uint64(a.watched - 1)).Add(overdue)
	for len(a.lateness) < a.watched {
		if time.Now().After(deadline) {
			return a.missing()
		}
		if err := receive(); errors.Is(err, errStalled) {
			return fmt.Errorf("%w; %w", err, a.missing())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (a *arrivals) missing() error {
	return fmt.Errorf("message %d was lost or is held back, one of %d", slices.Index(a.seen, false), a.watched-len(a.lateness))
}

// lateness is the 99th percentile, in milliseconds, of the messages that fall due within the stretch.
func (run *scenarioRun) lateness() (float64, error) {
	table, err := run.fillAheadOfTime()
	if err != nil {
		return 0, err
	}
	arrived, check := newArrivals(table, run.Stretch), newChecker(run.topology, backlogLoad.size, 1)
	check.anyOrder = func(slot uint64) error { return arrived.record(slot, time.Now()) }
	r, err := run.openConsumer(check, 0, 1)
	if err != nil {
		return 0, err
	}
	r.timeout += max(time.Until(table.due(0)), 0)
	if err := arrived.await(r.receive, stallTimeout); err != nil {
		return 0, err
	}
	if err := r.requestEach(amqpwire.IDBasicCancelOk, func(string) amqpwire.Method { return &amqpwire.BasicCancel{ConsumerTag: consumerTag} }); err != nil {
		return 0, err
	}
	// Without this count, a broker could save memory by forgetting what is due after the stretch.
	held, err := run.deleteQueue()
	if expected := run.Messages - arrived.count; err == nil && held != expected {
		err = fmt.Errorf("queue %q held %d messages at the end, but owed %d", run.topology.queues[0], held, expected)
	}
	return p99(arrived.lateness), err
}

// fillAheadOfTime has every message confirmed shortly before the first is due. The due times must be chosen before the
// broker's speed is known, so an attempt that runs out of time is deleted, and its speed sets the time for the next.
func (run *scenarioRun) fillAheadOfTime() (schedule, error) {
	const margin = 1.5
	for fillTime := firstFillTime; ; {
		if err := run.declare(directTopology(durableQueue, 1)); err != nil {
			return schedule{}, err
		}
		out, err := run.openPublisher(backlogLoad, 0)
		if err != nil {
			return schedule{}, err
		}
		start := time.Now()
		table := newSchedule(start.Add(fillTime+subscribeTime), run.Messages)
		p := newProducer(newDelayedPublisher(out, run.topology.queues[0], table), backlogLoad, nil)
		var elapsed time.Duration
		for ; p.Sent < table.slots && elapsed < fillTime; elapsed = time.Since(start) {
			if err := p.run(run.ctx, publishGoal{messages: min(fillStep, table.slots-p.Sent)}); err != nil {
				return schedule{}, err
			}
		}
		if err := p.close(); err != nil || elapsed < fillTime {
			return table, err
		}
		if _, err := run.deleteQueue(); err != nil {
			return schedule{}, err
		}
		fillTime = time.Duration(margin * float64(elapsed) * float64(table.slots) / float64(p.Sent))
	}
}

// deleteQueue returns how many messages the run's only queue held.
func (run *scenarioRun) deleteQueue() (held int, _ error) {
	err := run.withConnection(run.ctx, 1, func(c *amqpclient.Conn) error {
		deleted, err := amqpclient.Call[*amqpwire.QueueDeleteOk](c, &amqpwire.QueueDelete{Queue: run.topology.queues[0]})
		if err == nil {
			held = int(deleted.MessageCount)
		}
		return err
	})
	return held, err
}
