package simulation

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/salvage"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A restoredBackup is a lone node's data directory, with the messages that were confirmed before the backup began.
type restoredBackup struct {
	disk      *crashfs.FS
	dir       string
	confirmed map[string][]id
	answered  []int // Kafka's transactions
}

func (tr *traffic) confirmedSoFar() map[string][]id {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return maps.Clone(tr.confirmed)
}

// backUp takes a backup through a node, and restores it.
func (tr *traffic) backUp(ctx context.Context, b *broker.Broker) (c restoredBackup, _ error) {
	c = restoredBackup{crashfs.New(), dataDir, tr.confirmedSoFar(), tr.kafka.Answered()}
	pinned, err := backup.Begin(ctx, b, "test")
	if err != nil {
		return c, err
	}
	defer pinned.Close()
	time.Sleep(tr.upTo(time.Second))
	var file bytes.Buffer
	if err := pinned.Write(ctx, &file); err != nil {
		return c, err
	}
	if _, err := backup.Restore(c.disk, c.dir, &file, "the backup"); err != nil {
		tr.t.Errorf("a backup cannot be restored: %v", err)
	}
	return c, nil
}

// verifyAll is for the queues that no consumer has been taking from.
func (tr *traffic) verifyAll(c restoredBackup) {
	tr.verify(c, longestDelay, "ledger", "copy", "stream", "graveyard", "debit", "credit", "later")
}

// verify starts a node on a copy, and after a while accounts for the messages of some queues.
func (tr *traffic) verify(c restoredBackup, after time.Duration, queues ...string) {
	b, err := broker.Open(broker.Options{
		FS: c.disk, DataDir: c.dir, Logger: slog.New(slog.DiscardHandler), Sizes: tiny, MemoryWatermark: math.MaxInt64, DiskFreeLimit: 1,
	})
	if err != nil {
		tr.t.Errorf("a copy does not open: %v", err)
		return
	}
	s := serve(context.Background(), b)
	defer func() {
		if err := s.close(); err != nil {
			tr.t.Error(err)
		}
	}()
	time.Sleep(after)
	var held map[string][]delivery
	reader, err := connect(s)
	if err == nil {
		held, err = reader.takeAll(queues...)
	}
	if err != nil {
		tr.t.Errorf("a copy gives %v", err)
		return
	}
	for queue, got := range held {
		entered := cmp.Or(map[string]string{"graveyard": "doomed"}[queue], queue)
		tr.account("a copy of "+queue, c.confirmed[entered], got, nil, 0)
	}
	tr.checkOrder("a copy of ledger", held["ledger"])
	tr.checkOrder("a copy of stream", held["stream"])
	tr.checkTransactions(held)
	if err := tr.kafka.Check(func() []*broker.Broker { return []*broker.Broker{b} }, c.answered); err != nil {
		tr.t.Errorf("in a copy: %v", err)
	}
}

// Transactions, dead letters and whole queues are on their way between shards meanwhile.
func TestABackupOfABusyClusterIsConsistent(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		tr := w.startTraffic()
		defer tr.end()
		var copies []restoredBackup
		for round := range uint32(5) {
			time.Sleep(500 * time.Millisecond)
			w.must(pick(w, w.up()).relocateQueues(1+round%3, 1+(round+1)%3))
			time.Sleep(w.upTo(30 * time.Millisecond))
			c, err := tr.backUp(w.t.Context(), pick(w, w.up()).broker())
			w.must(err)
			copies = append(copies, c)
		}
		tr.check()
		for _, c := range copies {
			tr.verifyAll(c)
		}
	})
}

// One leader hears of the backup's next step late, while transactions go on between it and another.
func TestABackupIsOfOneMomentHoweverFarApartItsShardsArePinned(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("debit")
		w.declare("credit")
		late := w.leaderOf("credit")
		asker := w.other(late, w.leaderOf("debit"))
		tr := w.newTraffic()
		tr.startKafkaTransactions(4, time.Millisecond)
		for range 6 {
			tr.runClient(tr.transact)
		}
		defer tr.end()
		for wait := time.Duration(0); wait < 14*time.Millisecond; wait += time.Millisecond {
			time.AfterFunc(wait, func() { w.net.Cut(asker.name, late.name) })
			time.AfterFunc(300*time.Millisecond, w.net.Heal)
			c, err := tr.backUp(w.t.Context(), asker.broker())
			w.must(err)
			tr.verify(c, 0, "debit", "credit")
			time.Sleep(300 * time.Millisecond)
		}
	})
}

func TestABackupNeedsEveryShard(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.all()[1].powerOff()
		w.all()[2].powerOff()
		if pinned, err := backup.Begin(w.t.Context(), w.all()[0].broker(), "test"); !refusal.Is(err, refusal.Unavailable) {
			t.Errorf("a node without its majority gives %v and %v", pinned, err)
		}
	})
}

func TestAMemberCanBeSalvagedAsASingleNode(t *testing.T) {
	simulate(t, 2, 3, func(w *world) {
		tr := w.startTraffic()
		time.Sleep(3 * time.Second)
		w.must(w.all()[0].relocateQueues(1, 2))
		time.Sleep(3 * time.Second)
		tr.end()
		time.Sleep(time.Second) // for the followers
		for i, m := range w.all() {
			m.powerOff()
			if i == 0 {
				w.must(m.disk.FlipBit(dataDir+"/member", 30, 1))
			}
		}
		for i, m := range w.all() {
			report, err := salvage.Run(salvage.Options{FS: m.disk, Dir: dataDir, SalvageInto: "/saved"})
			w.must(err)
			if !report.Member || len(report.Touched) > 0 || (len(report.Damage) == 1) != (i == 0) {
				t.Errorf("%s has %+v", m.name, report)
			}
			tr.verifyAll(restoredBackup{m.disk, "/saved", tr.confirmedSoFar(), tr.kafka.Answered()})
		}
	})
}
