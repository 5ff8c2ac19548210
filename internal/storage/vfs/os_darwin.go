package vfs

import "golang.org/x/sys/unix"

// direct is zero, since macOS has no O_DIRECT.
const direct = 0

func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

// syncData relies on os.File.Sync being F_FULLFSYNC: fsync alone stops at the drive's cache.
func (f *osFile) syncData() error { return f.File.Sync() }

func (f *osFile) Allocate(size int64) error { return f.fillZeros(size) }

// Prefetch leaves reading ahead to the kernel, since macOS has no posix_fadvise.
func (*osFile) Prefetch(int64, int64) {}
