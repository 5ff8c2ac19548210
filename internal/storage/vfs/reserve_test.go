package vfs_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestAReserveIsKeptAcrossProcesses(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		for _, size := range []int64{8192, 100} {
			first, err := vfs.OpenReserve(disk, dir, dir+"/reserve")
			must(t, err)
			must(t, first.Keep(size))
			second, err := vfs.OpenReserve(disk, dir, dir+"/reserve")
			must(t, err)
			if first.Size() != size || second.Size() != size {
				t.Errorf("%d and then %d bytes are held, want %d", first.Size(), second.Size(), size)
			}
		}
	})
}

func TestAReserveLeavesNothingForOthersToTake(t *testing.T) {
	disk := crashfs.New()
	must(t, disk.MkdirAll("/d"))
	disk.SetCapacity(6400)
	reserve, err := vfs.OpenReserve(disk, "/d", "/d/reserve")
	must(t, err)
	expect := func(held int64) {
		t.Helper()
		if free, err := disk.FreeSpace("/d"); err != nil || free != 0 || reserve.Size() != held {
			t.Fatalf("%d bytes are free and %d held (%v), want 0 and %d", free, reserve.Size(), err, held)
		}
	}
	must(t, reserve.Keep(10_000))
	expect(6400)
	must(t, vfs.WriteAtomic(reserve, "/d/fits", make([]byte, 1000)))
	expect(5400)
	if err := vfs.WriteAtomic(reserve, "/d/huge", make([]byte, 6000)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("a write beyond the reserve gave %v", err)
	}
	expect(5400)
	must(t, reserve.Remove("/d/fits"))
	expect(6400)
}
