package session

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

const maxMessageSize = 4 << 20

// A node is a broker in virtual time.
type node struct {
	*broker.Broker
	t       *testing.T
	clients []*client
}

func onNode(t *testing.T, test func(*node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b, err := broker.Open(broker.Options{
			FS: crashfs.New(), DataDir: "/data", Logger: slog.New(slog.DiscardHandler), MemoryWatermark: 1 << 40, DiskFreeLimit: 1,
			MaxMessageSize: maxMessageSize, Sizes: broker.Sizes{Segment: 1 << 20, Reserve: 1},
		})
		n := &node{Broker: b, t: t}
		n.must(err)
		defer b.Close()
		defer func() {
			for _, c := range n.clients {
				c.close()
			}
		}()
		test(n)
	})
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// A client speaks the smallest of protocols, which has no channels and writes a line of text for each event.
// The test is its reader.
type client struct {
	*Session
	node       *node
	publishes  *Publishes
	deliveries *Deliveries
	traffic    counters.Counts
	close      func()

	paused sync.WaitGroup // the other end of the socket reads nothing while this counts
	mu     sync.Mutex
	lines  []string
}

func (n *node) connect() *client {
	ours, theirs := net.Pipe()
	c, conn := &client{node: n}, sockio.New(ours, []byte("\n"))
	var err error
	c.Session, err = Open(n.Broker, conn, c, Options{
		Principal: catalog.InternalUser("guest"), Vhost: "/", Logger: n.Options().Logger, Warnings: &rate.Sometimes{},
	})
	n.must(err)
	c.publishes, c.deliveries = c.NewPublishes(0, &c.traffic), c.NewDeliveries(0, &c.traffic)
	c.close = sync.OnceFunc(func() {
		conn.Close(nil, func() sockio.CloseHandshake {
			n.must(c.Close(shard.Released))
			return sockio.CloseHandshake{}
		})
	})
	n.clients = append(n.clients, c)
	go func() {
		lines := bufio.NewScanner(theirs)
		lines.Buffer(nil, 2*maxMessageSize)
		for lines.Scan() {
			c.paused.Wait()
			if line := lines.Text(); line != "" {
				c.mu.Lock()
				c.lines = append(c.lines, strings.TrimRight(line, "."))
				c.mu.Unlock()
			}
		}
	}()
	return c
}

func (c *client) appendLine(format string, args ...any) {
	c.out.Extend(fmt.Appendf(c.out.Reserve(64), format+"\n", args...))
}

func (c *client) Blocked(reason string)        { c.out.Send([]byte("blocked: " + reason + "\n")) }
func (c *client) Unblocked()                   { c.out.Send([]byte("unblocked\n")) }
func (c *client) AppendAck(first, last uint64) { c.appendLine("ack %d-%d", first, last) }
func (c *client) AppendNack(number uint64)     { c.appendLine("nack %d", number) }

func (c *client) AppendGot(m *shard.Delivery, tag uint64, remaining int) {
	c.appendLine("got %d %s, %d left", tag, m.Body, remaining)
}

func (c *client) TimedOut(d *Deliveries, timeout time.Duration) error {
	c.out.Send(fmt.Appendf(nil, "timed out after %v\n", timeout))
	return d.End(shard.Released)
}

func (c *client) Forbidden(d *Deliveries, _ error) error {
	c.out.Send([]byte("forbidden\n"))
	return d.End(shard.Released)
}

type subscriber struct {
	Consumer
	client *client
}

func (s *subscriber) AppendStarted()   {}
func (s *subscriber) AppendCancelled() { s.client.appendLine("cancelled %s", s.Name) }

func (s *subscriber) Deliver(m *shard.Delivery) bool {
	s.client.out.Lock()
	defer s.client.out.Unlock()
	tag := s.Accept(m)
	if tag != 0 {
		s.client.appendLine("%d %s", tag, m.Body)
	}
	return tag != 0
}

func (c *client) declare(queue string, arguments fieldtable.Table) {
	_, _, err := c.Client().DeclareQueue(catalog.QueueSpec{Name: queue, Durable: true, Arguments: arguments})
	c.node.must(err)
}

func (c *client) subscribe(queue string, subscription shard.Subscription) {
	c.node.must(c.deliveries.Subscribe(&subscriber{Consumer{Name: queue, Queue: queue}, c}, subscription))
}

func messageFor(queue, body string) *message.Message {
	return &message.Message{Key: []byte(queue), Properties: []byte{0x10, 0, 2}, Body: []byte(body)}
}

// padded is a body of some size that shows in a line as its name.
func padded(name string, size int) string { return name + strings.Repeat(".", size-len(name)) }

// publish is that of a protocol which calls nothing before Publish.
func (c *client) publish(tx *Transaction, queue, body string) error {
	_, err := c.publishes.Publish(tx, messageFor(queue, body))
	return err
}

// fill declares a queue, and publishes to it.
func (c *client) fill(queue string, bodies ...string) {
	c.declare(queue, nil)
	for _, body := range bodies {
		c.node.must(c.publish(nil, queue, body))
	}
	c.node.must(c.Barrier())
}

func (c *client) settle(tag uint64, multiple bool, outcome shard.Outcome, tx *Transaction) {
	c.node.t.Helper()
	if !c.deliveries.Settle(tag, multiple, outcome, tx) {
		c.node.t.Fatalf("the tag %d is unknown", tag)
	}
}

// received returns the lines that have come since it was last called, once nothing more is on its way.
func (c *client) received() []string {
	time.Sleep(time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	lines := c.lines
	c.lines = nil
	return lines
}

// hasReceived may be called while another goroutine is the reader.
func (c *client) hasReceived(want string) {
	c.node.t.Helper()
	if got := strings.Join(c.received(), "; "); got != want {
		c.node.t.Fatalf("received %q, want %q", got, want)
	}
}

func (c *client) receives(want string) {
	c.node.t.Helper()
	c.node.must(c.CatchUp())
	c.hasReceived(want)
}

func (n *node) holds(queue string, want int) {
	n.t.Helper()
	synctest.Wait()
	_, counts, err := n.connect().Client().DeclareQueue(catalog.QueueSpec{Name: queue, Passive: true})
	n.must(err)
	if counts.Ready != want {
		n.t.Fatalf("%d messages are ready in %s, want %d", counts.Ready, queue, want)
	}
}

// background runs a step of the reader that is expected to wait, and returns the function that awaits its end.
func (n *node) background(step func() error) (await func()) {
	done := make(chan error, 1)
	go func() { done <- step() }()
	synctest.Wait()
	return func() {
		n.t.Helper()
		n.must(<-done)
	}
}
