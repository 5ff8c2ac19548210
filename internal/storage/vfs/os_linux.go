package vfs

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

const direct = unix.O_DIRECT

// blockSize is the unit of the block counts, which on Linux is the fragment size.
func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Frsize) } //nolint:unconvert // 32 bits on some architectures

func (f *osFile) syncData() error { return f.call(unix.Fdatasync) }

func (f *osFile) Allocate(size int64) error {
	if size == 0 {
		return nil // fallocate refuses an empty range
	}
	err := f.call(func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.fillZeros(size)
	}
	if err != nil {
		return &fs.PathError{Op: "allocate", Path: f.Name(), Err: err}
	}
	return nil
}

func (f *osFile) Prefetch(offset, length int64) {
	const step = 256 << 10 // the kernel cuts advice down to the device's largest request
	for end := offset + length; offset < end; offset += step {
		_ = f.call(func(fd int) error { return unix.Fadvise(fd, offset, min(step, end-offset), unix.FADV_WILLNEED) }) // the read tells of any fault
	}
}

// call makes a system call on the file, again if a signal interrupts it. Control keeps a
// concurrent Close from handing the descriptor to another file meanwhile.
func (f *osFile) call(syscall func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var result error = unix.EINTR
	err = conn.Control(func(fd uintptr) {
		for errors.Is(result, unix.EINTR) {
			result = syscall(int(fd))
		}
	})
	if err != nil {
		return err
	}
	return result
}
