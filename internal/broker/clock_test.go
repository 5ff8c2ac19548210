package broker_test

import (
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

const aYear = 365 * 24 * time.Hour

// jump sets the wall clock until the test ends, and gives the broker the time to notice.
func (r *rig) jump(by time.Duration) {
	clock.Jump(by)
	r.t.Cleanup(func() { clock.Jump(-by) })
	time.Sleep(2 * tiny.Tick)
}

// Each of these leaves one message ready in "out" in an hour.
var inAnHour = map[string]func(*rig){
	"a delay": func(r *rig) { r.put("out", 0, args("x-deliver-after", time.Hour), "") },
	"an expiration": func(r *rig) {
		r.declareWith("in", args("x-dead-letter-exchange", "", "x-dead-letter-routing-key", "out"))
		r.put("in", 0, nil, "3600000")
	},
	"a queue's time to live": func(r *rig) {
		r.declareWith("in", args("x-dead-letter-exchange", "", "x-dead-letter-routing-key", "out", "x-message-ttl", time.Hour))
		r.put("in", 0, nil, "")
	},
}

func TestMessagesGoByTheClockHoweverItJumps(t *testing.T) {
	for name, begin := range inAnHour {
		for _, jumps := range [][]time.Duration{{time.Hour}, {-aYear, aYear + time.Hour}, {59 * time.Minute, -2 * time.Hour, 121 * time.Minute}} {
			t.Run(name, func(t *testing.T) {
				onDisk(t, func(t *testing.T, disk *crashfs.FS) {
					r := openRig(t, testOptions(disk, tiny))
					defer func() { r.close() }()
					r.declare("out", true)
					begin(r)
					for i, by := range jumps {
						r.expectReady("out", 0)
						if i == 1 {
							r = r.crash(0)
						}
						r.jump(by)
					}
					r.expectReady("out", 1)
					r.jump(-aYear)
					r.drain("out", 0, 1)
					r.expectReady("out", 0)
				})
			})
		}
	}
}

func TestAShortDelayIsOnTimeAfterAJump(t *testing.T) {
	for _, by := range []time.Duration{aYear, -aYear} {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			defer r.close()
			r.declare("q", true)
			r.put("q", 0, args("x-deliver-after", 2*aYear), "")
			r.jump(by)
			r.put("q", 1, args("x-deliver-after", time.Second), "")
			time.Sleep(time.Second - time.Millisecond)
			r.expectReady("q", 0)
			time.Sleep(10 * time.Millisecond)
			r.expectReady("q", 1)
		})
	}
}

func TestAJumpDeletesNoQueueThatWasJustUsed(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declareWith("q", args("x-expires", time.Second))
		r.put("q", 0, nil, "")
		r.jump(aYear)
		time.Sleep(900 * time.Millisecond)
		if len(r.broker.Catalog().Queues()) != 1 {
			t.Fatal("the queue went early")
		}
		time.Sleep(200 * time.Millisecond)
		if len(r.broker.Catalog().Queues()) != 0 {
			t.Error("the queue did not go")
		}
	})
}

func TestAStreamAgesByTheClockAndKeepsItsOffsets(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declareWith("s", args("x-queue-type", "stream", "x-max-age", "1h"))
		startsAt := func(want uint64) {
			t.Helper()
			got, err := r.take("s", 1, shard.Subscription{Cursor: &shard.Cursor{Start: shard.AtOffset}})
			must(t, err)
			if got[0].id != want || got[0].offset != want {
				t.Fatalf("the stream starts with %+v, not at %d", got[0], want)
			}
		}
		r.fill("", "s", 0, 10, 100)
		r.jump(-aYear)
		r.fill("", "s", 10, 10, 100)
		r.jump(aYear + 59*time.Minute)
		startsAt(0)
		r.jump(2 * time.Minute)
		r.fill("", "s", 20, 10, 100)
		startsAt(20)
	})
}
