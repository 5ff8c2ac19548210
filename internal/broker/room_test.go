package broker_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These are about a disk that is short. They have the default sizes and limit, all divided by 256.

const smallDisk, smallLimit = 2400 << 10, 1 << 20

var small = broker.Sizes{Segment: 64 << 10, Checkpoint: 256 << 10, Flush: 64 << 10, Cache: 128 << 10, Block: 1 << 10, Reserve: 256 << 10, Tick: tiny.Tick}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

// A cramped is a rig on a small disk.
type cramped struct {
	*rig
	disk     *crashfs.FS
	capacity int64
	log      lockedBuffer
}

func onSmallDisk(t *testing.T, test func(*testing.T, *cramped)) {
	t.Helper()
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		c := &cramped{disk: disk, capacity: smallDisk}
		disk.SetCapacity(c.capacity)
		c.open(t)
		defer func() { c.close() }()
		c.declare("graveyard", true)
		rest()
		test(t, c)
	})
}

func (c *cramped) open(t *testing.T) {
	options := testOptions(c.disk, small)
	options.DiskFreeLimit, options.Logger = smallLimit, slog.New(slog.NewTextHandler(&c.log, nil))
	c.rig = openRig(t, options)
}

func (c *cramped) free() int64 {
	free, err := c.disk.FreeSpace(dataPath)
	must(c.t, err)
	return free
}

// fillDisk is another program, which takes every byte that is free.
func (c *cramped) fillDisk() {
	c.capacity -= c.free()
	c.disk.SetCapacity(c.capacity)
}

func (c *cramped) freeDisk() {
	c.capacity = 1 << 40
	c.disk.SetCapacity(c.capacity)
}

// powerCut restarts the broker, on a disk that has been filled meanwhile.
func (c *cramped) powerCut() {
	c.disk = c.disk.Crash(rand.New(rand.NewPCG(1, 2)))
	_ = c.broker.Close()
	c.fillDisk()
	c.open(c.t)
}

func (c *cramped) expectLogged(text string) {
	c.t.Helper()
	c.log.Lock()
	defer c.log.Unlock()
	if !strings.Contains(c.log.text.String(), text) {
		c.t.Errorf("the log does not say %q:\n%s", text, &c.log.text)
	}
}

// stall leaves most of so many dead letters of q waiting for disk.
func (c *cramped) stall(n int, durable, exclusive bool) {
	c.t.Helper()
	_, _, err := c.DeclareQueue(catalog.QueueSpec{Name: "q", Durable: durable, Exclusive: exclusive, Arguments: dying("x-message-ttl", 2*time.Second)})
	must(c.t, err)
	c.fill("", "q", 0, n, 50)
	rest()
	c.fillDisk()
	time.Sleep(2 * time.Second)
	if moved := c.declare("graveyard", true).Ready; moved == 0 || moved > n/2 {
		c.t.Fatalf("%d of %d dead letters were moved on a full disk", moved, n)
	}
}

func (c *cramped) delay(exchange, key string, n, size int, headers fieldtable.Table) {
	c.t.Helper()
	for id := range uint64(n) {
		m := message.Message{Exchange: []byte(exchange), Key: []byte(key), Properties: message.WithHeaders([]byte{0x10, 0, 2}, headers), Body: bodyOf(id, size)}
		var properties message.Properties
		must(c.t, properties.Parse(m.Properties))
		_, err := c.Publish(&c.batch, &m, &properties, 0)
		must(c.t, err)
		if id%20 == 0 {
			must(c.t, c.flush())
		}
	}
	must(c.t, c.flush())
}

func TestDeadLettersDoNotFillTheDiskThroughTheAlarm(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n = 8000
		c.declareWith("q", dying("x-message-ttl", 2*time.Second))
		c.fill("", "q", 0, n, 50)
		time.Sleep(3 * time.Second)
		if free := c.free(); free < smallLimit*3/4 || c.broker.Alarms().Current() == nil {
			t.Errorf("%d bytes are free, and the alarm is %v", free, c.broker.Alarms().Current())
		}
		c.expectLogged("wait for disk space")
		c.drain("graveyard", 0, n)
		rest()
		if c.broker.Alarms().Current() != nil {
			t.Errorf("the alarm stays, with %d bytes free", c.free())
		}
	})
}

func TestAnExchangeThatMultipliesDeadLettersDoesNotFillTheDisk(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n, queues = 500, 30
		for i := range queues {
			c.declare(fmt.Sprint(i), true)
			must(t, c.Bind(catalog.Binding{Source: "amq.fanout", Destination: fmt.Sprint(i)}))
		}
		c.declareWith("q", args("x-dead-letter-exchange", "amq.fanout", "x-message-ttl", 2*time.Second))
		c.fill("", "q", 0, n, 50)
		time.Sleep(3 * time.Second)
		if free := c.free(); free < smallLimit*3/4 {
			t.Errorf("%d bytes are free", free)
		}
		c.freeDisk()
		for i := range queues {
			c.drain(fmt.Sprint(i), 0, n)
			c.expectReady(fmt.Sprint(i), 0)
		}
	})
}

func TestConsumingFreesADiskThatAnotherProgramHasFilled(t *testing.T) {
	for _, restart := range []bool{false, true} {
		onSmallDisk(t, func(t *testing.T, c *cramped) {
			const n = 6000
			c.stall(n, true, false)
			if restart {
				c.powerCut()
			}
			c.drain("graveyard", 0, n)
			rest()
			if c.free() < n*50 {
				t.Errorf("only %d bytes have been freed", c.free())
			}
		})
	}
}

func TestAShortDiskGetsBackTheSegmentOfTheLastCheckpoint(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		c.fill("", "graveyard", 0, 1, 200<<10) // which outgrows its segment
		must(t, c.broker.Checkpoint())
		c.fillDisk()
		time.Sleep(5 * time.Second)
		if paths, size := filesIn(t, c.disk, "log", ".wal"); size > 2*small.Segment {
			t.Errorf("the log still has %d bytes, in %v", size, paths)
		}
	})
}

func TestConsumersGoOnWhileAnotherProgramTakesAllThatTheyFree(t *testing.T) {
	onSmallDisk(t, func(_ *testing.T, c *cramped) {
		const n, step = 6000, 20
		c.stall(n, true, false)
		for first := uint64(0); first < n; first += step {
			c.drain("graveyard", first, step)
			time.Sleep(small.Tick / 4)
			c.fillDisk()
		}
	})
}

func TestDelayedMessagesFallDueOnAFullDisk(t *testing.T) {
	onSmallDisk(t, func(_ *testing.T, c *cramped) {
		const n = 2000
		c.declare("later", true)
		c.delay("", "later", n, 200, args("x-deliver-after", 6*time.Second))
		c.stall(2000, true, false) // and nobody consumes these
		time.Sleep(5 * time.Second)
		c.drain("later", 0, n)
		c.expectReady("later", 0)
	})
}

func TestDeadLettersThatWaitForDiskAreShownAsHeld(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n = 6000
		c.stall(n, true, false)
		q := c.broker.Catalog().Queue(broker.DefaultVhost, "q")
		waiting, s := n-c.declare("graveyard", true).Ready, c.broker.Serving(q)
		if one, _ := s.Inspect(q.ID); one.Held != waiting || s.InspectAll()[q.ID] != one {
			t.Errorf("%d wait, but it shows %+v, and among all %+v", waiting, one, s.InspectAll()[q.ID])
		}
		if page, err := inspect.Peek(c.Client, "q", inspect.PeekQuery{State: apitypes.Unacked, Limit: 10}); err != nil || page.Scanned != 0 {
			t.Errorf("a peek for unacked messages gives %+v, %v", page, err)
		}
	})
}

func TestAPurgeOnAFullDiskLosesNoDeadLetter(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n = 6000
		c.stall(n, true, false)
		c.fill("", "q", n, 10, 50)
		began := time.Now()
		if purged, err := c.Purge("q"); err != nil || purged != 10 || time.Since(began) > time.Second {
			t.Fatalf("purged %d in %v: %v", purged, time.Since(began), err)
		}
		c.drain("graveyard", 0, n)
		time.Sleep(3 * time.Second)
		c.expectReady("graveyard", 0)
	})
}

func TestAPurgeTakesRetriesThatWaitForDisk(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n = 2000
		c.declareWith("q", args("x-delayed-retry-min", time.Second))
		c.fill("", "q", 0, n, 200)
		rest()
		c.fillDisk()
		time.Sleep(time.Second)
		got, err := c.take("q", n, shard.Subscription{})
		must(t, err)
		for i := 0; i < n; i += 2 { // so that no pack is freed
			c.Settle(&c.batch, got[i].receipt, shard.Failed)
		}
		c.Submit(&c.batch)
		rest()
		c.expectLogged("wait for disk space")
		if purged, err := c.Purge("q"); err != nil || purged != n/2 {
			t.Fatalf("purged %d: %v", purged, err)
		}
		c.freeDisk()
		time.Sleep(2 * time.Second)
		_, counts, err := c.DeclareQueue(catalog.QueueSpec{Name: "q", Passive: true})
		if err != nil || counts != (shard.Counts{}) {
			t.Errorf("q has %+v, %v", counts, err)
		}
	})
}

func TestANodeStartsOnADiskThatFilledWhileItWasDown(t *testing.T) {
	for _, clean := range []bool{false, true} {
		onSmallDisk(t, func(t *testing.T, c *cramped) {
			const n = 1400
			c.declare("q", true)
			c.fill("", "q", 0, n, 300)
			if clean {
				c.close()
				c.fillDisk()
				c.open(t)
			} else {
				c.powerCut()
			}
			c.drain("q", 0, n)
			rest()
			if c.free() < n*300/2 {
				t.Errorf("only %d bytes have been freed", c.free())
			}
		})
	}
}

func TestCompactionFreesAFullDisk(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n = 2400
		c.declare("q", true)
		c.fill("", "q", 0, n, 400)
		rest()
		c.fillDisk()
		time.Sleep(time.Second)
		got, err := c.take("q", n, shard.Subscription{})
		must(t, err)
		for i, d := range got {
			if i%3 != 0 {
				c.Settle(&c.batch, d.receipt, shard.Acked)
			}
		}
		c.Submit(&c.batch)
		rest()
		if c.free() < n*400/2 {
			t.Errorf("only %d bytes have been freed", c.free())
		}
	})
}

func TestADiskTooSmallForTheReserveLosesItsAlarm(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		c := &cramped{disk: disk, capacity: smallLimit + small.Reserve}
		disk.SetCapacity(c.capacity)
		c.open(t)
		defer c.close()
		c.declare("q", true)
		n := 0
		for ; c.broker.Alarms().Current() == nil; n += 10 {
			c.fill("", "q", uint64(n), 10, 400)
		}
		rest()
		c.drain("q", 0, n)
		rest()
		if n == 0 || c.broker.Alarms().Current() != nil {
			t.Errorf("after %d messages the alarm is %v", n, c.broker.Alarms().Current())
		}
	})
}

func TestADeletionOnAFullDiskLosesNoDeadLetter(t *testing.T) {
	const n = 4000
	deleteIt := func(c *cramped) {
		c.fill("", "q", n, 10, 50)
		if deleted, err := c.DeleteQueue("q", false, false); err != nil || deleted != 10 {
			c.t.Fatalf("deleted %d: %v", deleted, err)
		}
	}
	for name, way := range map[string]struct {
		durable, exclusive bool
		delete             func(*cramped)
	}{
		"durable":     {durable: true, delete: deleteIt},
		"not durable": {delete: deleteIt},
		"then a power cut": {durable: true, delete: func(c *cramped) {
			deleteIt(c)
			c.powerCut()
		}},
		"exclusive": {exclusive: true, delete: func(c *cramped) {
			must(c.t, c.Close())
			var err error
			c.user, err = connect(c.broker)
			must(c.t, err)
		}},
		"unused": {durable: true, delete: func(c *cramped) {
			must(c.t, c.govern("q", args("expires", 100)))
			rest()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onSmallDisk(t, func(t *testing.T, c *cramped) {
				c.stall(n, way.durable, way.exclusive)
				way.delete(c)
				if c.broker.Catalog().Queue(broker.DefaultVhost, "q") != nil {
					t.Fatal("the queue is still there")
				}
				time.Sleep(3 * time.Second)
				c.drain("graveyard", 0, n-1)
				_, err := c.Get("graveyard", true, func(d *shard.Delivery, _ int) {
					var properties message.Properties
					must(t, properties.Parse(d.Properties))
					from, _ := properties.Headers.Get("x-last-death-queue")
					reason, _ := properties.Headers.Get("x-last-death-reason")
					if string(from.Data) != "q" || string(reason.Data) != "expired" {
						t.Errorf("the last died in %q for the reason %q", from.Data, reason.Data)
					}
				})
				must(t, err)
				time.Sleep(3 * time.Second)
				c.expectReady("graveyard", 0)
				if queues := c.broker.Catalog().QueuesIn(broker.DefaultVhost); len(queues) != 1 {
					t.Errorf("these queues are left: %v", queues)
				}
			})
		})
	}
}

func TestAnOperatorCanDeleteTheDeadLettersOfADeletedQueue(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, c *cramped) {
		const n = 6000
		c.stall(n, true, false)
		_, err := c.DeleteQueue("q", false, false)
		must(t, err)
		rest()
		remnant, waiting := c.broker.Catalog().QueuesIn(broker.DefaultVhost)[0], n-c.declare("graveyard", true).Ready
		if state, _ := c.broker.Inspect(remnant); state.Held != waiting {
			t.Errorf("%s holds %d, want %d", remnant, state.Held, waiting)
		}
		if _, err := c.DeleteQueue(remnant.Name, false, true); err == nil {
			t.Error("it counts as empty")
		}
		if deleted, err := c.DeleteQueue(remnant.Name, false, false); err != nil || deleted != waiting {
			t.Errorf("deleted %d, want %d: %v", deleted, waiting, err)
		}
		rest()
		if c.free() < n*50/2 {
			t.Errorf("only %d bytes have been freed", c.free())
		}
	})
}
