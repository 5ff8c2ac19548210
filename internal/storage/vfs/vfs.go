package vfs

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"syscall"
)

// FS is a file system. A missing file yields an error that matches fs.ErrNotExist.
type FS interface {
	// Create opens a file for reading and writing, emptying it or making it with mode 0600.
	Create(path string) (File, error)
	// CreateDirect is Create for a file that is written past the kernel's cache, where that is possible.
	// Only a [DirectWriter] may write to it.
	CreateDirect(path string) (File, error)
	// Open opens a file for reading.
	Open(path string) (File, error)
	// OpenWrite opens an existing file for reading and writing.
	OpenWrite(path string) (File, error)
	// Remove deletes a file or an empty directory.
	Remove(path string) error
	// Rename moves a file atomically, replacing any file at to.
	Rename(from, to string) error
	// MkdirAll makes a directory and its parents, durably, with mode 0700.
	MkdirAll(path string) error
	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)
	// SyncDir makes the creations, renames and removals in a directory durable.
	SyncDir(dir string) error
	// Lock takes an exclusive lock on a file, which it makes if need be. It returns ErrLocked if
	// this process or another holds the lock.
	Lock(path string) (io.Closer, error)
	// FreeSpace is the number of bytes that can still be written to the disk that holds dir.
	FreeSpace(dir string) (int64, error)
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Prefetch says that some bytes will soon be read. It may start to read them, and does not wait for that.
	Prefetch(offset, length int64)
	// Sync makes the file's bytes and size durable.
	Sync() error
	// Size is the file's length.
	Size() (int64, error)
	// Allocate reserves disk blocks, and extends the file with zeros if it is shorter than size.
	Allocate(size int64) error
	// Truncate cuts the file to a size that is no larger than it has.
	Truncate(size int64) error
}

// ErrLocked means that a lock is already held.
var ErrLocked = errors.New("already locked")

// SyncError is a failed Sync or SyncDir. What the disk holds is unknown from then on.
type SyncError struct {
	Path string
	Err  error
}

func (e *SyncError) Error() string { return fmt.Sprintf("sync %s: %v", e.Path, e.Err) }

func (e *SyncError) Unwrap() error { return e.Err }

// IsTransient reports whether err is a lack of space, quota or descriptors, after which it is
// safe to try again. A failed sync never is, whatever its cause.
func IsTransient(err error) bool {
	if _, failedSync := errors.AsType[*SyncError](err); failedSync {
		return false
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// IsUnreadable reports whether err is an I/O error of the disk itself.
func IsUnreadable(err error) bool { return errors.Is(err, syscall.EIO) }

// ReadFile returns all of a file.
func ReadFile(fs FS, path string) ([]byte, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if n, err := file.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, nil
}

// WriteAtomic replaces a file durably, by way of path+".tmp". After a crash or an error the file
// holds either all of data or what it held before.
func WriteAtomic(fs FS, path string, data []byte) error {
	draft := path + ".tmp"
	file, err := fs.Create(draft)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = fs.Rename(draft, path)
	}
	if err != nil {
		_ = fs.Remove(draft) // only to give the space back: the next attempt overwrites it anyway
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}
