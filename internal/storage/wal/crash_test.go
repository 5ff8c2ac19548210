package wal

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// ledger is what the log has promised. Its counts are indexes into appended.
type ledger struct {
	appended   []string
	releasable int // the records before this may be gone
	synced     int // the records from releasable up to this may not
	ids        int
}

// check compares what Open replayed with the promises, which then cover all of it.
func (m *ledger) check(t *testing.T, replayed []string) {
	t.Helper()
	first := m.releasable
	if len(replayed) > 0 {
		first = slices.Index(m.appended, replayed[0])
	}
	end := first + len(replayed)
	if first < 0 || first > m.releasable || end < m.synced || end > len(m.appended) {
		t.Fatalf("replayed records %d to %d of %d, but %d to %d were promised", first, end, len(m.appended), m.releasable, m.synced)
	}
	wantRecords(t, replayed, m.appended[first:end])
	m.appended, m.synced = m.appended[:end], end
}

// work uses the log at random until the power goes or it has had enough.
func (m *ledger) work(l *Log, rng *rand.Rand, size func() int) error {
	mark, marked := l.Mark(), m.synced
	for range rng.IntN(30) {
		var err error
		switch rng.IntN(10) {
		case 0:
			mark, marked = l.Mark(), m.synced
		case 1, 2:
			m.releasable = max(m.releasable, marked)
			err = l.Release(mark)
		case 3:
			err = []func() error{l.Idle, l.Idle, l.Trim}[rng.IntN(3)]()
			time.Sleep(retryDelay)
		default:
			for range 1 + rng.IntN(4) {
				m.ids++
				p := payload(m.ids, size())
				m.appended = append(m.appended, p)
				l.Append([]byte(p[:5]), []byte(p[5:]))
			}
			err = l.Sync()
			if err == nil {
				m.synced = len(m.appended)
			}
		}
		if err != nil && !vfs.IsTransient(err) {
			return err
		}
		if rng.IntN(4) > 0 {
			synctest.Wait()
		}
	}
	return nil
}

// doom ends a process after some operations, by a power cut or kill -9, and until then makes a
// share of them fail for want of space or descriptors. It returns the disk for the next process.
func doom(fs *crashfs.FS, rng *rand.Rand, shortage float64) (after func() *crashfs.FS) {
	rng = seeded(rng.Int())
	left := rng.IntN([]int{25, 200}[rng.IntN(2)])
	var mu sync.Mutex
	after = sync.OnceValue(func() *crashfs.FS {
		if rng.IntN(3) == 0 {
			return fs.Kill()
		}
		return fs.Crash(rng)
	})
	fs.SetHook(func(op crashfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		left--
		if left < 0 {
			after()
		} else if op.Kind != crashfs.Sync && op.Kind != crashfs.SyncDir && rng.Float64() < shortage {
			return syscall.ENOSPC
		}
		return nil
	})
	return after
}

func TestPowerCuts(t *testing.T) {
	for seed := range 300 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { survivePowerCuts(t, seeded(seed)) })
		})
	}
}

func survivePowerCuts(t *testing.T, rng *rand.Rand) {
	// Records of one size line up with the frames that were cut or recycled before them.
	size := []func() int{
		func() int { return 300 },
		func() int { return 10 + rng.IntN(1<<rng.IntN(13)) },
	}[rng.IntN(2)]
	shortage := []float64{0, 0, 0.05}[rng.IntN(3)]
	fs, m := crashfs.New(), &ledger{}
	for range 25 {
		fs.SetCapacity(1 << 30)
		if shortage > 0 {
			fs.SetCapacity(rng.Int64N(20 * segSize))
		}
		after := doom(fs, rng, shortage)
		l, replayed, err := tryOpen(fs, dir, small)
		if err == nil {
			defer l.Close()
			m.check(t, replayed)
			err = m.work(l, rng, size)
			if err == nil {
				err = l.Close()
				if err == nil {
					m.synced = len(m.appended)
				}
			}
		}
		if err != nil && !vfs.IsTransient(err) && !errors.Is(err, crashfs.ErrPowerCut) {
			t.Fatal(err)
		}
		fs = after()
	}
	fs.SetCapacity(1 << 30)
	_, replayed := open(t, fs, small)
	m.check(t, replayed)
}

// The chains of events below are too long for random runs to come upon often.

func wantReplayAfterAnyCrash(t *testing.T, fs *crashfs.FS, want []string) {
	t.Helper()
	for seed := range 30 {
		wantReplay(t, fs.Crash(seeded(seed)), want)
	}
}

func TestWhatIsReplayedAfterAKillIsDurable(t *testing.T) {
	fs := crashfs.New()
	l, _ := open(t, fs, small)
	fs.SetHook(func(op crashfs.Op) error {
		if op.Kind == crashfs.Sync && op.Path == segmentPath(1) {
			return syscall.EIO
		}
		return nil
	})
	l.Append(nil, []byte("only in the cache"))
	if l.Sync() == nil {
		t.Fatal("the record was synced")
	}
	fs = fs.Kill()
	_, replayed := open(t, fs, small)
	wantRecords(t, replayed, []string{"only in the cache"})
	wantReplayAfterAnyCrash(t, fs, replayed)
}

func TestSegmentNamedJustBeforeAKillIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		all := fill(t, l, 0, 4)
		fs.SetHook(failing(syscall.EIO, crashfs.SyncDir))
		all = append(all, fill(t, l, 4, 1)...)

		fs = fs.Kill()
		l, _ = open(t, fs, small)
		all = append(all, fill(t, l, 5, 3)...)
		fs.SetCapacity(0) // or making a further segment would sync the directory
		all = append(all, fill(t, l, 8, 1)...)
		wantReplayAfterAnyCrash(t, fs, all)
	})
}

func TestSpareIsNotReusedWhileItCouldComeBackAsASegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		all := fill(t, l, 0, 8)
		fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Open && op.Path == dir {
				return syscall.EMFILE
			}
			return nil
		})
		if err := l.Release(l.Mark()); !vfs.IsTransient(err) {
			t.Fatalf("got %v", err)
		}
		all = append(all, fill(t, l, 8, 1)...)
		for seed := range 30 {
			_, replayed := open(t, fs.Crash(seeded(seed)), small)
			(&ledger{appended: all, releasable: 4, synced: len(all)}).check(t, replayed)
		}
	})
}

func TestCutTailNeverComesBack(t *testing.T) {
	fs := crashfs.New()
	l, _ := open(t, fs, small)
	commit(t, l, "torn", "whole, but cut")
	fs = fs.Kill()
	must(t, fs.FlipBit(segmentPath(1), headerSize+frameSize, 0))

	l, _ = open(t, fs, small)
	wantReplayAfterAnyCrash(t, fs, commit(t, l, "fits"))
}
