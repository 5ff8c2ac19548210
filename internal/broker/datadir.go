package broker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// What a data directory holds, beside the files of its groups, which package membership names.
const (
	reserveFile = "reserve"
	spillDir    = "spill" // the local shard's packs
)

// A dataDir is a directory that this process has to itself.
type dataDir struct {
	fs   *vfs.Reserve // every write to the directory goes through it
	root string
	lock io.Closer
}

func openDataDir(files vfs.FS, root string) (*dataDir, error) {
	if err := files.MkdirAll(root); err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	lock, err := datadir.Lock(files, root)
	if err != nil {
		return nil, err
	}
	reserve, err := vfs.OpenReserve(files, root, filepath.Join(root, reserveFile))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &dataDir{fs: reserve, root: root, lock: lock}, nil
}

func (d *dataDir) path(elements ...string) string {
	return filepath.Join(d.root, filepath.Join(elements...))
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
