package vfs

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
)

// reserveSteps is the number of pieces in which a reserve is given up, unless a write needs more at once.
const reserveSteps = 64

// A Reserve is a file system that holds some disk space in a file, for its own writes only. An operation that finds the
// disk full shrinks that file and is retried at once, and space that a removal frees goes back into the file. So
// another program that is filling the disk has almost no time in which to take either.
type Reserve struct {
	FS
	dir, path string
	size      atomic.Int64 // the size of the file

	mu     sync.Mutex // guards the file
	wanted int64
}

// OpenReserve takes over the file at a path in dir, if an earlier process has left one.
func OpenReserve(files FS, dir, path string) (*Reserve, error) {
	r := &Reserve{FS: files, dir: dir, path: path}
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	r.wanted, err = file.Size()
	r.size.Store(r.wanted)
	return r, errors.Join(err, file.Close())
}

// Size is the number of bytes in reserve. FreeSpace does not count them.
func (r *Reserve) Size() int64 { return r.size.Load() }

// Keep sets the size of the reserve. It takes as much of that as is free now, and the rest as files are removed.
func (r *Reserve) Keep(size int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = size
	if size < r.Size() {
		return r.resizeLocked(size)
	}
	return r.refillLocked()
}

func (r *Reserve) refillLocked() error {
	held := r.Size()
	if held >= r.wanted {
		return nil
	}
	free, err := r.FreeSpace(r.dir)
	if err != nil || free == 0 {
		return err
	}
	if err := r.resizeLocked(min(r.wanted, held+free)); !IsTransient(err) {
		return err
	}
	return nil // another writer was quicker
}

func (r *Reserve) resizeLocked(size int64) error {
	open := r.FS.OpenWrite
	if r.Size() == 0 {
		open = r.FS.Create
	}
	file, err := open(r.path)
	if errors.Is(err, fs.ErrNotExist) { // an operator has deleted it to make room
		r.size.Store(0)
		return nil
	} else if err != nil {
		return err
	}
	if size > r.Size() {
		err = file.Allocate(size)
	} else {
		err = file.Truncate(size)
	}
	// An allocation that fails may have come part of the way.
	if held, unknown := file.Size(); unknown == nil {
		r.size.Store(held)
	}
	return errors.Join(err, file.Close())
}

// retry runs an operation that needs about so many bytes, and shrinks the reserve until it fits or the reserve is gone.
func (r *Reserve) retry(bytes int64, operation func() error) error {
	err := operation()
	if !isFull(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for isFull(err) && r.Size() > 0 {
		if r.resizeLocked(max(0, r.Size()-max(bytes, r.wanted/reserveSteps, 1))) != nil {
			break
		}
		err = operation()
	}
	return err
}

func isFull(err error) bool {
	return IsTransient(err) && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT))
}

func (r *Reserve) open(open func(string) (File, error), path string) (File, error) {
	var file File
	err := r.retry(0, func() (err error) {
		file, err = open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &reservedFile{file, r}, nil
}

// Create implements FS.
func (r *Reserve) Create(path string) (File, error) { return r.open(r.FS.Create, path) }

// CreateDirect implements FS.
func (r *Reserve) CreateDirect(path string) (File, error) { return r.open(r.FS.CreateDirect, path) }

// OpenWrite implements FS.
func (r *Reserve) OpenWrite(path string) (File, error) { return r.open(r.FS.OpenWrite, path) }

// Rename implements FS.
func (r *Reserve) Rename(from, to string) error {
	return r.retry(0, func() error { return r.FS.Rename(from, to) })
}

// MkdirAll implements FS.
func (r *Reserve) MkdirAll(path string) error {
	return r.retry(0, func() error { return r.FS.MkdirAll(path) })
}

// Remove implements FS.
func (r *Reserve) Remove(path string) error {
	if err := r.FS.Remove(path); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.refillLocked() // the next Keep reports a fault that persists
	return nil
}

type reservedFile struct {
	File
	reserve *Reserve
}

func (f *reservedFile) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.reserve.retry(int64(len(data)), func() (err error) {
		n, err = f.File.WriteAt(data, offset)
		return err
	})
	return n, err
}

func (f *reservedFile) Allocate(size int64) error {
	return f.reserve.retry(0, func() error { return f.File.Allocate(size) })
}
