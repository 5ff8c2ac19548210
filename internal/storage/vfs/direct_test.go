package vfs_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func TestADirectFileHasWhatWasWrittenAndThenZerosToAWholeSector(t *testing.T) {
	const sector, chunk = 4096, 2 << 20
	data := make([]byte, 2*chunk+sector+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	onBoth(t, func(t *testing.T, disk vfs.FS, dir string) {
		// The longest goes first, and leaves its bytes in the buffer that the others get.
		for _, size := range []int{len(data), chunk + 1, chunk, chunk - 1, sector, 1, 0} {
			file, err := disk.CreateDirect(dir + "/f")
			must(t, err)
			w := vfs.NewDirectWriter(file)
			for part := range slices.Chunk(data[:size], 700_001) {
				if n, err := w.Write(part); n != len(part) || err != nil {
					t.Fatalf("it takes %d bytes of %d: %v", n, len(part), err)
				}
			}
			must(t, errors.Join(w.Flush(), file.Sync(), file.Close()))
			want := make([]byte, (size+sector-1)/sector*sector)
			copy(want, data[:size])
			if got, err := vfs.ReadFile(disk, dir+"/f"); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%d bytes come back as %d that are not those with zeros: %v", size, len(got), err)
			}
		}
	})
}

func TestADirectWriterKeepsItsFirstError(t *testing.T) {
	file, err := vfs.OS.CreateDirect(t.TempDir() + "/f")
	must(t, err)
	must(t, file.Close())
	w := vfs.NewDirectWriter(file)
	_, first := w.Write(make([]byte, 3<<20))
	_, second := w.Write([]byte("x"))
	for _, err := range []error{first, second, w.Flush()} {
		if !errors.Is(err, fs.ErrClosed) {
			t.Errorf("a closed file gives %v", err)
		}
	}
}
