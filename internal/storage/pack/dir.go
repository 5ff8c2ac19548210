package pack

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"weak"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	suffix = ".pack"
	// maxOpen bounds a directory's descriptors, however many queues and packs there are.
	maxOpen = 32
)

// Dir is the packs of one shard.
type Dir struct {
	fs      vfs.FS
	path    string
	durable bool
	lenient bool // a pack's header may be damaged

	mu    sync.Mutex
	open  []*descriptor            // least recently used first
	large [16]weak.Pointer[Shared] // the large messages last read
}

type descriptor struct {
	vfs.File
	id    uint64
	fault error // what is wrong with its header, in a lenient Dir
	users int   // readers, and one for being in Dir.open
}

// OpenDir opens a directory of packs, creating it if need be, and lists the ids of those in it.
// Packs are synced only in a durable directory.
func OpenDir(fs vfs.FS, path string, durable bool) (*Dir, []uint64, error) {
	if err := fs.MkdirAll(path); err != nil {
		return nil, nil, err
	}
	d := &Dir{fs: fs, path: path, durable: durable}
	ids, err := d.List()
	return d, ids, err
}

// ReadOnly opens a directory of packs, which need not exist, for reading only. It serves the intact blocks even of a
// pack whose header is damaged; only Check reports that.
func ReadOnly(fs vfs.FS, path string) *Dir { return &Dir{fs: fs, path: path, lenient: true} }

// List returns the ids of the packs, oldest first.
func (d *Dir) List() (ids []uint64, _ error) {
	names, err := d.fs.List(d.path)
	for _, name := range names {
		stem, isPack := strings.CutSuffix(name, suffix)
		if id, err := strconv.ParseUint(stem, 10, 64); isPack && err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// Name returns the name of a pack's file.
func Name(id uint64) string { return fmt.Sprintf("%012d%s", id, suffix) }

// Path returns the path of a pack's file.
func (d *Dir) Path(id uint64) string { return filepath.Join(d.path, Name(id)) }

// Check verifies that a pack is there, at its full size and in a known format.
func (d *Dir) Check(id uint64, size int64) error {
	file, err := d.acquire(id)
	if err != nil {
		return err
	}
	defer d.release(file)
	actual, err := file.Size()
	if err == nil && actual < size {
		err = d.damage(Location{Pack: id, Offset: actual}, fmt.Sprintf("the file should have %d bytes", size))
	}
	return cmp.Or(err, file.fault)
}

// Remove deletes a pack. Reads under way are not disturbed.
func (d *Dir) Remove(id uint64) error {
	// The name goes first, so that no reader can cache a descriptor that would pin the space.
	err := d.fs.Remove(d.Path(id))
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := d.find(id); i >= 0 {
		d.evict(i)
	}
	return err
}

// Close closes the cached descriptors.
func (d *Dir) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.open) > 0 {
		d.evict(0)
	}
}

func (d *Dir) acquire(id uint64) (*descriptor, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := d.find(id); i >= 0 {
		cached := d.open[i]
		d.open = append(slices.Delete(d.open, i, i+1), cached)
		cached.users++
		return cached, nil
	}
	if len(d.open) == maxOpen {
		d.evict(0)
	}
	file, err := d.fs.Open(d.Path(id))
	if errors.Is(err, fs.ErrNotExist) && d.lenient {
		return nil, fmt.Errorf("%s is %w", d.Path(id), record.ErrMissing)
	} else if err != nil {
		return nil, err
	}
	head := make([]byte, record.FileHeaderSize)
	err = d.readAt(file, head, Location{Pack: id})
	if err == nil {
		err = format.CheckHeader(d.Path(id), head)
	}
	if err != nil && (!d.lenient || !record.IsDamage(err)) {
		file.Close()
		return nil, err
	}
	opened := &descriptor{File: file, id: id, fault: err, users: 2}
	d.open = append(d.open, opened)
	return opened, nil
}

func (d *Dir) find(id uint64) int {
	return slices.IndexFunc(d.open, func(f *descriptor) bool { return f.id == id })
}

func (d *Dir) evict(i int) {
	d.open[i].dropUser()
	d.open = slices.Delete(d.open, i, i+1)
}

func (d *Dir) release(f *descriptor) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.dropUser()
}

func (f *descriptor) dropUser() {
	f.users--
	if f.users == 0 {
		f.Close()
	}
}
