package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var faultStride = flag.Int("fault.stride", 61, "the distance between the operations that are made to fail, and between flipped bits in fiftieths; 1 tries the most")

// A ledger is what a publisher and a consumer know of a queue whose messages are numbered from 0.
type ledger struct {
	sent, confirmed uint64
	taken, acked    uint64
}

// live uses a broker from its start to its stop, or to its first error.
func (l *ledger) live(disk vfs.FS) error {
	b, err := broker.Open(testOptions(disk, tiny))
	if err != nil {
		return err
	}
	u, err := connect(b)
	if err == nil {
		err = u.declareDurable("q")
	}
	for round := 0; round < 8 && err == nil; round++ {
		for range 15 {
			err = errors.Join(err, u.publish("", "q", bodyOf(l.sent, 400), true))
			l.sent++
		}
		err = errors.Join(err, u.flush())
		if err != nil {
			break
		}
		l.confirmed, l.taken = l.sent, l.taken+uint64(round%3*9)
		_, err = u.take("q", round%3*9, shard.Subscription{AutoAck: true})
		if err == nil {
			err = u.Sync()
		}
		if err == nil {
			l.acked = l.taken
			time.Sleep(time.Duration(round) * tiny.Tick)
		}
	}
	return errors.Join(err, b.Close())
}

// audit wants one run of whole messages, with all that was confirmed and not taken, and none that was acked.
func (l *ledger) audit(t *testing.T, disk vfs.FS) {
	t.Helper()
	r := openRig(t, testOptions(disk, tiny))
	defer r.close()
	got, err := r.take("q", r.declare("q", true).Ready, shard.Subscription{})
	must(t, err)
	must(t, l.judge(got))
}

func (l *ledger) judge(got []delivery) error {
	first := l.taken
	for i, d := range got {
		first = got[0].id
		if !d.intact || d.id != first+uint64(i) {
			return fmt.Errorf("delivery %d is %+v", i, d)
		}
	}
	if end := first + uint64(len(got)); first < l.acked || first > l.taken || end < l.confirmed || end > l.sent {
		return fmt.Errorf("the queue has %d to %d, after %+v", first, end, *l)
	}
	return nil
}

// An operation fails for the k-th time, or from then on, in a node's first life or its second. The node goes
// on or stops with that error. Either way it comes back whole, even if the power is then cut.
func TestAnErrorAtAnyOperationLosesNothing(t *testing.T) {
	kinds := []crashfs.Kind{crashfs.Create, crashfs.Open, crashfs.Read, crashfs.Write, crashfs.Sync, crashfs.SyncDir, crashfs.Rename, crashfs.Remove}
	faults := []struct {
		errno syscall.Errno
		times int
	}{{syscall.EIO, 1}, {syscall.EROFS, 1 << 30}, {syscall.ENOSPC, 3}, {syscall.EMFILE, 3}}
	var trials int
	for _, kind := range kinds {
		for i, fault := range faults {
			for k, reached := 1+i%*faultStride, true; reached; k += *faultStride {
				trials++
				ok := t.Run(fmt.Sprint(kind, "/", fault.errno, "/", k), func(t *testing.T) {
					onDisk(t, func(t *testing.T, disk *crashfs.FS) {
						var mu sync.Mutex
						var seen int
						disk.SetHook(func(op crashfs.Op) error {
							if op.Kind != kind || op == (crashfs.Op{Kind: crashfs.Read, Path: dataPath}) { // the alarms keep asking for free space
								return nil
							}
							mu.Lock()
							defer mu.Unlock()
							seen++
							if seen < k || seen-k >= fault.times {
								return nil
							}
							return fault.errno
						})
						var l ledger
						err := l.live(disk)
						if err == nil {
							err = l.live(disk)
						}
						synctest.Wait()
						reached = seen >= k
						if err != nil && !errors.Is(err, fault.errno) {
							t.Errorf("the node stopped without naming the fault: %v", err)
						}
						if open := disk.OpenFiles(); open > 0 {
							t.Errorf("%d files were left open", open)
						}
						disk = disk.Kill()
						if k%2 == 0 {
							disk = disk.Crash(rand.New(rand.NewPCG(uint64(k), 0)))
						}
						l.audit(t, disk)
					})
				})
				reached = reached && ok
			}
		}
	}
	t.Log(trials, "trials")
}

// Whichever file has it, a flipped bit does no harm or stops the node, which names that file.
func TestAFlippedBitInAnyFileIsHarmlessOrNamed(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		var l ledger
		must(t, l.live(disk))
		r := openRig(t, testOptions(disk, tiny))
		r.fill("", "q", l.sent, 5, 400) // these are only in the log
		l.sent, l.confirmed = l.sent+5, l.sent+5
		rest()
		same := func() *crashfs.FS { return disk.Crash(rand.New(rand.NewPCG(1, 2))) }
		left := same()
		_ = r.broker.Close() // its power is cut

		var flips, named int
		for _, dir := range []string{"", logDir, catalogDir, shardDir} {
			names, err := left.List(dataPath + "/" + dir)
			must(t, err)
			for _, name := range names {
				path := filepath.Join(dataPath, dir, name)
				content, _ := vfs.ReadFile(left, path) // a directory has none
				for offset := 0; offset < len(content); offset += min(1+offset**faultStride/100, 50**faultStride) {
					damaged := same()
					must(t, damaged.FlipBit(path, int64(offset), offset%8))
					got, err := readAll(damaged)
					flips++
					if err != nil && strings.Contains(err.Error(), path) {
						named++
					} else {
						err = errors.Join(err, l.judge(got))
						if err != nil {
							t.Fatalf("a bit at %d of %s: %v", offset, path, err)
						}
					}
					if slices.ContainsFunc(got, func(d delivery) bool { return !d.intact }) {
						t.Fatalf("a bit at %d of %s was delivered", offset, path)
					}
				}
			}
		}
		t.Log(flips, "flips, of which", named, "were named")
		if named == 0 {
			t.Error("no flip was noticed")
		}
	})
}

func (u *user) declareDurable(name string) error {
	_, _, err := u.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true})
	return err
}

func readAll(disk vfs.FS) (got []delivery, _ error) {
	b, err := broker.Open(testOptions(disk, tiny))
	if err != nil {
		return nil, err
	}
	u, err := connect(b)
	for found := true; found && err == nil; {
		var d delivery
		d, found, err = u.get("q", false)
		if found {
			got = append(got, d)
		}
	}
	return got, errors.Join(err, b.Close())
}
