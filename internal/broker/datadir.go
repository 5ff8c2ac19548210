package broker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/usagi-mq/usagi/internal/datadir"
	"github.com/usagi-mq/usagi/internal/vfs"
)

// What a data directory holds, beside the files of its groups, which package cluster names.
const (
	reserveFile = "reserve"
	spillDir    = "spill" // the local shard's packs
)

// A dataDir is a directory that this process has to itself.
type dataDir struct {
	fs   vfs.FS
	root string
	lock io.Closer

	mu       sync.Mutex
	reserved bool
}

func openDataDir(files vfs.FS, root string) (*dataDir, error) {
	if err := files.MkdirAll(root); err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	lock, err := datadir.Lock(files, root)
	return &dataDir{fs: files, root: root, lock: lock}, err
}

func (d *dataDir) path(elements ...string) string {
	return filepath.Join(d.root, filepath.Join(elements...))
}

// keepReserve sets disk aside, so that a disk which something else fills still has room for the
// checkpoint that lets consumed messages give theirs back.
func (d *dataDir) keepReserve(size int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reserved {
		return nil
	}
	file, err := d.fs.Create(d.path(reserveFile))
	if err != nil {
		return err
	}
	err = errors.Join(file.Allocate(size), file.Close())
	d.reserved = err == nil
	return err
}

// spendReserve gives the reserve to whatever needs it.
func (d *dataDir) spendReserve() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reserved = false
	if err := d.fs.Remove(d.path(reserveFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// wipeSpill removes the packs of queues that do not outlive the process.
func (d *dataDir) wipeSpill() error {
	names, err := d.fs.List(d.path(spillDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range names {
		err = errors.Join(err, d.fs.Remove(d.path(spillDir, name)))
	}
	return err
}
