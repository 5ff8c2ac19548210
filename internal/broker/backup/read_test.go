package backup

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// The sample has a classic and a quorum queue, a stream and a topic, with a few messages each.
func FuzzRestore(f *testing.F) {
	sample, err := os.ReadFile("testdata/sample.backup")
	if err == nil {
		_, err = Restore(crashfs.New(), "/data", bytes.NewReader(sample), "the sample")
	}
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample[:len(sample)-record.HeaderSize-sha256.Size])
	f.Fuzz(func(t *testing.T, records []byte) {
		var file bytes.Buffer
		sum := sha256.New()
		w := &sections{out: io.MultiWriter(&file, sum)}
		w.send(records)
		w.end(sum) // or hardly anything would get past the checksum
		_, unsound := Verify(bytes.NewReader(file.Bytes()), "it", nil)
		disk := crashfs.New()
		_, err := Restore(disk, "/data", &file, "it")
		if left, _ := disk.List("/data"); err != nil && len(left) > 0 {
			t.Fatalf("a restore that failed left %v: %v", left, err)
		}
		if err == nil && unsound != nil {
			t.Fatalf("it is restored, although %v", unsound)
		}
	})
}
