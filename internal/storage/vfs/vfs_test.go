package vfs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onBoth holds the test double to the behaviour of the real thing.
func onBoth(t *testing.T, test func(t *testing.T, disk vfs.FS, dir string)) {
	for name, disk := range map[string]vfs.FS{"os": vfs.OS, "crashfs": crashfs.New()} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/a/b"
			must(t, disk.MkdirAll(dir))
			must(t, disk.MkdirAll(dir))
			test(t, disk, dir)
		})
	}
}

func wantFile(t *testing.T, disk vfs.FS, path, want string) {
	t.Helper()
	if got, err := vfs.ReadFile(disk, path); err != nil || string(got) != want {
		t.Fatalf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestFiles(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := dir + "/f"
		must(t, vfs.WriteAtomic(disk, path, []byte("old contents")))
		file, err := disk.Create(path)
		must(t, err)
		wantFile(t, disk, path, "")
		_, err = file.WriteAt([]byte("ab"), 1)
		must(t, errors.Join(err, file.Allocate(5), file.Allocate(2), file.Allocate(0), file.Sync()))
		wantFile(t, disk, path, "\x00ab\x00\x00")
		if n, err := file.ReadAt(make([]byte, 4), 3); n != 2 || !errors.Is(err, io.EOF) {
			t.Errorf("read %d bytes at the end, and %v", n, err)
		}
		must(t, file.Close())
		if err := file.Sync(); !errors.As(err, new(*vfs.SyncError)) {
			t.Errorf("Sync after Close: %v", err)
		}

		reader, err := disk.Open(path)
		must(t, err)
		defer reader.Close()
		if _, err := reader.WriteAt([]byte("x"), 0); err == nil {
			t.Error("wrote to a file that was opened for reading")
		}
		must(t, disk.Remove(path))
		if size, err := reader.Size(); size != 5 {
			t.Errorf("the removed file has %d bytes (%v)", size, err)
		}
	})
}

func TestDirectories(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		for _, name := range []string{"c", "b", "a"} {
			must(t, vfs.WriteAtomic(disk, dir+"/"+name, []byte(name)))
		}
		must(t, errors.Join(disk.MkdirAll(dir+"/ab/deep"), disk.Rename(dir+"/c", dir+"/b"), disk.SyncDir(dir)))
		wantFile(t, disk, dir+"/b", "c")
		if names, err := disk.List(dir); !slices.Equal(names, []string{"a", "ab", "b"}) {
			t.Errorf("listed %q (%v)", names, err)
		}
		if disk.Remove(dir+"/ab") == nil || disk.MkdirAll(dir+"/a/x") == nil {
			t.Error("removed a directory that is not empty, or made one inside a file")
		}
		if _, err := disk.List(dir + "/a"); !errors.Is(err, syscall.ENOTDIR) {
			t.Errorf("listing a file: %v", err)
		}
		must(t, disk.Remove(dir+"/ab/deep"))
		if free, err := disk.FreeSpace(dir); free <= 0 {
			t.Errorf("%d bytes are free (%v)", free, err)
		}
	})
}

func TestMissingPaths(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := dir + "/missing"
		second := func(_ any, err error) error { return err }
		for i, err := range []error{
			second(disk.Open(path)), second(disk.OpenWrite(path)), second(disk.Create(path + "/f")),
			second(disk.List(path)), second(disk.FreeSpace(path)), second(disk.Lock(path + "/f")),
			disk.Remove(path), disk.Rename(path, dir+"/f"), disk.SyncDir(path),
		} {
			if !errors.Is(err, fs.ErrNotExist) || errors.As(err, new(*vfs.SyncError)) {
				t.Errorf("operation %d: %#v", i, err)
			}
		}
	})
}

func TestLockIsExclusive(t *testing.T) {
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		for range 2 {
			held, err := disk.Lock(dir + "/lock")
			must(t, err)
			if _, err := disk.Lock(dir + "/lock"); !errors.Is(err, vfs.ErrLocked) {
				t.Errorf("got %v", err)
			}
			must(t, held.Close())
		}
	})
}

func TestOnlyTheOwnerHasAccess(t *testing.T) {
	dir := t.TempDir() + "/data"
	must(t, errors.Join(vfs.OS.MkdirAll(dir), vfs.WriteAtomic(vfs.OS, dir+"/f", nil)))
	for path, want := range map[string]fs.FileMode{dir: 0o700, dir + "/f": 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestIsTransient(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{
		syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EMFILE: true, syscall.ENFILE: true,
		syscall.EIO: false, syscall.EROFS: false,
	} {
		if vfs.IsTransient(&fs.PathError{Err: errno}) != want {
			t.Errorf("%v: want %v", errno, want)
		}
		if vfs.IsTransient(fmt.Errorf("checkpoint: %w", &vfs.SyncError{Err: errno})) {
			t.Errorf("a sync that failed with %v is transient", errno)
		}
	}
}

func TestWriteAtomicLeavesOldOrNewAfterAPowerCut(t *testing.T) {
	for seed := range uint64(200) {
		disk, rng := crashfs.New(), rand.New(rand.NewPCG(seed, 0))
		must(t, vfs.WriteAtomic(disk, "/f", []byte("old")))
		left := rng.IntN(8)
		disk.SetHook(func(crashfs.Op) error {
			left--
			if left < 0 {
				disk.Crash(rng)
			}
			return nil
		})
		failed := vfs.WriteAtomic(disk, "/f", []byte("newer")) != nil
		got, err := vfs.ReadFile(disk.Crash(rng), "/f")
		if string(got) != "newer" && (!failed || string(got) != "old") {
			t.Fatalf("seed %d: the file holds %q (%v)", seed, got, err)
		}
	}
}
