package wal

import (
	"bytes"
	"sync"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func BenchmarkSync(b *testing.B) {
	b.Run("1KiB", func(b *testing.B) { benchmarkSync(b, 1<<10) })
	b.Run("1MiB", func(b *testing.B) { benchmarkSync(b, 1<<20) })
}

func benchmarkSync(b *testing.B, size int) {
	l, _, err := tryOpen(vfs.OS, b.TempDir(), Options{})
	must(b, err)
	defer l.Close()
	var checkpoints sync.WaitGroup
	defer checkpoints.Wait()
	head, data := make([]byte, 24), bytes.Repeat([]byte{7}, size)
	var marked uint64
	write := func() {
		l.Append(head, data)
		must(b, l.Sync())
		if mark := l.Mark(); mark-marked > 2*defaultSegmentSize {
			marked = mark
			checkpoints.Go(func() {
				if err := l.Release(mark); err != nil {
					b.Error(err)
				}
			})
		}
	}
	// Past the first segment, which is not prewritten.
	for l.Mark() < firstSegmentSize {
		write()
	}
	b.SetBytes(int64(size))
	b.ReportAllocs()
	for b.Loop() {
		write()
	}
}

func BenchmarkReplay(b *testing.B) {
	dir := b.TempDir()
	l, _, err := tryOpen(vfs.OS, dir, Options{})
	must(b, err)
	for i := range 64 << 10 {
		l.Append(nil, zeros[:1024])
		if i%1024 == 0 {
			must(b, l.Sync())
		}
	}
	must(b, l.Close())
	b.SetBytes(l.Size())
	for b.Loop() {
		l, err := Open(vfs.OS, dir, Options{}, func([]byte) error { return nil })
		must(b, err)
		must(b, l.Close())
	}
}
