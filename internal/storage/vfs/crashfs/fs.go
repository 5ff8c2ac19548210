package crashfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// ErrPowerCut is the error of every operation on an FS after its Crash or Kill.
var ErrPowerCut = errors.New("power cut")

// Kind is a kind of operation.
type Kind string

// The kinds of operation that a hook sees.
const (
	Create  Kind = "create" // also MkdirAll
	Open    Kind = "open"   // also List, Lock and the first half of SyncDir: all need a descriptor
	Read    Kind = "read"   // also Size and FreeSpace
	Write   Kind = "write"  // also Allocate
	Sync    Kind = "sync"
	SyncDir Kind = "syncdir"
	Rename  Kind = "rename" // Path is the new name
	Remove  Kind = "remove"
)

// Op is an operation that is about to happen. An open file goes by the path it was opened with.
type Op struct {
	Kind Kind
	Path string
}

// FS is a file system in memory.
type FS struct {
	hook atomic.Pointer[func(Op) error]

	mu sync.Mutex
	disk
	dead   bool
	open   int
	locked map[string]bool
}

// disk is the part of an FS that outlives a process.
type disk struct {
	dirs        map[string]bool
	files       map[string]*inode
	durable     names        // the files as of each directory's last sync
	nameChanges []nameChange // what happened to them since
	capacity    int64
	used        int64
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty file system with a capacity of 1 TiB. Only "/" and "." exist.
func New() *FS {
	return &FS{locked: map[string]bool{}, disk: disk{
		dirs:     map[string]bool{"/": true, ".": true},
		files:    map[string]*inode{},
		durable:  newNames(),
		capacity: 1 << 40,
	}}
}

// SetHook has hook called before every operation but Close, or nothing if it is nil. The hook may
// block, call Crash, or return an error, with which the operation then fails without effect.
func (f *FS) SetHook(hook func(Op) error) { f.hook.Store(&hook) }

// SetCapacity limits the total size of the files. Growth past it fails with ENOSPC, after writing
// what fits. A removed file counts until it is closed.
func (f *FS) SetCapacity(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.capacity = bytes
}

// OpenFiles counts the files that are open, locks aside.
func (f *FS) OpenFiles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open
}

// FlipBit inverts one bit (0 to 7) of a file's byte, as a failing disk might.
func (f *FS) FlipBit(path string, offset int64, bit int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	node := f.files[filepath.Clean(path)]
	if node == nil {
		return failure(Op{Write, path}, syscall.ENOENT)
	}
	if offset < 0 || offset >= node.size() {
		return failure(Op{Write, path}, syscall.EINVAL)
	}
	node.data[offset] ^= 1 << bit
	return nil
}

// do runs the hook and then, under the lock, the operation. It passes on the path cleaned.
func (f *FS) do(kind Kind, path string, operation func(path string) error) error {
	op := Op{kind, filepath.Clean(path)}
	if hook := f.hook.Load(); hook != nil && *hook != nil {
		if err := (*hook)(op); err != nil {
			return failure(op, err)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dead {
		return failure(op, ErrPowerCut)
	}
	return failure(op, operation(op.Path))
}

func failure(op Op, err error) error {
	switch {
	case err == nil:
		return nil
	case op.Kind == Sync || op.Kind == SyncDir:
		return &vfs.SyncError{Path: op.Path, Err: err}
	default:
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
}

// Create implements vfs.FS.
func (f *FS) Create(path string) (opened vfs.File, err error) {
	err = f.do(Create, path, func(path string) error {
		node, err := f.findOrMake(path)
		if err != nil {
			return err
		}
		f.used -= node.size()
		node.truncate(0)
		opened = f.newFile(path, node, true)
		return nil
	})
	return opened, err
}

func (f *FS) findOrMake(path string) (*inode, error) {
	if err := f.checkFileName(path); err != nil {
		return nil, err
	}
	if f.files[path] == nil {
		node := &inode{refs: 1}
		f.files[path] = node
		f.nameChanges = append(f.nameChanges, nameChange{node: node, dir: filepath.Dir(path), to: path})
	}
	return f.files[path], nil
}

func (f *FS) checkFileName(path string) error {
	if f.dirs[path] {
		return syscall.EISDIR
	}
	return f.checkDir(filepath.Dir(path))
}

func (f *FS) checkDir(dir string) error {
	if !f.dirs[dir] {
		return syscall.ENOENT
	}
	return nil
}

// Open implements vfs.FS.
func (f *FS) Open(path string) (vfs.File, error) { return f.openExisting(path, false) }

// OpenWrite implements vfs.FS.
func (f *FS) OpenWrite(path string) (vfs.File, error) { return f.openExisting(path, true) }

func (f *FS) openExisting(path string, writable bool) (opened vfs.File, err error) {
	err = f.do(Open, path, func(path string) error {
		if f.files[path] == nil {
			return syscall.ENOENT
		}
		opened = f.newFile(path, f.files[path], writable)
		return nil
	})
	return opened, err
}

// Remove implements vfs.FS.
func (f *FS) Remove(path string) error {
	return f.do(Remove, path, func(path string) error {
		node := f.files[path]
		switch {
		case node != nil:
			delete(f.files, path)
			f.unref(node)
			f.nameChanges = append(f.nameChanges, nameChange{node: node, dir: filepath.Dir(path)})
		case !f.dirs[path]:
			return syscall.ENOENT
		case len(f.list(path)) > 0:
			return syscall.ENOTEMPTY
		default:
			f.syncDir(path)
			delete(f.dirs, path)
		}
		return nil
	})
}

func (f *FS) unref(node *inode) {
	node.refs--
	if node.refs == 0 {
		f.used -= node.size()
	}
}

// Rename implements vfs.FS. A rename is durable once the directory of to is synced.
func (f *FS) Rename(from, to string) error {
	from = filepath.Clean(from)
	return f.do(Rename, to, func(to string) error {
		node := f.files[from]
		if node == nil {
			return syscall.ENOENT
		}
		if err := f.checkFileName(to); err != nil {
			return err
		}
		delete(f.files, from)
		if replaced := f.files[to]; replaced != nil {
			f.unref(replaced)
		}
		f.files[to] = node
		f.nameChanges = append(f.nameChanges, nameChange{node: node, dir: filepath.Dir(to), to: to})
		return nil
	})
}

// MkdirAll implements vfs.FS.
func (f *FS) MkdirAll(path string) error {
	return f.do(Create, path, func(path string) error {
		var missing []string
		for ; !f.dirs[path]; path = filepath.Dir(path) {
			if f.files[path] != nil {
				return syscall.ENOTDIR
			}
			missing = append(missing, path)
		}
		for _, dir := range missing {
			f.dirs[dir] = true
		}
		return nil
	})
}

// List implements vfs.FS.
func (f *FS) List(dir string) (names []string, err error) {
	err = f.do(Open, dir, func(dir string) error {
		names = f.list(dir)
		if f.files[dir] != nil {
			return syscall.ENOTDIR
		}
		return f.checkDir(dir)
	})
	return names, err
}

func (f *FS) list(dir string) []string {
	names := appendChildren(appendChildren(nil, f.dirs, dir), f.files, dir)
	slices.Sort(names)
	return names
}

func appendChildren[V any](names []string, paths map[string]V, dir string) []string {
	for path := range paths {
		if path != dir && filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	return names
}

// SyncDir implements vfs.FS.
func (f *FS) SyncDir(dir string) error {
	if err := f.do(Open, dir, f.checkDir); err != nil {
		return err
	}
	return f.do(SyncDir, dir, func(dir string) error {
		f.syncDir(dir)
		return nil
	})
}

// Lock implements vfs.FS.
func (f *FS) Lock(path string) (held io.Closer, err error) {
	err = f.do(Open, path, func(path string) error {
		if f.locked[path] {
			return vfs.ErrLocked
		}
		if _, err := f.findOrMake(path); err != nil {
			return err
		}
		f.locked[path] = true
		held = lock(sync.OnceFunc(func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.locked, path)
		}))
		return nil
	})
	return held, err
}

type lock func()

func (unlock lock) Close() error {
	unlock()
	return nil
}

// FreeSpace implements vfs.FS.
func (f *FS) FreeSpace(dir string) (free int64, err error) {
	err = f.do(Read, dir, func(dir string) error {
		free = f.free()
		return f.checkDir(dir)
	})
	return free, err
}

func (f *FS) free() int64 { return max(0, f.capacity-f.used) }

// CreateDirect is Create, since a direct write is no more durable than another.
func (f *FS) CreateDirect(path string) (vfs.File, error) { return f.Create(path) }
