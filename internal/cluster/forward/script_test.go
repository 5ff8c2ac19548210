package forward_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/state/shard"
	script "github.com/usagi-mq/usagi/test/clusterscript"
)

func TestScripts(t *testing.T) {
	script.Run(t, func() script.Commands {
		c := clients{}
		return script.Commands{
			"send": send, "would-refuse": wouldRefuse, "via-outbox": viaOutbox,
			"count": count, "purge": purge, "close": closeQueue,
			"get": c.get, "consume": c.consume, "cancel": c.cancel, "credit": c.credit, "block": c.block, "unblock": c.unblock,
			"ack": c.settle(shard.Acked), "requeue": c.settle(shard.Returned), "active": c.active,
		}
	})
}

func queueOf(s *script.Step) forward.Queue { return s.Node().Forwarder.Queue(s.Queue(s.Words[1])) }

func senderOf(s *script.Step) *forward.Sender {
	return s.Node().Forwarder.Sender(s.Queue(s.Words[1]).Shard())
}

// send NODE QUEUE BODY [size=BYTES] until=(unthrottled|confirmed) publishes, and waits as a publisher would.
func send(s *script.Step) {
	n, sender, until := s.Node(), senderOf(s), s.Option("until")
	number := sender.Send(s.Batch(s.Queue(s.Words[1]), s.Words[2:]), nil)
	s.Go(func() (string, error) {
		if until == "confirmed" {
			return "confirmed", sender.Await(number)
		} else if sender.Throttle(number, n.Life.Done()) {
			return "may go on", nil
		}
		return "cancelled", nil
	})
}

// would-refuse NODE QUEUE BODY...
func wouldRefuse(s *script.Step) {
	sender, batch := senderOf(s), s.Batch(s.Queue(s.Words[1]), s.Words[2:])
	s.Go(func() (string, error) {
		refuses, err := sender.Refuses(batch)
		return fmt.Sprint(refuses), err
	})
}

// via-outbox NODE FIRST SECOND BODY publishes to two queues in one step: the first queue's shard commits the message
// for the second, and passes it on. It is done once both have it.
func viaOutbox(s *script.Step) {
	sender, second := senderOf(s), s.Queue(s.Words[2])
	batch := s.Batch(s.Queue(s.Words[1]), s.Words[3:])
	batch.Forward(second.Shard(), s.Batch(second, s.Words[3:]).Encode(s.Node().Catalog.Revision()))
	number := sender.Send(batch, nil)
	s.Go(func() (string, error) {
		if err := sender.Await(number); err != nil {
			return "", err
		}
		return "done", sender.AwaitOutboxes()
	})
}

// count NODE QUEUE
func count(s *script.Step) {
	q := queueOf(s)
	s.Go(func() (string, error) {
		counts, err := q.Counts()
		return fmt.Sprintf("ready=%d bytes=%d consumers=%d", counts.Ready, counts.Bytes, counts.Consumers), err
	})
}

// purge NODE QUEUE
func purge(s *script.Step) {
	q := queueOf(s)
	s.Go(func() (string, error) {
		purged, err := q.Purge()
		return fmt.Sprint("purged ", purged), err
	})
}

// close NODE QUEUE [if-unused=yes] [if-empty=yes] is the first half of a deletion.
func closeQueue(s *script.Step) {
	q, ifUnused, ifEmpty := queueOf(s), s.Flag("if-unused"), s.Flag("if-empty")
	s.Go(func() (string, error) {
		if err := q.FinishMoves(); err != nil {
			return "", err
		}
		closed, err := q.Close(ifUnused, ifEmpty)
		return fmt.Sprint("closed with ", closed.Messages), err
	})
}

// clients are a script's consumers, by name.
type clients map[string]*client

// A client is a [shard.Sink] whose deliveries are events. A redelivered one has a * after it.
type client struct {
	name    string
	node    *script.Node
	cluster *script.Cluster

	mu          sync.Mutex
	consumer    *shard.Consumer
	unsubscribe func() (last bool)
	receipts    map[string]shard.Receipt // of each body's latest delivery
	credit      int                      // negative for no limit
	blocked     bool
}

func (c *client) Started(consumer *shard.Consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumer = consumer
}

func (c *client) Ready() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.blocked && c.credit != 0
}

func (c *client) Deliver(d *shard.Delivery) bool {
	if !c.Ready() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.credit--
	body := script.Unpad(d.Body)
	c.receipts[body] = d.Receipt
	if d.InStream {
		body += fmt.Sprint("@", d.Offset)
	}
	if d.Redelivered {
		body += "*"
	}
	c.cluster.Event(c.name, "%s", body)
	return true
}

func (c *client) Credit() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.credit
}

func (c *client) Cancelled() { c.cluster.Event(c.name, "cancelled by the queue") }

func (c *client) Flush() {}

// change sets some of the client's fields, and returns its consumer.
func (c *client) change(set func()) *shard.Consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	set()
	return c.consumer
}

func (all clients) add(s *script.Step) *client {
	c := &client{name: s.Words[2], node: s.Node(), cluster: s.Cluster, receipts: map[string]shard.Receipt{}, credit: -1}
	all[c.name] = c
	return c
}

// get NODE QUEUE CLIENT [auto-ack=yes]
func (all clients) get(s *script.Step) {
	c, q, autoAck := all.add(s), queueOf(s), s.Flag("auto-ack")
	s.Go(func() (string, error) {
		result := "empty"
		_, err := q.Get(autoAck, func(d *shard.Delivery, remaining int) {
			c.Deliver(d)
			result = fmt.Sprint(remaining, " more")
		})
		return result, err
	})
}

// consume NODE QUEUE CLIENT [prefetch=N] [sendCreditLocked=N] [blocked=yes] [auto-ack=yes] [exclusive=yes] [offset=N]
func (all clients) consume(s *script.Step) {
	c, q := all.add(s), queueOf(s)
	subscription := shard.Subscription{Prefetch: s.Number("prefetch"), AutoAck: s.Flag("auto-ack"), Exclusive: s.Flag("exclusive")}
	if s.Option("offset") != "" {
		subscription.Cursor = &shard.Cursor{Start: shard.AtOffset, Offset: uint64(s.Number("offset"))}
	}
	if s.Option("credit") != "" {
		c.credit = s.Number("credit")
	}
	c.blocked = s.Flag("blocked")
	s.Go(func() (string, error) {
		unsubscribe, err := q.Consume(subscription, c)
		c.change(func() { c.unsubscribe = unsubscribe })
		return "", err
	})
}

// cancel CLIENT
func (all clients) cancel(s *script.Step) {
	c := all[s.Words[0]]
	s.Go(func() (string, error) {
		if c.unsubscribe() {
			return "it may have been the last", nil
		}
		return "it was not the last", nil
	})
}

// credit CLIENT to=N sets how many more deliveries it will take.
func (all clients) credit(s *script.Step) {
	c := all[s.Words[0]]
	exhausted := c.Credit() == 0
	consumer := c.change(func() { c.credit = s.Number("to") })
	if exhausted {
		consumer.Resume()
	} else {
		consumer.CreditChanged()
	}
}

// block CLIENT has it take nothing, like one whose socket is full.
func (all clients) block(s *script.Step) {
	c := all[s.Words[0]]
	c.change(func() { c.blocked = true })
}

// unblock CLIENT
func (all clients) unblock(s *script.Step) {
	c := all[s.Words[0]]
	c.change(func() { c.blocked = false }).Resume()
}

// ack CLIENT BODY..., and requeue CLIENT BODY...
func (all clients) settle(outcome shard.Outcome) func(*script.Step) {
	return func(s *script.Step) {
		c := all[s.Words[0]]
		for _, body := range s.Words[1:] {
			c.mu.Lock()
			receipt, held := c.receipts[body]
			c.mu.Unlock()
			if !held {
				s.Fatalf("%s was never delivered to it", body)
			}
			var batch shard.Batch
			batch.Settle(receipt, outcome)
			c.node.Forwarder.Sender(receipt.Shard()).Send(&batch, nil)
		}
	}
}

// active NODE QUEUE, on the queue's leader, names its single active consumer as an operator's listing would.
func (all clients) active(s *script.Step) {
	q := s.Queue(s.Words[1])
	state, _ := s.Node().Shard(q.Shard()).Inspect(q.ID)
	var names []string
	for name, c := range all {
		if active, token := c.consumer.Active(); active || token == state.ActiveRemote {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	s.Printf("active: %s", strings.Join(names, " "))
}
