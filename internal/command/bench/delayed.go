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

	// firstAllowance is the time given to the first attempt at a fill.
	firstAllowance = time.Second
	// fillStep is how many messages are sent between readings of the clock.
	fillStep = 50_000
	// subscribeTime lies between the end of a fill's allowance and the first due time.
	subscribeTime = 250 * time.Millisecond
)

// A timetable gives every message a slot, which is its place in the order of falling due, and the
// sequence number in its body.
type timetable struct {
	first         int64 // when slot 0 is due, in Unix milliseconds
	slots, stride uint64
}

func newTimetable(first time.Time, messages int) timetable {
	// Steps of the golden ratio scatter every run of publishes over the whole timetable. A step that
	// shares no factor with its length visits each slot once.
	stride := int64(float64(messages) / math.Phi)
	for new(big.Int).GCD(nil, nil, big.NewInt(stride), big.NewInt(int64(messages))).Int64() != 1 {
		stride++
	}
	return timetable{first: first.UnixMilli(), slots: uint64(messages), stride: uint64(stride)}
}

// slot is that of the nth message to be published.
func (t timetable) slot(n uint64) uint64 { return n * t.stride % t.slots }

func (t timetable) due(slot uint64) time.Time {
	return time.UnixMilli(t.first + int64(slot/duePerMillisecond))
}

// A scheduler is a publisher that gives each message its due time.
type scheduler struct {
	*publisher
	timetable timetable
	head      []byte // the bytes of a publish up to its body
	due       []byte // the header's value, within head
}

func newScheduler(p *publisher, queue string, table timetable) *scheduler {
	const headersAndDeliveryMode, persistent = 0x30, 2
	headers := fieldtable.Table{}.With(deliverAt, fieldtable.Int64(0))
	properties := binary.BigEndian.AppendUint32([]byte{headersAndDeliveryMode, 0}, uint32(len(headers)))
	properties = append(append(properties, headers...), persistent)
	head := (&amqpwire.BasicPublish{RoutingKey: queue}).Append(nil, 1)
	head = amqpwire.AppendContentHeader(head, 1, p.bodies.size, properties)
	valueEnd := len(head) - 2 // the delivery mode and the frame's end follow it
	head = amqpwire.AppendFrameStart(head, amqpwire.FrameBody, 1, p.bodies.size)
	return &scheduler{publisher: p, timetable: table, head: head, due: head[valueEnd-8 : valueEnd]}
}

func (s *scheduler) send(first, count uint64) error {
	s.frames = s.frames[:0]
	for n := first; n < first+count; n++ {
		slot := s.timetable.slot(n)
		binary.BigEndian.PutUint64(s.due, uint64(s.timetable.due(slot).UnixMilli()))
		s.frames = append(s.bodies.append(append(s.frames, s.head...), s.id, slot), amqpwire.FrameEnd)
	}
	return writeFrames(s.conn, s.frames)
}

// arrivals keeps the books of a timetable's messages, which may come in any order.
type arrivals struct {
	timetable timetable
	seen      []bool
	count     int
	watched   int             // the slots below this one fall due within the stretch
	lateness  []time.Duration // of those
}

func newArrivals(table timetable, stretch time.Duration) *arrivals {
	watched := min(int(max(stretch.Milliseconds(), 1))*duePerMillisecond, int(table.slots))
	return &arrivals{timetable: table, seen: make([]bool, table.slots), watched: watched, lateness: make([]time.Duration, 0, watched)}
}

func (a *arrivals) take(slot uint64, now time.Time) error {
	late := now.Sub(a.timetable.due(slot))
	switch {
	case slot >= a.timetable.slots:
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

// await receives until the stretch is whole, or its last message is overdue by the given time.
func (a *arrivals) await(receive func() error, overdue time.Duration) error {
	deadline := a.timetable.due(uint64(a.watched - 1)).Add(overdue)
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
func (t *trial) lateness() (float64, error) {
	table, err := t.fillAheadOfTime()
	if err != nil {
		return 0, err
	}
	books, check := newArrivals(table, t.Stretch), newChecker(t.topology, backlogLoad.size, 1)
	check.anyOrder = func(slot uint64) error { return books.take(slot, time.Now()) }
	r, err := t.openConsumer(check, 0, 1)
	if err != nil {
		return 0, err
	}
	r.timeout += max(time.Until(table.due(0)), 0)
	if err := books.await(r.receive, stallTimeout); err != nil {
		return 0, err
	}
	if err := r.ask(amqpwire.IDBasicCancelOk, func(string) amqpwire.Method { return &amqpwire.BasicCancel{ConsumerTag: consumerTag} }); err != nil {
		return 0, err
	}
	// Without this count, a broker could save memory by forgetting what is due after the stretch.
	held, err := t.deleteQueue()
	if owed := t.Messages - books.count; err == nil && held != owed {
		err = fmt.Errorf("queue %q held %d messages at the end, but owed %d", t.topology.queues[0], held, owed)
	}
	return p99(books.lateness), err
}

// fillAheadOfTime has every message confirmed shortly before the first is due. The due times must be
// chosen before the broker's speed is known, so an attempt that runs out of time is deleted, and
// sets the allowance of the next.
func (t *trial) fillAheadOfTime() (timetable, error) {
	const margin = 1.5
	for allowance := firstAllowance; ; {
		if err := t.declare(directTopology(durableQueue, 1)); err != nil {
			return timetable{}, err
		}
		out, err := t.openPublisher(backlogLoad, 0)
		if err != nil {
			return timetable{}, err
		}
		start := time.Now()
		table := newTimetable(start.Add(allowance+subscribeTime), t.Messages)
		p := newProducer(newScheduler(out, t.topology.queues[0], table), backlogLoad, nil)
		var elapsed time.Duration
		for ; p.Sent < table.slots && elapsed < allowance; elapsed = time.Since(start) {
			if err := p.run(t.ctx, stint{messages: min(fillStep, table.slots-p.Sent)}); err != nil {
				return timetable{}, err
			}
		}
		if err := p.close(); err != nil || elapsed < allowance {
			return table, err
		}
		if _, err := t.deleteQueue(); err != nil {
			return timetable{}, err
		}
		allowance = time.Duration(margin * float64(elapsed) * float64(table.slots) / float64(p.Sent))
	}
}

// deleteQueue returns how many messages the trial's one queue held.
func (t *trial) deleteQueue() (held int, _ error) {
	err := t.session(t.ctx, 1, func(c *amqpclient.Conn) error {
		deleted, err := amqpclient.Call[*amqpwire.QueueDeleteOk](c, &amqpwire.QueueDelete{Queue: t.topology.queues[0]})
		if err == nil {
			held = int(deleted.MessageCount)
		}
		return err
	})
	return held, err
}
