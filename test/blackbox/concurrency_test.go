package blackbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// flood publishes numbered messages without pausing, then waits for every confirm. It may run on any
// goroutine.
func (c *channel) flood(queue string, publisher, count int, body []byte) error {
	confirms := make([]*amqp.DeferredConfirmation, count)
	for n := range confirms {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, AppId: strconv.Itoa(publisher), MessageId: strconv.Itoa(n), Body: body}
		var err error
		confirms[n], err = c.PublishWithDeferredConfirm("", queue, false, false, message)
		if err != nil {
			return err
		}
	}
	for n, confirm := range confirms {
		if !confirm.Wait() {
			return fmt.Errorf("message %d of publisher %d was not confirmed", n, publisher)
		}
	}
	return nil
}

func TestManyPublishersEachKeepTheirOrder(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		const publishers, count = 6, 300
		ch := connect(t)
		queue := ch.queue(k, "")
		worker := ch.consumeAutoAck(queue)
		var group errgroup.Group
		for publisher := range publishers / 2 {
			own := connect(t)
			shared := own.sibling()
			group.Go(func() error { return own.flood(queue, 2*publisher, count, nil) })
			group.Go(func() error { return shared.flood(queue, 2*publisher+1, count, nil) })
		}
		next := map[string]int{}
		for range publishers * count {
			got := worker.next()
			equal(t, "next from publisher "+got.AppId, got.MessageId, strconv.Itoa(next[got.AppId]))
			next[got.AppId]++
		}
		must(t, group.Wait())
		ch.expectQueue(queue, "")
	})
}

// ledger is what competing consumers have seen and acknowledged.
type ledger struct {
	mu          sync.Mutex
	fresh       map[string]bool // delivered without the redelivered flag
	acked       map[string]bool
	outstanding int
}

func (l *ledger) record(d amqp.Delivery, ack bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := d.AppId + "/" + d.MessageId
	if !d.Redelivered {
		if l.fresh[id] {
			return fmt.Errorf("message %s came twice without the redelivered flag", id)
		}
		l.fresh[id] = true
	}
	if ack && !l.acked[id] {
		l.acked[id] = true
		l.outstanding--
	}
	return nil
}

func (l *ledger) remaining() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.outstanding
}

// work settles deliveries, requeueing some, until it has had its quota or ctx ends.
func (l *ledger) work(ctx context.Context, worker consumer, quota int, random *rand.Rand) error {
	last := map[string]int{}
	for range quota {
		var d amqp.Delivery
		select {
		case d = <-worker.inbox:
		case <-ctx.Done():
			return nil
		}
		n, err := strconv.Atoi(d.MessageId)
		if err != nil {
			return fmt.Errorf("the consumer was cut off, or got %+v", d)
		}
		if !d.Redelivered {
			if n < last[d.AppId] {
				return fmt.Errorf("message %d of publisher %s came after its %d", n, d.AppId, last[d.AppId])
			}
			last[d.AppId] = n
		}
		ack := random.IntN(5) > 0
		if ack {
			err = d.Ack(false)
		} else {
			err = d.Nack(false, true)
		}
		err = errors.Join(err, l.record(d, ack))
		if err != nil {
			return err
		}
	}
	return nil
}

func TestNothingIsLostAmongUnreliableConsumers(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		const publishers, count, quitters, stayers = 4, 250, 4, 2
		ch := connect(t)
		queue := ch.queue(k, "")
		book := &ledger{fresh: map[string]bool{}, acked: map[string]bool{}, outstanding: publishers * count}
		ctx, finish := context.WithCancel(t.Context())
		defer finish()

		var group errgroup.Group
		for i := range quitters + stayers {
			own, random := connect(t), rand.New(rand.NewPCG(1, uint64(i)))
			own.prefetch(10)
			worker := own.consume(queue, nil)
			group.Go(func() error {
				if i >= quitters {
					return book.work(ctx, worker, 10*publishers*count, random)
				}
				defer own.tcp.Close()
				return book.work(ctx, worker, 20*(i+1), random)
			})
		}
		for publisher := range publishers {
			own := connect(t)
			group.Go(func() error { return own.flood(queue, publisher, count, nil) })
		}
		// A worker that gives up leaves messages unacknowledged, and its error says why.
		defer func() {
			finish()
			must(t, group.Wait())
		}()
		eventually(t, "messages never acknowledged", book.remaining, 0)
	})
}

func TestConsumerThatNeverReadsHoldsUpNoOne(t *testing.T) {
	t.Parallel()
	// More than the socket buffers between the broker and the stalled consumer can take.
	const count, size = 400, 64 << 10
	ch, stalled := connect(t), open(t)
	queue := ch.queue(durable, "")
	stalled.call(1, &amqpwire.BasicConsume{Queue: queue})
	must(t, ch.flood(queue, 0, count, make([]byte, size)))

	other := ch.queue(durable, "unrelated")
	ch.consume(other, nil).expect("unrelated")

	// The stalled consumer may be given its turns, but not the queue's every message.
	worker := connect(t).consumeAutoAck(queue)
	ch.put(queue, "marker marker")
	seen := map[string]bool{}
	got := worker.next()
	for ; got.MessageId != ""; got = worker.next() {
		seen[got.MessageId] = true
	}

	must(t, stalled.tcp.Close())
	for len(seen) < count {
		if got := worker.next(); got.MessageId != "" {
			seen[got.MessageId] = true
		}
	}
}

func TestConsumerIsServedBehindManyThatWaitedInVain(t *testing.T) {
	t.Parallel()
	ch, s := connect(t), open(t)
	busy, crowded, quiet := ch.queue(transient, ""), ch.queue(transient, ""), ch.queue(transient, "")
	for _, queue := range append(slices.Repeat([]string{crowded}, 1000), busy, quiet) {
		s.send(1, &amqpwire.BasicConsume{Queue: queue, NoAck: true, NoWait: true})
	}
	s.sync(1)
	must(t, ch.flood(busy, 0, 400, make([]byte, 64<<10))) // after which the connection has no room
	ch.put(crowded, "brief")
	ch.put(quiet, "urgent")
	for _, queue := range []string{crowded, busy} {
		_, err := ch.QueuePurge(queue, false)
		must(t, err)
	}
	for body := []byte{}; string(body) != "urgent"; {
		_, body = s.delivery()
	}
}

func TestBusyQueueDoesNotStarveAnotherOnItsConnection(t *testing.T) {
	each(t, map[string]uint16{"same channel": 1, "another channel": 2}, func(t *testing.T, quietChannel uint16) {
		ch, s := connect(t), open(t)
		busy, quiet := ch.queue(durable, ""), ch.queue(durable, "")
		must(t, ch.flood(busy, 0, 200, make([]byte, 1024)))
		s.call(2, &amqpwire.ChannelOpen{})
		s.call(quietChannel, &amqpwire.BasicConsume{Queue: quiet, ConsumerTag: "quiet"})
		s.call(1, &amqpwire.BasicConsume{Queue: busy, ConsumerTag: "busy"})
		ch.put(quiet, "urgent")

		// Every delivery is sent back, so the busy queue never runs dry.
		const turns = 50_000
		for range turns {
			var deliver amqpwire.BasicDeliver
			must(t, deliver.Decode(s.read(amqpwire.FrameMethod).Payload))
			s.content()
			if deliver.ConsumerTag == "quiet" {
				return
			}
			s.send(1, &amqpwire.BasicReject{DeliveryTag: deliver.DeliveryTag, Requeue: true})
		}
		t.Fatalf("the quiet queue had no turn in %d deliveries", turns)
	})
}

func TestNothingFollowsCancelOkOrCloseOk(t *testing.T) {
	each(t, map[string]amqpwire.Method{"cancel": &amqpwire.BasicCancel{ConsumerTag: "c"}, "close": closeChannel()}, func(t *testing.T, stop amqpwire.Method) {
		const count = 1000
		ch, s := connect(t), open(t)
		queue := ch.queue(durable, "")
		must(t, ch.flood(queue, 0, count, make([]byte, 512)))
		s.call(2, &amqpwire.ChannelOpen{})
		s.call(1, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: "c"})
		s.send(1, stop)
		m := expect[amqpwire.Method](s, 1)
		for ; m.ID() == amqpwire.IDBasicDeliver; m = expect[amqpwire.Method](s, 1) {
			s.content()
		}
		equal(t, "reply", m.ID().String(), stop.ID().String()+"-ok")
		s.sync(2)
		s.call(0, &goodbye)
		ch.expectReady(queue, count)
	})
}

func TestRacingDeclaresMakeOneQueue(t *testing.T) {
	each(t, classicKinds, func(t *testing.T, k kind) {
		const racers = 8
		name, start := queueName(t), make(chan struct{})
		var group errgroup.Group
		for racer := range racers {
			own := connect(t)
			group.Go(func() error {
				<-start
				if _, err := own.QueueDeclare(name, k.durable, false, false, false, nil); err != nil {
					return err
				}
				return own.flood(name, racer, 1, nil)
			})
		}
		close(start)
		must(t, group.Wait())
		connect(t).expectReady(name, racers)
	})
}

func TestPublishesToAQueueBeingDeletedAreAllAnswered(t *testing.T) {
	each(t, classicKinds, func(t *testing.T, k kind) {
		const count = 400
		ch, publisher := connect(t), connect(t)
		queue := ch.queue(k, "")
		answers := publisher.NotifyPublish(make(chan amqp.Confirmation, count))
		for n := range count {
			must(t, publisher.Publish("", queue, false, false, persistent("doomed")))
			if n == count/2 {
				_, err := ch.QueueDelete(queue, false, false, true)
				must(t, err)
			}
		}
		for range count {
			receive(t, "a confirm", answers)
		}
		ch.sync()
	})
}
