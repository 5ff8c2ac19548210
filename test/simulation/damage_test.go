package simulation

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func TestJumpsOfTheClockCostNoLeaseLeaderOrMessage(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders", "x-expires", 600_000)
		leader, ids := w.leaderOf("orders"), []id{}
		for i, by := range []time.Duration{1000 * time.Hour, -2000 * time.Hour, 1000 * time.Hour} {
			clock.Jump(by)
			defer clock.Jump(-by)
			for range 20 {
				time.Sleep(100 * time.Millisecond)
				for _, m := range w.all() {
					w.want(m.name+"'s lease", m.node().Leased(), "true")
				}
			}
			ids = append(ids, w.other(leader).fill("orders", uint32(i+1), 50)...)
			w.want("the leader", w.leaderOf("orders").name, leader.name)
		}
		w.wantQueue("orders", ids)
	})
}

// files returns the size of each file under a directory that is not empty.
func (m *machine) files(dir string, sizes map[string]int) map[string]int {
	names, _ := m.disk.List(path.Join(dataDir, dir)) // a file has none
	for _, name := range names {
		name = path.Join(dir, name)
		if content, _ := vfs.ReadFile(m.disk, path.Join(dataDir, name)); len(content) > 0 {
			sizes[name] = len(content)
		}
		m.files(name, sizes)
	}
	return sizes
}

// Only a member that no longer knows who it is refuses to start. With any other damage it serves all that it had.
func TestAFlippedBitInEachKindOfAMembersFiles(t *testing.T) {
	for _, kind := range []string{"member", "carry", "catalog/manifest", "shard-*/manifest", "log/*.wal", "reserve"} {
		simulate(t, 1, 3, func(w *world) {
			w.declare("orders")
			m := w.other()
			ids := m.fill("orders", 1, 500)
			time.Sleep(3 * time.Second)
			if kind == "reserve" { // which a node has no need to sync, so the cut could take it
				reserve, err := m.disk.OpenWrite(path.Join(dataDir, kind))
				w.must(err)
				w.must(errors.Join(reserve.Sync(), reserve.Close(), m.disk.SyncDir(dataDir)))
			}
			m.powerOff()
			var flipped bool
			for name, size := range m.files("", map[string]int{}) {
				if matches, _ := path.Match(kind, name); matches {
					w.must(m.disk.FlipBit(path.Join(dataDir, name), int64(size/2), 0))
					flipped = true
				}
			}
			if !flipped {
				w.t.Fatalf("there is no %s", kind)
			}
			if kind == "member" {
				if reason := m.startFailure(); !strings.Contains(reason, path.Join(dataDir, kind)) {
					t.Errorf("with its identity damaged: %s", reason)
				}
			} else {
				w.must(m.start())
				w.awaitHealth()
				m.makeLeaderOf("orders")
			}
			w.wantQueue("orders", ids)
		})
	}
}

// A stalledSink takes nothing.
type stalledSink struct{}

func (stalledSink) Started(*shard.Consumer)      {}
func (stalledSink) Ready() bool                  { return true }
func (stalledSink) Deliver(*shard.Delivery) bool { return false }
func (stalledSink) Flush()                       {}
func (stalledSink) Cancelled()                   {}

func TestALeaderSendsOnlySoMuchToConsumersThatTakeNothing(t *testing.T) {
	simulate(t, 1, 2, func(w *world) {
		const messages, share = 20, 16 // of a mebibyte each
		leader := w.up()[0]
		c := leader.connect()
		_, err := c.declare(amqpwire.QueueDeclare{Queue: "bulk"}) // no other node has a replica, so it is sent whole messages
		w.must(err)
		for range messages {
			c.publishContent("", "bulk", []byte{0, 0}, make([]byte, bufferquota.Bulk))
			w.must(c.confirm())
		}
		owner, err := asOwner(w.other(leader).connect().broker)
		w.must(err)
		c.broker.Alarms().SetMemoryWatermark(8 * share << 20)
		var cancels []func() error
		crowd := func() {
			for range messages {
				cancel, err := owner.Consume("bulk", shard.Subscription{}, stalledSink{})
				w.must(err)
				cancels = append(cancels, cancel)
			}
			time.Sleep(time.Second)
			ready, err := c.count("bulk")
			w.must(err)
			w.want("the messages left", ready, fmt.Sprint(messages-share))
		}
		crowd()
		for _, cancel := range cancels {
			w.must(cancel())
		}
		crowd()
	})
}
