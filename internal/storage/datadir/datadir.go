// Package datadir locks a data directory for one process: to run a node in it, to examine it, or to fill it from a
// backup. The lock is a file lock; the package has no state of its own.
//
// A directory that is being filled has a marker until all else in it is durable, so a node never takes
// half of a restore for the whole.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	lockFile = "lock"
	marker   = "unfinished"
)

// Lock keeps other processes out of a directory that exists.
func Lock(files vfs.FS, dir string) (io.Closer, error) {
	held, names, err := lock(files, dir)
	if slices.Contains(names, marker) {
		return nil, errors.Join(fmt.Errorf("a restore or a salvage into %s was cut short, or a reset: run it again, or empty the directory", dir), held.Close())
	}
	return held, err
}

// InUse says whether another process holds a directory just now. It creates nothing.
func InUse(files vfs.FS, dir string) bool {
	if names, _ := files.List(dir); !slices.Contains(names, lockFile) {
		return false
	}
	held, err := files.Lock(filepath.Join(dir, lockFile))
	if err == nil {
		held.Close()
	}
	return errors.Is(err, vfs.ErrLocked)
}

// CheckOwner returns an error if root is about to write in another user's directory.
func CheckOwner(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && info.Sys().(*syscall.Stat_t).Uid != 0 && os.Geteuid() == 0 {
		return fmt.Errorf("the node could not open the files that root would leave in %s: run this as the directory's owner, with sudo -u", dir)
	}
	return nil
}

func lock(files vfs.FS, dir string) (held io.Closer, names []string, err error) {
	held, err = files.Lock(filepath.Join(dir, lockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, nil, fmt.Errorf("the data directory %s is in use by another usagi: stop that one, or choose another directory", dir)
	} else if err != nil {
		return nil, nil, fmt.Errorf("cannot lock the data directory: %w", err)
	}
	names, err = files.List(dir)
	if err != nil {
		return nil, nil, errors.Join(err, held.Close())
	}
	return held, names, nil
}

// Fill prepares a directory and calls write, which must put durable files into subdirs. The directory must be empty,
// missing, or left by a Fill that was cut short. If write fails, nothing is left behind.
func Fill(files vfs.FS, dir string, subdirs []string, write func() error) error {
	var made []string // innermost first
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		names, err := files.List(path)
		if len(made) == 0 && err == nil {
			if err := checkEmpty(dir, names, subdirs); err != nil { // before a lock file is added
				return err
			}
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	if err := files.MkdirAll(dir); err != nil {
		return fmt.Errorf("cannot create the data directory: %w", err)
	}
	held, names, err := lock(files, dir)
	if err != nil {
		return err
	}
	defer held.Close()
	if err := checkEmpty(dir, names, subdirs); err != nil {
		return err
	}
	f := filling{files, dir, subdirs}
	err = f.run(write)
	if err == nil {
		return nil
	}
	// The marker stays for as long as anything else does.
	if failed := f.wipe(); failed != nil {
		return errors.Join(err, failed)
	}
	return errors.Join(err, f.remove(append([]string{f.path(marker), f.path(lockFile)}, made...)...))
}

// Erase calls remove, which must delete a node's files durably. If that is cut short, no node starts from what is left.
func Erase(files vfs.FS, dir string, remove func() error) error {
	held, err := Lock(files, dir)
	if err != nil {
		return err
	}
	defer held.Close()
	return filling{FS: files, dir: dir}.run(remove)
}

func checkEmpty(dir string, names, subdirs []string) error {
	for _, name := range names {
		leftOver := slices.Contains(names, marker) && (name == marker || slices.Contains(subdirs, name))
		if !leftOver && name != lockFile && name != "lost+found" {
			return fmt.Errorf("%s is not empty, since it has %s: choose an empty or a new directory", dir, name)
		}
	}
	return nil
}

type filling struct {
	vfs.FS
	dir     string
	subdirs []string
}

func (f filling) path(elements ...string) string {
	return filepath.Join(f.dir, filepath.Join(elements...))
}

func (f filling) run(write func() error) error {
	file, err := f.Create(f.path(marker))
	if err != nil {
		return err
	}
	if err := errors.Join(file.Close(), f.SyncDir(f.dir), f.wipe()); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return errors.Join(f.Remove(f.path(marker)), f.SyncDir(f.dir))
}

func (f filling) wipe() (err error) {
	for _, subdir := range f.subdirs {
		names, _ := f.List(f.path(subdir)) // if it exists and cannot be listed, removing it fails below
		for _, name := range names {
			err = errors.Join(err, f.remove(f.path(subdir, name)))
		}
		err = errors.Join(err, f.remove(f.path(subdir)))
	}
	return errors.Join(err, f.SyncDir(f.dir))
}

func (f filling) remove(paths ...string) error {
	for _, path := range paths {
		if err := f.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
