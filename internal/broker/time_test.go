package broker_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These run in virtual time, so they can say when a thing happens.

func (r *rig) declareWith(name string, arguments fieldtable.Table) {
	r.t.Helper()
	_, _, err := r.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: arguments})
	must(r.t, err)
}

// put publishes a persistent message with headers and, unless it is empty, an expiration.
func (r *rig) put(queue string, id uint64, headers fieldtable.Table, expiration string) {
	r.t.Helper()
	raw := []byte{0x10, 0, 2}
	if expiration != "" {
		raw = fieldtable.AppendShortstr([]byte{0x11, 0, 2}, expiration)
	}
	m := message.Message{Key: []byte(queue), Properties: message.WithHeaders(raw, headers), Body: bodyOf(id, 8)}
	var properties message.Properties
	must(r.t, properties.Parse(m.Properties))
	_, err := r.Publish(&r.batch, &m, &properties, 0)
	must(r.t, err)
	must(r.t, r.flush())
}

func (r *rig) expectReady(queue string, want int) {
	r.t.Helper()
	synctest.Wait()
	if _, counts, err := r.DeclareQueue(catalog.QueueSpec{Name: queue, Passive: true}); err != nil || counts.Ready != want {
		r.t.Fatalf("%s has %+v, %v; want %d ready", queue, counts, err, want)
	}
}

// crash cuts the power, and starts a broker again some time later.
func (r *rig) crash(downtime time.Duration) *rig {
	r.t.Helper()
	disk := r.broker.Options().FS.(*crashfs.FS).Crash(rand.New(rand.NewPCG(1, 2)))
	_ = r.broker.Close()
	time.Sleep(downtime)
	return openRig(r.t, testOptions(disk, tiny))
}

func TestADelayOfYearsSurvivesAndIsOnTime(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const delay = 30 * 365 * 24 * time.Hour
		r := openRig(t, testOptions(disk, tiny))
		r.declare("q", true)
		due := time.Now().Add(delay)
		r.put("q", 0, args("x-deliver-after", delay), "")
		for time.Until(due) > 5*time.Second {
			r = r.crash(time.Until(due) * 9 / 10)
			r.expectReady("q", 0)
		}
		defer r.close()
		r.put("q", 1, args("x-deliver-after", time.Hour), "")
		time.Sleep(time.Until(due))
		r.expectReady("q", 0)
		time.Sleep(8 * time.Millisecond)
		r.expectReady("q", 1)
		r.drain("q", 0, 1)
	})
}

func TestMessagesOfEqualDelayKeepTheirOrder(t *testing.T) {
	for _, downtime := range []time.Duration{0, time.Hour} {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			r.declare("q", true)
			const messages = 1500
			for id := range uint64(messages) {
				r.put("q", id, args("x-deliver-after", 10*time.Second), "")
				time.Sleep(time.Duration(id%3) * time.Millisecond)
			}
			r = r.crash(downtime)
			defer r.close()
			r.drain("q", 0, messages)
		})
	}
}

func TestExpiryGoesOnAfterARestartWithNobodyLooking(t *testing.T) {
	for _, clean := range []bool{false, true} {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			r.declare("graveyard", true)
			r.declareWith("q", dying())
			r.put("q", 0, nil, "5000")
			if clean {
				r.close()
			}
			r = r.crash(4 * time.Second)
			defer r.close()
			time.Sleep(time.Second)
			r.expectReady("graveyard", 0)
			time.Sleep(time.Millisecond)
			r.expectReady("graveyard", 1)
		})
	}
}

func TestAnIDIsRememberedForAnHourByDefault(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		r.declareWith("q", args("x-message-deduplication", true))
		id := args("x-deduplication-header", "order-1")
		r.put("q", 0, id, "")
		r = r.crash(time.Hour - time.Second)
		defer r.close()
		r.put("q", 7, id, "")
		time.Sleep(2 * time.Second)
		r.put("q", 1, id, "")
		r.expectReady("q", 2)
		r.drain("q", 0, 2)
	})
}

func TestAQuorumQueueGivesConsumersHalfAnHourByDefault(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		for kind, want := range map[string]time.Duration{"quorum": 30 * time.Minute, "classic": 0} {
			r.declareWith(kind, args("x-queue-type", kind))
			r.put(kind, 0, nil, "")
			got := time.Duration(-1)
			_, err := r.Get(kind, false, func(d *shard.Delivery, _ int) { got = d.Timeout })
			must(t, err)
			if got != want {
				t.Errorf("the timeout of a %s queue is %v", kind, got)
			}
		}
	})
}

func TestEveryDroppedDeadLetterIsCountedByItsCause(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declareWith("full", args("x-max-length", 0, "x-overflow", "reject-publish"))
		cases := []struct {
			cause         drops.Cause
			exchange, key string
		}{{drops.TargetMissing, "absent", ""}, {drops.Unroutable, "amq.direct", ""}, {drops.Overflow, "", "full"}, {drops.Cycle, "", drops.Cycle.String()}}
		for i, c := range cases {
			r.declareWith(c.cause.String(), args("x-message-ttl", 0, "x-dead-letter-exchange", c.exchange, "x-dead-letter-routing-key", c.key))
			r.fill("", c.cause.String(), 0, i+1, 8)
		}
		synctest.Wait()
		for i, c := range cases {
			if got := r.broker.FailedMoves(c.cause); got != int64(i+1) {
				t.Errorf("%v: %d drops, want %d", c.cause, got, i+1)
			}
		}
	})
}
