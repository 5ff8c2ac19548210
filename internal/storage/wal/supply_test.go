package wal

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func diskUsed(t testing.TB, fs vfs.FS) (used int64) {
	for _, data := range contents(t, fs) {
		used += int64(len(data))
	}
	return used
}

func TestReleasedSegmentsAreReusedAndTrimmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		fill(t, l, 0, 40)
		must(t, l.Release(l.Mark()))
		if spares := files(t, fs, spareSuffix); len(spares) != maxSpares {
			t.Fatalf("the spares are %v", spares)
		}

		fs.SetHook(failing(errors.New("made a file despite spares"), crashfs.Create))
		fill(t, l, 40, 12)
		// The frames that this file held before have the same offsets as the new one.
		last := fill(t, l, 52, 1)
		must(t, l.Release(l.Mark()))
		must(t, l.Trim())
		if used := diskUsed(t, fs); used != 2*segSize {
			t.Errorf("%d bytes on disk, want the current segment and the next", used)
		}
		wantReplay(t, fs.Kill(), last)
	})
}

func TestSegmentsStartSmallAndGrowWithUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, Options{SegmentSize: 4 << 20})
		synctest.Wait()
		if used := diskUsed(t, fs); used != 2<<20 {
			t.Errorf("a new log takes %d bytes", used)
		}
		for range 80 {
			commit(t, l, payload(0, 100<<10))
			synctest.Wait()
		}
		if size := l.supply.next.Load().size; size != 4<<20 {
			t.Errorf("after 8 MB the next segment has %d bytes", size)
		}
	})
}

func TestOnlyASlowLogIsPrewritten(t *testing.T) {
	// Each segment needs one write to reserve its blocks, and one for its header.
	for pause, want := range map[time.Duration]int64{time.Second: 2 + firstSegmentSize/chunkSize, time.Millisecond: 2} {
		synctest.Test(t, func(t *testing.T) {
			fs := crashfs.New()
			l, _ := open(t, fs, Options{})
			synctest.Wait()
			var writes atomic.Int64
			fs.SetHook(func(op crashfs.Op) error {
				if op.Kind == crashfs.Write && strings.HasSuffix(op.Path, spareSuffix) {
					writes.Add(1)
				}
				return nil
			})
			commit(t, l, payload(0, 600<<10))
			time.Sleep(pause)
			commit(t, l, payload(1, 600<<10))
			synctest.Wait()
			if writes.Load() != want {
				t.Errorf("after 600 KiB in %v: %d writes to the next segment, want %d", pause, writes.Load(), want)
			}
		})
	}
}

func TestWriterDoesNotWaitForTheDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		fill(t, l, 0, 5)
		stalled := make(chan struct{})
		fs.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.SyncDir {
				<-stalled
			}
			return nil
		})
		released, mark := make(chan error), l.Mark()
		go func() { released <- l.Release(mark) }()
		synctest.Wait()
		want := []string{payload(4, 900)}
		for id := 5; id < 30; id++ {
			want = append(want, commit(t, l, payload(id, 900))...)
		}
		must(t, l.Idle())
		close(stalled)
		must(t, <-released)
		must(t, l.Close())
		wantReplay(t, fs, want)
	})
}

func TestLogGoesOnWithoutDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		synctest.Wait()
		fs.SetHook(failing(syscall.EMFILE, crashfs.Open, crashfs.Create))
		all := fill(t, l, 0, 20)
		if err := l.Release(l.Mark()); !vfs.IsTransient(err) {
			t.Fatalf("got %v", err)
		}

		fs.SetHook(nil)
		time.Sleep(retryDelay)
		all = append(all, fill(t, l, 20, 1)...)
		must(t, l.Release(l.Mark()))
		wantReplay(t, fs.Crash(seeded(1)), all[20:])
	})
}

func TestFullDiskLeavesRoomForAcksAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		all := fill(t, l, 0, 4)
		fs.SetCapacity(0)
		for id := range 100 {
			all = append(all, commit(t, l, payload(id, 10))...)
			if id%10 == 0 {
				fs = fs.Crash(seeded(id))
				var got []string
				l, got = open(t, fs, small)
				wantRecords(t, got, all)
				synctest.Wait()
			}
		}

		// From here on it lives on what is released.
		for id := range 20 {
			must(t, l.Release(l.Mark()))
			time.Sleep(retryDelay)
			fill(t, l, id, 1)
		}
	})
}

func TestSparesGiveWayToARecordLargerThanASegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := crashfs.New()
		l, _ := open(t, fs, small)
		all := fill(t, l, 0, 28)
		must(t, l.Release(l.Mark()))
		fs.SetCapacity(diskUsed(t, fs))
		large := payload(0, 3*segSize)
		l.Append(nil, []byte(large))
		for range 2 {
			if err := l.Sync(); err != nil && !vfs.IsTransient(err) {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		must(t, l.Sync())
		wantReplay(t, fs.Crash(seeded(1)), slices.Concat(all[24:], []string{large}))
	})
}
