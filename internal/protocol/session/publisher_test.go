package session

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func (n *node) raiseAlarm() { n.Alarms().SetDiskFreeLimit(math.MaxInt64) }
func (n *node) clearAlarm() { n.Alarms().SetDiskFreeLimit(1) }

// leaveDisk sets the limit so that about so many bytes may still be written.
func (n *node) leaveDisk(bytes int64) {
	n.Alarms().Check()
	n.Alarms().SetDiskFreeLimit(n.Alarms().Resources().DiskFree - bytes)
}

func (n *node) refuses(err error, kind refusal.Kind, text string) {
	n.t.Helper()
	if !refusal.Is(err, kind) || !strings.Contains(err.Error(), text) {
		n.t.Fatalf("got %v, want a refusal of kind %d with %q", err, kind, text)
	}
}

func TestConfirmsCoverEachPublishOnceAndInOrder(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.declare("open", nil)
		c.declare("full", fieldtable.Table(nil).With("x-max-length", fieldtable.Int64(0)).With("x-overflow", fieldtable.Text("reject-publish")))
		c.publishes.StartConfirms(c)
		for _, queue := range []string{"open", "nowhere", "full", "open"} {
			n.must(c.publish(nil, queue, "m"))
		}
		c.hasReceived("")
		c.receives("ack 1-2; nack 3; ack 4-4")
		n.holds("open", 2)
		if want := (counters.Counts{counters.Publish: 4, counters.Drop: 1, counters.Confirm: 3}); c.traffic != want {
			t.Errorf("the counts are %v, want %v", c.traffic, want)
		}
	})
}

func TestAnAlarmBlocksASessionEvenIfItsProtocolSkipsBegin(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "before")
		n.raiseAlarm()
		published := n.background(func() error { return errors.Join(c.publish(nil, "q", "m"), c.Barrier()) })
		c.hasReceived("blocked: low on disk")
		n.holds("q", 1)
		n.clearAlarm()
		published()
		c.receives("unblocked")
		n.holds("q", 2)
	})
}

func TestABlockedSessionEndsWithItsConnection(t *testing.T) {
	onNode(t, func(n *node) {
		c, reason := n.connect(), errors.New("closed by an operator")
		n.raiseAlarm()
		time.AfterFunc(time.Minute, func() { c.conn.Interrupt(reason) })
		if err := c.publishes.Begin(&Incoming{}, nil); !errors.Is(err, reason) {
			t.Errorf("Begin returned %v", err)
		}
	})
}

func TestOnlyATransactionThatHasBegunPassesAnAlarm(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.declare("q", nil)
		tx := c.deliveries.NewTransaction()
		n.must(c.publish(tx, "q", "first"))
		n.raiseAlarm()
		n.must(c.publish(tx, "q", "second"))
		n.must(c.Barrier())
		n.holds("q", 0)
		n.must(tx.Commit())
		n.holds("q", 2)
		c.receives("")

		published := n.background(func() error { return c.publish(tx, "q", "third") })
		c.hasReceived("blocked: low on disk")
		n.clearAlarm()
		published()
	})
}

func TestEveryWayOfPublishingMeetsEveryCheck(t *testing.T) {
	ways := map[string]func(n *node, c *client, body string) error{
		"a single message": func(n *node, c *client, body string) error {
			_, err := Send(n.Broker, c.Client(), messageFor("q", body))
			return err
		},
		"records": func(n *node, c *client, body string) error {
			ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
			defer cancel()
			wait := func(o *broker.Obstacle) error { return AwaitUntil(ctx, n.Broker, o) }
			records, err := NewPublisher(n.Broker, c.Client()).AdmitRecords(len(body), wait, nil)
			if err != nil {
				return err
			}
			defer records.Close()
			return records.Append(catalog.Topic{}, nil, kafkabatch.Batch(body), nil)
		},
	}
	for name, publish := range ways {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(n *node) {
				c, tooLarge := n.connect(), padded("m", maxMessageSize+1)
				c.declare("q", nil)
				n.refuses(publish(n, c, tooLarge), refusal.Precondition, "larger than configured max size")
				n.leaveDisk(1 << 20)
				n.refuses(publish(n, c, padded("m", 1<<20)), refusal.Unavailable, "the disk has no room")
				n.raiseAlarm()
				n.refuses(publish(n, c, tooLarge), refusal.Unavailable, "publishers are blocked: the node is low on disk")
				n.holds("q", 0)
			})
		})
	}
	onNode(t, func(n *node) {
		c := n.connect()
		c.fill("q", "m")
		n.refuses(c.publish(nil, "q", padded("m", maxMessageSize+1)), refusal.Precondition, "larger than configured max size")
		tx := c.deliveries.NewTransaction()
		n.must(c.publish(tx, "q", padded("m", 1<<20)))
		for i, step := range []func() error{tx.Commit, func() error { return errors.Join(c.publish(nil, "q", padded("m", 1<<20)), c.Barrier()) }} {
			n.leaveDisk(1 << 20)
			done := n.background(step)
			c.hasReceived("blocked: low on disk")
			n.holds("q", 1+i)
			n.clearAlarm()
			done()
			c.receives("unblocked")
		}
		n.holds("q", 3)
	})
}

func TestAwaitUntilGoesOnWhenTheAlarmClears(t *testing.T) {
	onNode(t, func(n *node) {
		n.raiseAlarm()
		time.AfterFunc(time.Minute, n.clearAlarm)
		began := time.Now()
		n.must(n.AwaitAdmission(func(o *broker.Obstacle) error { return AwaitUntil(n.t.Context(), n.Broker, o) }))
		if waited := time.Since(began); waited < time.Minute || waited > time.Minute+pollEvery {
			t.Errorf("it waited for %v", waited)
		}
	})
}

func TestDiskSpaceIsReleasedWhenALargeMessageCannotBeRouted(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		n.leaveDisk(3 << 20)
		m := messageFor("q", padded("m", 1<<20))
		m.Exchange = []byte("missing")
		_, err := c.publishes.PublishParsed(&Incoming{}, nil, m, &message.Properties{})
		n.refuses(err, refusal.NotFound, "no exchange")
		c.Submit()
		_, err = Send(n.Broker, c.Client(), messageFor("q", padded("m", 1<<20)))
		n.must(err)
	})
}

func TestMemoryThatASessionHeldIsFreedWithIt(t *testing.T) {
	onNode(t, func(n *node) {
		first, second := n.connect(), n.connect()
		n.refuses(first.publishes.Hold(&Incoming{}, 1<<39), refusal.Precondition, "this connection's open transactions")
		var in Incoming
		n.refuses(second.publishes.Hold(&in, 2<<20), refusal.Precondition, "half of the memory watermark")
		_ = second.publishes.Hold(&in, 0)
		first.close()
		n.must(second.publishes.Hold(&in, 2<<20))
	})
}

func TestAPublishAllocatesNothing(t *testing.T) {
	onNode(t, func(n *node) {
		c, m, properties := n.connect(), messageFor("q", "m"), &message.Properties{}
		c.declare("q", nil)
		var in Incoming
		publish := func() {
			n.must(c.publishes.Begin(&in, nil))
			_, err := c.publishes.PublishParsed(&in, nil, m, properties)
			n.must(err)
		}
		if allocations := testing.AllocsPerRun(1000, publish); allocations > 0 { // the batch's growth rounds down to none
			t.Errorf("a publish makes %v allocations", allocations)
		}
	})
}

func TestOnlyPropertiesThatConsumersCanReadAreStored(t *testing.T) {
	onNode(t, func(n *node) {
		c := n.connect()
		c.declare("q", nil)
		if _, err := c.publishes.Publish(nil, &message.Message{Key: []byte("q"), Properties: []byte{0x10}}); !refusal.Is(err, refusal.Precondition) {
			t.Errorf("properties that are cut short gave %v", err)
		}
		_, err := c.publishes.Publish(nil, &message.Message{Key: []byte("q")})
		n.must(errors.Join(err, c.Barrier()))
		found, err := c.Client().Get("q", true, func(d *shard.Delivery, remaining int) {
			if err := new(message.Properties).Parse(d.Properties); err != nil || remaining != 0 {
				t.Errorf("a message that had none is delivered with %q (%v), before %d more", d.Properties, err, remaining)
			}
		})
		if !found || err != nil {
			t.Errorf("found: %v, %v", found, err)
		}
	})
}
