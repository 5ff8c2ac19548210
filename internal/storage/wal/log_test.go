package wal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

const (
	dir     = "/data/wal"
	segSize = 4096
)

var small = Options{SegmentSize: segSize}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOpen(fs vfs.FS, dir string, opts Options) (l *Log, replayed []string, err error) {
	l, err = Open(fs, dir, opts, func(payload []byte) error {
		replayed = append(replayed, string(payload))
		return nil
	})
	return l, replayed, err
}

// open also closes the log when the test ends, whatever has become of its disk.
func open(t testing.TB, fs vfs.FS, opts Options) (*Log, []string) {
	t.Helper()
	l, replayed, err := tryOpen(fs, dir, opts)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l, replayed
}

func payload(id, size int) string {
	word := fmt.Sprintf("<%d>", id)
	return strings.Repeat(word, size/len(word)+1)[:size]
}

func commit(t testing.TB, l *Log, payloads ...string) []string {
	t.Helper()
	for _, p := range payloads {
		l.Append([]byte(p[:len(p)/8]), []byte(p[len(p)/8:]))
	}
	must(t, l.Sync())
	return payloads
}

// fill commits records of which four fill a small segment, letting the log prepare each next one.
func fill(t testing.TB, l *Log, from, count int) (payloads []string) {
	t.Helper()
	for id := from; id < from+count; id++ {
		synctest.Wait()
		payloads = append(payloads, commit(t, l, payload(id, 900))...)
	}
	synctest.Wait()
	return payloads
}

func wantRecords(t testing.TB, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d records %.8q, want %d records %.8q", len(got), got, len(want), want)
	}
}

func wantReplay(t testing.TB, fs vfs.FS, want []string) {
	t.Helper()
	l, got := open(t, fs, small)
	wantRecords(t, got, want)
	must(t, l.Close())
}

func files(t testing.TB, fs vfs.FS, suffix string) []uint64 {
	t.Helper()
	names, err := fs.List(dir)
	must(t, err)
	return fileNumbers(names, suffix)
}

func failing(err error, kinds ...crashfs.Kind) func(crashfs.Op) error {
	return func(op crashfs.Op) error {
		if slices.Contains(kinds, op.Kind) {
			return err
		}
		return nil
	}
}

func TestRecordsOfEverySizeComeBackFromARealDisk(t *testing.T) {
	dir := t.TempDir() + "/wal"
	var want []string
	for range 3 {
		l, got, err := tryOpen(vfs.OS, dir, small)
		must(t, err)
		wantRecords(t, got, want)
		for _, sizes := range [][]int{{0}, {1, 0, 500}, {3 * segSize}, {10, 2 * noCopyFrom, 2 * noCopyFrom, 10}, {7}} {
			var batch []string
			for i, size := range sizes {
				batch = append(batch, payload(len(want)+i, size))
			}
			want = append(want, commit(t, l, batch...)...)
		}
		must(t, l.Close())
	}
}

func TestCloseSyncsAndLetsGoOfEverything(t *testing.T) {
	fs := crashfs.New()
	l, _ := open(t, fs, small)
	l.Append([]byte("head "), []byte("data"))
	must(t, l.Close())
	if n := fs.OpenFiles(); n != 0 {
		t.Errorf("%d files are still open", n)
	}
	for _, err := range []error{l.Sync(), l.Idle(), l.Release(1), l.Trim(), l.Close()} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	}
	wantReplay(t, fs.Crash(seeded(1)), []string{"head data"})
}

func TestReleaseGivesUpWholeSegmentsBeforeTheMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		all := fill(t, l, 0, 10)
		mark := l.Mark()
		all = append(all, fill(t, l, 10, 10)...)
		must(t, l.Release(mark))
		if want := int64(12 * (900 + frameSize)); l.Size() != want {
			t.Errorf("Size is %d, want %d", l.Size(), want)
		}

		after, got := open(t, fs.Crash(seeded(1)), small)
		wantRecords(t, got, all[8:])
		if after.Size() != l.Size() {
			t.Errorf("Size is %d after a restart, and was %d", after.Size(), l.Size())
		}
	})
}

func TestAnEmptyRecordAfterTheMarkKeepsItsSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		mark := l.Mark()
		all := slices.Concat(commit(t, l, ""), fill(t, l, 0, 5))
		must(t, l.Release(mark))
		wantReplay(t, fs.Kill(), all)
	})
}

func TestIdleLetsAnOversizedRecordBeReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		commit(t, l, payload(0, 10*segSize))
		mark := l.Mark()
		synctest.Wait()
		must(t, l.Idle())
		must(t, l.Release(mark))
		if spares := files(t, fs, spareSuffix); l.Size() != 0 || len(spares) != 0 {
			t.Errorf("Size is %d and the spares are %v", l.Size(), spares)
		}
	})
}

func TestFailedSyncIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		synctest.Wait()
		fs.SetHook(failing(syscall.ENOSPC, crashfs.Sync))
		l.Append(nil, []byte("order"))
		first := l.Sync()
		if !errors.As(first, new(*vfs.SyncError)) {
			t.Fatalf("got %v", first)
		}
		fs.SetHook(func(op crashfs.Op) error {
			t.Errorf("the failed log went on to %v", op)
			return nil
		})
		for _, err := range []error{l.Sync(), l.Idle(), l.Release(l.Mark()), l.Trim(), l.Close()} {
			if !errors.Is(err, first) {
				t.Errorf("got %v, want %v", err, first)
			}
		}
		if n := fs.OpenFiles(); n != 0 {
			t.Errorf("%d files are still open", n)
		}
	})
}

func TestFailedSyncInTheBackgroundReachesTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		fill(t, l, 0, 4)
		fs.SetHook(failing(syscall.EIO, crashfs.SyncDir))
		fill(t, l, 4, 1)
		if err := l.Sync(); !errors.Is(err, syscall.EIO) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRecordsOutliveAFailedWrite(t *testing.T) {
	fs := crashfs.New()
	l, _ := open(t, fs, small)
	fs.SetCapacity(noCopyFrom / 2)
	large := payload(1, noCopyFrom)
	data := []byte(large)
	l.Append([]byte("head"), data)
	if err := l.Sync(); !vfs.IsTransient(err) {
		t.Fatalf("got %v", err)
	}
	clear(data)
	must(t, l.Idle())
	fs.SetCapacity(1 << 30)
	commit(t, l, "later")
	wantReplay(t, fs.Crash(seeded(1)), []string{"head" + large, "later"})
}

func TestOverlongRecordFailsTheLog(t *testing.T) {
	l, _ := open(t, crashfs.New(), small)
	l.Append([]byte{1}, make([]byte, MaxRecord))
	if err := l.Sync(); err == nil || !strings.Contains(err.Error(), "1073741825 bytes exceeds") {
		t.Errorf("got %v", err)
	}
}

func TestSyncIsOneWriteOneSyncAndNoAllocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, Options{})
		synctest.Wait()
		var kinds []crashfs.Kind
		fs.SetHook(func(op crashfs.Op) error {
			kinds = append(kinds, op.Kind)
			return nil
		})
		commit(t, l, "a", payload(1, 100<<10), "c")
		must(t, l.Sync())
		must(t, l.Idle())
		must(t, l.Idle())
		if want := []crashfs.Kind{crashfs.Write, crashfs.Sync, crashfs.Write, crashfs.Sync}; !slices.Equal(kinds, want) {
			t.Errorf("two Syncs and two Idles made %v, want %v", kinds, want)
		}

		onDisk, _, err := tryOpen(vfs.OS, t.TempDir(), Options{})
		must(t, err)
		defer onDisk.Close()
		synctest.Wait()
		data := bytes.Repeat([]byte{7}, 1024)
		if allocs := testing.AllocsPerRun(20, func() {
			onDisk.Append(data[:8], data)
			must(t, onDisk.Sync())
		}); allocs != 0 {
			t.Errorf("%v allocations for each Sync", allocs)
		}
	})
}

func TestReleaseTrimAndSizeRunBesideTheWriter(t *testing.T) {
	fs := crashfs.New()
	l, _ := open(t, fs, small)
	marks := make(chan uint64)
	var size atomic.Int64
	var checkpointer sync.WaitGroup
	checkpointer.Go(func() {
		for mark := range marks {
			if err := errors.Join(l.Release(mark), l.Trim()); err != nil {
				t.Error(err)
			}
			size.Store(l.Size())
		}
	})
	var all []string
	for id := range 1000 {
		all = append(all, commit(t, l, payload(id, 300))...)
		if id%20 == 0 && id <= 900 {
			marks <- l.Mark()
		}
	}
	close(marks)
	checkpointer.Wait()
	must(t, l.Close())
	kept := int(l.Size()) / (300 + frameSize)
	if kept < 99 || size.Load() > l.Size() {
		t.Fatalf("%d records are left, and Size went from %d to %d with no Release", kept, size.Load(), l.Size())
	}
	wantReplay(t, fs, all[1000-kept:])
}
