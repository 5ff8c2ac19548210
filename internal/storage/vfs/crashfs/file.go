package crashfs

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
)

// inode is a file's contents, and what it takes to get back to their last synced state.
type inode struct {
	data    []byte
	changes []change // since the last sync, oldest first
	refs    int      // its name, and each open file
}

// change is an unsynced write, extension or truncation.
type change struct {
	truncated      bool
	offset, length int64  // the range written; a truncation keeps what is before offset
	old            []byte // what that range held, or the whole file if it was truncated
	oldSize        int64
}

func (n *inode) size() int64 { return int64(len(n.data)) }

func (n *inode) truncate(size int64) {
	if n.size() > size {
		n.changes = append(n.changes, change{truncated: true, offset: size, old: n.data, oldSize: n.size()})
		n.data = bytes.Clone(n.data[:size])
	}
}

// write with no data only extends the file to offset.
func (n *inode) write(data []byte, offset int64) {
	size, end := n.size(), offset+int64(len(data))
	old := bytes.Clone(n.data[min(offset, size):min(end, size)])
	n.changes = append(n.changes, change{offset: offset, length: end - offset, old: old, oldSize: size})
	n.data = extend(n.data, end)
	copy(n.data[offset:], data)
}

func extend(data []byte, size int64) []byte {
	return append(data, make([]byte, max(0, size-int64(len(data))))...)
}

// file is an open file.
type file struct {
	fs       *FS
	path     string
	node     *inode
	writable bool
	closed   bool
}

func (f *FS) newFile(path string, node *inode, writable bool) *file {
	f.open++
	node.refs++
	return &file{fs: f, path: path, node: node, writable: writable}
}

func (f *file) do(kind Kind, operation func() error) error {
	return f.fs.do(kind, f.path, func(string) error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case kind == Write && !f.writable:
			return syscall.EBADF
		default:
			return operation()
		}
	})
}

func (f *file) ReadAt(into []byte, offset int64) (n int, err error) {
	err = f.do(Read, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = copy(into, f.node.data[min(offset, f.node.size()):])
		return nil
	})
	if err == nil && n < len(into) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.do(Write, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		room := f.node.size() + f.fs.free() - offset
		n = int(max(0, min(room, int64(len(data)))))
		if n > 0 {
			f.write(data[:n], offset)
		}
		if n < len(data) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) Allocate(size int64) error {
	return f.do(Write, func() error {
		if size > f.node.size()+f.fs.free() {
			return syscall.ENOSPC
		}
		f.write(nil, size)
		return nil
	})
}

func (*file) Prefetch(int64, int64) {}

func (f *file) Truncate(size int64) error {
	return f.do(Write, func() error {
		if size < 0 || size > f.node.size() {
			return syscall.EINVAL
		}
		f.fs.used -= f.node.size() - size
		f.node.truncate(size)
		return nil
	})
}

func (f *file) write(data []byte, offset int64) {
	before := f.node.size()
	f.node.write(data, offset)
	f.fs.used += f.node.size() - before
}

func (f *file) Sync() error {
	return f.do(Sync, func() error {
		f.node.changes = nil
		return nil
	})
}

func (f *file) Size() (size int64, err error) {
	err = f.do(Read, func() error {
		size = f.node.size()
		return nil
	})
	return size, err
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return failure(Op{"close", f.path}, fs.ErrClosed)
	}
	f.closed = true
	f.fs.open--
	if f.fs.dead {
		return failure(Op{"close", f.path}, ErrPowerCut)
	}
	f.fs.unref(f.node)
	return nil
}
