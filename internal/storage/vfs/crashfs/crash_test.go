package crashfs

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, open func(string) (vfs.File, error), path string, offset int64, data string) vfs.File {
	t.Helper()
	file, err := open(path)
	must(t, err)
	_, err = file.WriteAt([]byte(data), offset)
	must(t, err)
	return file
}

// wantOutcomes checks the set of disks that a crash can leave, each given as "path=contents ...".
func wantOutcomes(t *testing.T, fs *FS, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(500) {
		after := fs.Crash(rand.New(rand.NewPCG(seed, 0)))
		var files []string
		for _, path := range slices.Sorted(maps.Keys(after.files)) {
			data, err := vfs.ReadFile(after, path)
			must(t, err)
			files = append(files, fmt.Sprintf("%s=%s", path, data))
		}
		seen[strings.Join(files, " ")] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWritesTearAtSectorsAndSpareTheirNeighbours(t *testing.T) {
	fs, before := New(), strings.Repeat(".", sectorSize-2)
	must(t, vfs.WriteAtomic(fs, "f", []byte(before+"aaaaa")))
	write(t, fs.OpenWrite, "f", sectorSize-2, "bbbb")
	before = "f=" + before
	wantOutcomes(t, fs, before+"aaaaa", before+"bbaaa", before+"aabba", before+"bbbba")
}

func TestWritesPersistInAnyOrder(t *testing.T) {
	fs := New()
	must(t, vfs.WriteAtomic(fs, "f", []byte("aaa")))
	write(t, fs.OpenWrite, "f", 0, "bb")
	write(t, fs.OpenWrite, "f", 1, "cc")
	wantOutcomes(t, fs, "f=aaa", "f=bba", "f=acc", "f=bcc")
}

func TestSizePersistsApartFromData(t *testing.T) {
	fs := New()
	must(t, vfs.WriteAtomic(fs, "f", []byte("a")))
	write(t, fs.OpenWrite, "f", 1, "bb")
	wantOutcomes(t, fs, "f=a", "f=ab", "f=abb", "f=a\x00", "f=a\x00\x00")
}

func TestTruncationMayNotPersist(t *testing.T) {
	fs := New()
	must(t, vfs.WriteAtomic(fs, "f", []byte("aa")))
	write(t, fs.Create, "f", 0, "b")
	wantOutcomes(t, fs, "f=aa", "f=ba", "f=", "f=\x00", "f=b")
}

func TestNamesPersistIndependentlyUntilTheirDirectoryIsSynced(t *testing.T) {
	fs := New()
	must(t, errors.Join(fs.MkdirAll("d"), vfs.WriteAtomic(fs, "a", []byte("1")), vfs.WriteAtomic(fs, "b", []byte("2"))))
	must(t, fs.Rename("a", "b"))
	must(t, write(t, fs.Create, "c", 0, "3").Sync())
	must(t, fs.SyncDir("d"))
	fs = fs.Kill()
	wantOutcomes(t, fs, "a=1 b=2", "b=1", "a=1 b=2 c=3", "b=1 c=3")

	fs = fs.Kill()
	must(t, errors.Join(fs.Rename("c", "d/c"), fs.SyncDir("d")))
	wantOutcomes(t, fs, "a=1 b=2 d/c=3", "b=1 d/c=3")

	fs = fs.Kill()
	must(t, errors.Join(fs.SyncDir("."), fs.Remove("b")))
	wantOutcomes(t, fs, "b=1 d/c=3", "d/c=3")
}

func TestOldProcessIsCutOff(t *testing.T) {
	fs := New()
	file := write(t, fs.Create, "f", 0, "a")
	_, err := fs.Lock("lock")
	must(t, err)
	after := fs.Kill()
	for _, err := range []error{file.Sync(), file.Allocate(9), fs.Remove("f"), file.Close()} {
		if !errors.Is(err, ErrPowerCut) {
			t.Errorf("got %v", err)
		}
	}
	_, err = after.Lock("lock")
	must(t, err)
}

func TestInjectedErrorsLookReal(t *testing.T) {
	for kind, transient := range map[Kind]bool{Create: true, Open: true, Write: true, Rename: true, Sync: false, SyncDir: false} {
		fs := New()
		fs.SetHook(func(op Op) error {
			if op.Kind == kind {
				return syscall.ENOSPC
			}
			return nil
		})
		err := vfs.WriteAtomic(fs, "f", []byte("a"))
		if !errors.Is(err, syscall.ENOSPC) || vfs.IsTransient(err) != transient || fs.OpenFiles() != 0 {
			t.Errorf("%s: got %v, with %d files open", kind, err, fs.OpenFiles())
		}
	}
}

func TestCapacity(t *testing.T) {
	fs := New()
	fs.SetCapacity(4)
	wantFree := func(want int64) {
		t.Helper()
		if free, err := fs.FreeSpace("."); err != nil || free != want {
			t.Errorf("%d bytes are free (%v), want %d", free, err, want)
		}
	}
	file := write(t, fs.Create, "f", 0, "aaa")
	wantFree(1)
	if n, err := file.WriteAt([]byte("bbb"), 2); n != 2 || !errors.Is(err, syscall.ENOSPC) || !errors.Is(file.Allocate(5), syscall.ENOSPC) {
		t.Errorf("wrote %d bytes (%v), or allocated past the capacity", n, err)
	}
	must(t, fs.Remove("f"))
	wantFree(0)
	must(t, file.Close())
	wantFree(4)
}
