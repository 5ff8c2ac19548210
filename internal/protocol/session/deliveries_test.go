package session

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func TestCreditCanChangeWhileAConsumerIsSubscribed(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "a", "b", "c", "d", "e", "f")
		c.deliveries.SetLimit(1)
		c.subscribe("q", shard.Subscription{})
		c.receives("1 a")
		c.deliveries.SetLimit(3)
		c.receives("2 b; 3 c")
		c.deliveries.SetLimit(1)
		c.settle(2, true, shard.Acked, nil)
		c.receives("")
		c.settle(3, false, shard.Returned, nil)
		c.receives("4 c")
		c.deliveries.SetLimit(0)
		c.receives("5 d; 6 e; 7 f")
	})
}

func TestConsumersShareTheCreditOfTheirDeliveriesAndNoOther(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("a", "a1", "a2")
		c.fill("b", "b1", "b2")
		c.fill("other", "o1", "o2")
		c.deliveries.SetLimit(1)
		c.subscribe("a", shard.Subscription{})
		c.subscribe("b", shard.Subscription{})
		c.receives("1 a1")
		n.must(c.NewDeliveries(1, &c.traffic).Subscribe(&subscriber{Consumer{Queue: "other"}, c}, shard.Subscription{}))
		c.receives("1 o1; 2 o2")
		for i, next := range []string{"2 a2", "3 b1", "4 b2"} {
			c.settle(uint64(i+1), false, shard.Acked, nil)
			c.receives(next)
		}
	})
}

func TestAGetUsesNoCreditAndIsSettledLikeADelivery(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "a", "b")
		c.deliveries.SetLimit(1)
		_, err := c.deliveries.Get("q", false, c)
		n.must(err)
		c.subscribe("q", shard.Subscription{})
		c.receives("got 1 a, 1 left; 2 b")
		if found, err := c.deliveries.Get("q", false, c); found || err != nil {
			t.Errorf("a get from an empty queue returned %v, %v", found, err)
		}
		c.settle(1, false, shard.Acked, nil)
		if c.deliveries.Settle(1, false, shard.Acked, nil) {
			t.Error("a delivery was settled twice")
		}
		c.close()
		n.holds("q", 1)
	})
}

func TestSettlementsInATransactionWaitForItsCommit(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "a", "b", "c")
		c.deliveries.SetLimit(1)
		c.subscribe("q", shard.Subscription{})
		tx := c.deliveries.NewTransaction()
		c.receives("1 a")
		c.settle(1, false, shard.Acked, tx)
		tx.Rollback()
		c.settle(1, false, shard.Acked, tx)
		c.receives("")
		n.must(tx.Commit())
		c.receives("2 b")
		c.settle(2, false, shard.Acked, tx)
		c.close()
		n.holds("q", 2)
	})
}

func TestAClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	onNode(t, func(n *node) {
		slow, other := n.connect(), n.connect()
		slow.fill("q", slices.Repeat([]string{padded("m", 100<<10)}, 30)...)
		slow.paused.Add(1)
		slow.subscribe("q", shard.Subscription{AutoAck: true})
		slow.receives("")
		other.subscribe("q", shard.Subscription{AutoAck: true})
		taken := len(other.received())
		n.must(other.deliveries.Cancel("q"))
		other.fill("q", "last")
		n.holds("q", 1)
		slow.paused.Done()
		if got := slow.received(); taken < 20 || len(got) != 31-taken || !strings.HasSuffix(got[len(got)-1], "last") {
			t.Errorf("the other client got %d, and the slow one %q", taken, got)
		}
	})
}

func TestALargeDeliveryWaitsForRoomInTheNodesQuota(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", padded("large", bufferquota.Bulk))
		all := n.BufferQuota().Try(1, bufferquota.Holder{Timeout: math.MaxInt64})
		all.Resize(1 << 40)
		c.subscribe("q", shard.Subscription{})
		c.receives("")
		all.Resize(1<<40/8 - 1) // all but a byte of its share
		c.receives("1 large")
		if n.BufferQuota().Try(1, bufferquota.Holder{}) == nil {
			t.Error("the room is still reserved after the message was written")
		}
	})
}

// read is the reader's loop, for a client that sends nothing. It returns the function that ends the loop.
func (c *client) read() (stop func()) {
	over := errors.New("the test is over")
	await := c.node.background(func() (err error) {
		for err == nil {
			err = c.Read()
		}
		if errors.Is(err, over) {
			return nil
		}
		return err
	})
	return func() {
		c.conn.Interrupt(over)
		await()
	}
}

func TestADeliveryThatIsHeldTooLongGoesBackToItsQueue(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "a")
		c.subscribe("q", shard.Subscription{Timeout: 10 * time.Second})
		defer c.read()()
		time.Sleep(8 * time.Second)
		c.hasReceived("1 a")
		n.holds("q", 0)
		time.Sleep(time.Second)
		c.hasReceived("timed out after 10s")
		n.holds("q", 1)
	})
}

func TestAReviewEndsOnlyAConsumerThatHasLostItsPermission(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "a")
		c.subscribe("q", shard.Subscription{})
		defer c.read()()
		c.Review()
		c.hasReceived("1 a")
		n.must(n.Catalog().Define(catalog.Definitions{Grants: []catalog.Grant{{User: "guest", Vhost: "/", Permissions: catalog.Permissions{Configure: ".*"}}}}))
		c.Review()
		c.hasReceived("forbidden")
		n.holds("q", 1)
	})
}

func TestAConsumerIsToldThatItsQueueWasDeleted(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q")
		c.subscribe("q", shard.Subscription{})
		_, err := n.connect().Client().DeleteQueue("q", false, false)
		n.must(err)
		c.receives("cancelled q")
		if c.deliveries.HasConsumer("q") {
			t.Error("its name is still taken")
		}
	})
}

func TestClosingDeliversNothingToTheSessionsOtherConsumers(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "a")
		c.subscribe("q", shard.Subscription{})
		n.must(c.NewDeliveries(1, &c.traffic).Subscribe(&subscriber{Consumer{Queue: "q"}, c}, shard.Subscription{AutoAck: true}))
		c.close()
		n.holds("q", 1)
	})
}
