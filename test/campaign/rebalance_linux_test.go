package campaign

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"
)

var (
	rebalanced      = flag.Int("rebalance", 0, "run TestRebalanceStallsNoQueue with a backlog of so many MB")
	rebalanceRate   = flag.Float64("rebalance.rate", 10_000, "messages a second to the large queue; inf is as many as it takes")
	rebalanceBinary = flag.String("rebalance.binary", "", "try this binary, rather than build one")
)

const (
	// These are among the eight of twelve queues that a rebalance takes from the first shard.
	largeQueue, fullQueue = "q01", "q02"
	fullLimit             = 10
	longestPause          = time.Second
)

// A pulse keeps the longest time between two events.
type pulse struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

func (p *pulse) beat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.IsZero() {
		p.longest = max(p.longest, time.Since(p.last))
	}
	p.last = time.Now()
}

// take returns the longest pause since it was last called, including one that still lasts.
func (p *pulse) take() (longest time.Duration) {
	p.beat()
	p.mu.Lock()
	defer p.mu.Unlock()
	longest, p.longest = p.longest, 0
	return longest.Round(time.Millisecond)
}

// A watchedQueue has a publisher, a consumer and a client that declares it, each on a connection of its own.
type watchedQueue struct {
	name                           string
	arguments                      amqp.Table
	confirms, deliveries, declares pulse
	published, acked, nacked, next atomic.Uint64 // next is the number that is to be delivered next for the first time
}

// publish sends numbered messages of 1,000 bytes at a rate, with up to window unconfirmed, until ctx ends or it has sent n.
func (q *watchedQueue) publish(ctx context.Context, t *testing.T, ch *amqp.Channel, perSecond rate.Limit, window, n int) {
	unconfirmed, pace := make(chan *amqp.DeferredConfirmation, window-1), rate.NewLimiter(perSecond, window/10+1)
	go func() {
		defer close(unconfirmed)
		for body := make([]byte, 1000); n != 0 && pace.Wait(ctx) == nil; n-- {
			binary.BigEndian.PutUint64(body, q.published.Add(1)-1)
			confirm, err := ch.PublishWithDeferredConfirm("", q.name, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
			if err != nil {
				t.Errorf("a publish to %s: %v", q.name, err)
				return
			}
			unconfirmed <- confirm
		}
	}()
	for confirm := range unconfirmed {
		if confirm.Wait() {
			q.acked.Add(1)
		} else {
			q.nacked.Add(1)
		}
		q.confirms.beat()
	}
}

// consume checks the order, and takes about a thousand messages a second until ctx ends.
func (q *watchedQueue) consume(ctx context.Context, t *testing.T, ch *amqp.Channel) {
	must(t, ch.Qos(200, 0, false))
	deliveries, err := ch.Consume(q.name, "", false, false, false, false, nil)
	must(t, err)
	go func() {
		for d := range deliveries {
			q.deliveries.beat()
			if number := binary.BigEndian.Uint64(d.Body); number == q.next.Load() {
				q.next.Add(1)
			} else if number > q.next.Load() || !d.Redelivered {
				t.Errorf("%s delivered %d where %d was next", q.name, number, q.next.Swap(number+1))
			}
			if ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			_ = d.Ack(false) // a closed channel shows as messages that never come
		}
	}()
}

func (q *watchedQueue) declare(ch *amqp.Channel) error {
	_, err := ch.QueueDeclare(q.name, true, false, false, false, q.arguments)
	q.declares.beat()
	return err
}

func (n *node) confirming() *amqp.Channel {
	ch := n.channel()
	must(n.t, ch.Confirm(false))
	return ch
}

// startMember starts a node of a cluster, and returns the address that others may join.
func startMember(t *testing.T, binary, secret string, flags ...string) (_ *node, address string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address = free.Addr().String()
	must(t, free.Close())
	return (&node{t: t, binary: binary, flags: append(flags, "--cluster", address, "--cluster-secret-file", secret)}).start(), address
}

// One node with twelve queues, one of them large and one full, grows to three, and is rebalanced under load.
func TestRebalanceStallsNoQueue(t *testing.T) {
	if *rebalanced == 0 {
		t.Skip("-rebalance is not given")
	}
	binary, secret := *rebalanceBinary, filepath.Join(t.TempDir(), "secret")
	if binary == "" {
		binary = build(t)
	}
	must(t, os.WriteFile(secret, []byte("the secret of a test's cluster"), 0o600))
	first, address := startMember(t, binary, secret)
	queues := make([]*watchedQueue, 12)
	for i := range queues {
		q := &watchedQueue{name: fmt.Sprintf("q%02d", i)}
		backlog := map[string]int{largeQueue: *rebalanced * 1000, fullQueue: fullLimit}[q.name]
		if q.name == fullQueue {
			q.arguments = amqp.Table{"x-max-length": fullLimit, "x-overflow": "reject-publish"}
		}
		ch := first.confirming()
		must(t, q.declare(ch))
		q.publish(t.Context(), t, ch, rate.Inf, 5000, backlog)
		queues[i] = q
	}
	second, _ := startMember(t, binary, secret, "--join", address)
	third, _ := startMember(t, binary, secret, "--join", address)
	await(t, "three nodes have every shard", func() bool { return first.command("cluster", "replicas", "3") == nil })

	var clients sync.WaitGroup
	load, endLoad := context.WithCancel(t.Context())
	defer endLoad()
	nodes := []*node{first, second, third}
	for i, q := range queues {
		// The publishers of the large queue and of most others share a node, and so its link to the shard.
		publishing, declaring, perSecond, window := nodes[i%4/3].confirming(), nodes[i%3].channel(), rate.Limit(25), 1
		if q.name == largeQueue {
			perSecond, window = rate.Limit(min(*rebalanceRate, float64(rate.Inf))), 5000
		}
		if q.name != fullQueue {
			q.consume(load, t, nodes[(i+1)%3].channel())
		}
		if perSecond > 0 {
			clients.Go(func() { q.publish(load, t, publishing, perSecond, window, -1) })
		}
		clients.Go(func() {
			for ; load.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if err := q.declare(declaring); err != nil {
					t.Errorf("declaring %s: %v", q.name, err)
					return
				}
			}
		})
	}
	time.Sleep(2 * time.Second)
	for _, q := range queues {
		q.confirms.take()
		q.deliveries.take()
		q.declares.take()
	}
	began, before, worked := time.Now(), queues[1].acked.Load(), processorTime(nodes)
	must(t, first.command("cluster", "rebalance"))
	took := time.Since(began)
	t.Logf("the rebalance took %.1f s and %.1f s of the nodes' processor time, while %s confirmed %.0f messages a second",
		took.Seconds(), processorTime(nodes)-worked, largeQueue, float64(queues[1].acked.Load()-before)/took.Seconds())
	time.Sleep(time.Second)
	reportPauses(t, first, queues)
	endLoad()
	clients.Wait()
	for _, n := range nodes {
		t.Logf("a node had at most %.0f MiB resident", n.peakMemory())
	}
	checkContents(t, queues)
}

func processorTime(nodes []*node) (seconds float64) {
	for _, n := range nodes {
		seconds += n.metrics()["process_cpu_seconds_total"]
	}
	return seconds
}

func reportPauses(t *testing.T, n *node, queues []*watchedQueue) {
	t.Log("queue shard  longest pause in confirms  deliveries  declares")
	for _, q := range queues {
		var info struct{ Shard int }
		must(t, n.call("GET", "/api/queues/%2F/"+q.name, nil, &info))
		confirms, deliveries, declares := q.confirms.take(), q.deliveries.take(), q.declares.take()
		if q.name == fullQueue { // it has no consumer
			deliveries = 0
		} else if q.name == largeQueue && *rebalanceRate == 0 {
			confirms = 0
		}
		t.Logf("%5s %5d  %25v  %10v  %8v", q.name, info.Shard, confirms, deliveries, declares)
		// The large queue's publisher is slowed on purpose if it would outrun the copy.
		if max(deliveries, declares) > longestPause || confirms > longestPause && q.name != largeQueue {
			t.Errorf("%s paused for more than %v", q.name, longestPause)
		}
		if (q.name == largeQueue || q.name == fullQueue) && info.Shard == 1 {
			t.Errorf("%s has not moved", q.name)
		}
	}
}

func checkContents(t *testing.T, queues []*watchedQueue) {
	for _, q := range queues {
		if q.name == fullQueue {
			t.Logf("%s, with a limit of %d, confirmed %d messages and refused %d", q.name, fullLimit, q.acked.Load(), q.nacked.Load())
			if q.acked.Load() != fullLimit {
				t.Errorf("%s has passed its limit", q.name)
			}
			continue
		}
		if q.nacked.Load() > 0 {
			t.Errorf("%s refused %d messages", q.name, q.nacked.Load())
		}
		for delivered := uint64(0); delivered < q.published.Load(); delivered = q.next.Load() {
			await(t, q.name+" delivers more", func() bool { return q.next.Load() > delivered })
		}
	}
}
