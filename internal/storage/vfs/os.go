package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Create(path string) (File, error) {
	return openFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
}

func (o osFS) CreateDirect(path string) (File, error) {
	file, err := openFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC|direct)
	if errors.Is(err, unix.EINVAL) { // as open(2) says, of a file system that cannot
		return o.Create(path)
	}
	return file, err
}

func (osFS) Open(path string) (File, error) { return openFile(path, os.O_RDONLY) }

func (osFS) OpenWrite(path string) (File, error) { return openFile(path, os.O_RDWR) }

func openFile(path string, flag int) (File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return &osFile{file}, nil
}

func (osFS) Remove(path string) error { return os.Remove(path) }

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

func (o osFS) MkdirAll(path string) error {
	var parents []string
	for dir := filepath.Clean(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		parents = append(parents, filepath.Dir(dir))
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	for _, parent := range parents {
		if err := o.SyncDir(parent); err != nil {
			return err
		}
	}
	return nil
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func (osFS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); err != nil {
		return &SyncError{Path: dir, Err: errors.Unwrap(err)}
	}
	return nil
}

func (osFS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	taken, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !taken {
		return nil, &fs.PathError{Op: "lock", Path: path, Err: ErrLocked}
	}
	return lock, nil
}

func (osFS) FreeSpace(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(stat.Bavail) * blockSize(&stat), nil
}

type osFile struct{ *os.File }

func (f *osFile) Sync() error {
	if err := f.syncData(); err != nil {
		return &SyncError{Path: f.Name(), Err: err}
	}
	return nil
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// fillZeros reserves blocks where there is no system call for it.
func (f *osFile) fillZeros(size int64) error {
	end, err := f.Size()
	zeros := make([]byte, 256<<10)
	for ; err == nil && end < size; end += int64(len(zeros)) {
		_, err = f.WriteAt(zeros[:min(int64(len(zeros)), size-end)], end)
	}
	return err
}
