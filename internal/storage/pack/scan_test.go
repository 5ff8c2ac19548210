package pack

import (
	"encoding/binary"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// A pack here is one piece with a sound checksum, and then anything.
func FuzzScan(f *testing.F) {
	f.Add([]byte("\x07\x00\xac\x02\x01\x0afirst\x01\x08last"), []byte{0, 0})
	f.Fuzz(func(t *testing.T, piece, rest []byte) {
		dir, disk := openDir(t)
		writeSample(t, dir, 1)
		file, err := vfs.ReadFile(disk, dir.Path(1))
		if err != nil {
			t.Fatal(err)
		}
		at := Location{Pack: 1, Offset: record.FileHeaderSize}
		file = append(binary.LittleEndian.AppendUint32(append(file[:at.Offset], piece...), checksum(at, piece)), rest...)
		if err := vfs.WriteAtomic(disk, dir.Path(1), file); err != nil {
			t.Fatal(err)
		}
		found, _ := dir.Scan(1, 64)
		for _, block := range found {
			if _, err := dir.Read(block.Location, block.Span); err != nil && !record.IsDamage(err) || block.end() > int64(len(file)) {
				t.Fatalf("%+v: %v", block, err)
			}
		}
	})
}
