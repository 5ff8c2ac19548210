package simulation

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These are about what a cluster does by itself on disks that are short.

const smallDisk, smallLimit = 8 << 20, 4 << 20

// onSmallDisks runs a test on three nodes that would keep more for an absent one than their disks can take.
func onSmallDisks(t *testing.T, test func(*world)) {
	simulate(t, 1, 0, func(w *world) {
		for range 3 {
			m := w.add()
			m.resize(smallDisk)
			m.adjust = func(o *broker.Options) {
				o.DiskFreeLimit, o.MemoryWatermark, o.Sizes.Retain, o.Sizes.Reserve = smallLimit, 1<<40, 8<<20, 1<<20
			}
			w.must(m.start())
		}
		w.awaitHealth()
		test(w)
	})
}

func (m *machine) freeDisk() int64 {
	free, err := m.disk.FreeSpace(dataDir)
	m.must(err)
	return free
}

// leaveFree shrinks the disk as if another program had taken the rest of it.
func (m *machine) leaveFree(bytes int64) { m.resize(m.capacity - m.freeDisk() + bytes) }

// load publishes so many messages of 4 KiB to q.
func (m *machine) load(n int) {
	c := m.connect()
	for i := range n {
		c.publishContent("", "q", []byte{0x10, 0, 2}, make([]byte, 4<<10))
		if i%10 == 9 {
			m.must(c.confirm())
		}
	}
	m.must(c.close())
}

func (m *machine) count(queue string) int {
	m.t.Helper()
	c := m.connect()
	n, err := c.count(queue)
	m.must(err)
	m.must(c.close())
	return n
}

func TestEntriesForAnAbsentNodeRaiseNoDiskAlarm(t *testing.T) {
	onSmallDisks(t, func(w *world) {
		w.declare("q", "x-max-length", 1)
		m := w.leaderOf("q")
		absent := w.other(m)
		absent.powerOff()
		time.Sleep(3 * time.Second)
		for range 40 {
			m.load(50)
			time.Sleep(100 * time.Millisecond)
			for _, up := range w.up() {
				if alarm := up.broker().Alarms().Current(); alarm != nil {
					w.t.Fatalf("%s is %s", up.name, alarm.Reason)
				}
			}
		}
		w.must(absent.start())
		w.awaitHealth()
	})
}

func TestAnAlarmGivesUpTheEntriesForAnAbsentNode(t *testing.T) {
	for name, raise := range map[string]func(*machine){
		"disk":   func(m *machine) { m.broker().Alarms().SetDiskFreeLimit(2 * ampleDisk) },
		"memory": func(m *machine) { m.broker().Alarms().SetMemoryWatermark(1) },
	} {
		t.Run(name, func(t *testing.T) {
			onSmallDisks(t, func(w *world) {
				for _, m := range w.all() {
					m.resize(ampleDisk)
				}
				w.declare("q", "x-max-length", 1)
				leader := w.leaderOf("q")
				absent := w.other(leader)
				absent.powerOff()
				time.Sleep(3 * time.Second)
				leader.load(1200)
				for _, m := range []*machine{w.other(leader), leader} {
					kept := func() bool {
						names, err := m.disk.List(dataDir + "/scratch")
						w.must(err)
						return len(names) > 0
					}
					w.want(m.name+" keeps entries", kept(), "true")
					raise(m)
					time.Sleep(time.Second)
					w.want(m.name+" still keeps entries", kept(), "false")
				}
				w.must(absent.start())
				w.awaitHealth()
			})
		})
	}
}

func TestDeadLettersGiveWayToAFollowersDiskAndOutliveTheirQueue(t *testing.T) {
	onSmallDisks(t, func(w *world) {
		w.declare("graveyard")
		w.declare("q", "x-message-ttl", 5000, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "graveyard")
		leader := w.leaderOf("q")
		ids := leader.fill("q", 1, 2500)
		time.Sleep(time.Second)
		full := w.other(leader)
		full.leaveFree(0)
		time.Sleep(20 * time.Second)
		if moved := leader.count("graveyard"); moved == 0 || moved > len(ids)/2 {
			w.t.Fatalf("%d of %d dead letters were moved", moved, len(ids))
		}
		w.awaitHealth() // so its log has room

		w.must(full.connect().call(&amqpwire.QueueDelete{Queue: "q"}))
		leader.powerOff()
		w.must(leader.start())
		full.resize(ampleDisk)
		w.await("dead letters", func() string {
			if queues := full.broker().Catalog().QueuesIn("/"); len(queues) > 1 {
				return queues[0].Name + " is still there"
			}
			return ""
		})
		w.wantQueue("graveyard", ids)
	})
}

func TestAMoveWaitsForRoomWhileItsQueueIsServed(t *testing.T) {
	onSmallDisks(t, func(w *world) {
		w.declare("q")
		m := w.leaderOf("q")
		m.load(450)
		q := m.broker().Catalog().Queue("/", "q")
		from := q.Shard()
		time.Sleep(time.Second)
		w.must(m.relocateQueues(from, from%3+1))
		time.Sleep(10 * time.Second)
		if alarm := m.broker().Alarms().Current(); alarm != nil || q.Shard() != from || m.count("q") != 450 {
			w.t.Fatalf("the queue is in shard %d, and the alarm is %v", q.Shard(), alarm)
		}
		for _, m := range w.all() {
			m.resize(ampleDisk)
		}
		time.Sleep(10 * time.Second)
		w.want("moved", q.Shard() != from, "true")
		w.want("messages", m.count("q"), "450")
	})
}

func TestAMoveIsUndoneWhenTheDiskFills(t *testing.T) {
	for _, kind := range []string{"quorum", "stream"} {
		onSmallDisks(t, func(w *world) {
			for _, m := range w.all() {
				m.resize(ampleDisk)
			}
			w.declare("q", "x-queue-type", kind)
			m := w.leaderOf("q")
			const n = 1500
			m.load(n)
			time.Sleep(2 * time.Second)
			q := m.broker().Catalog().Queue("/", "q")
			from, before := q.Shard(), m.freeDisk()

			var reads atomic.Int64
			m.disk.SetHook(func(op crashfs.Op) error {
				if op.Kind == crashfs.Read && reads.Add(1) == n/10 {
					go m.broker().Alarms().SetDiskFreeLimit(2 * ampleDisk)
				}
				return nil
			})
			w.must(m.relocateQueues(from, from%3+1))
			time.Sleep(10 * time.Second)
			if taken := before - m.freeDisk(); q.Shard() != from || reads.Load() < n/10 || taken > 1<<20 {
				w.t.Fatalf("after %d reads the %s is in shard %d, and its copy takes %d bytes", reads.Load(), kind, q.Shard(), taken)
			}
			w.want("messages while it waits", m.count("q"), "1500")

			m.broker().Alarms().SetDiskFreeLimit(smallLimit)
			time.Sleep(10 * time.Second)
			w.want("moved", q.Shard() != from, "true")
			w.want("messages", m.count("q"), "1500")
		})
	}
}
