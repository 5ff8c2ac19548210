package wal

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// golden is version 1 of the format: a Sync of "one" and "", a Sync of "three", and an Idle.
// Logs like it are on people's disks, so it must never change. Later versions have the same layout.
const golden = `
	757361676977616c 01000000 fe280ac7
	2a00000000000000 efcdab8967452301 a00f000000000000 9000000000000000 017fe36f
	efcdab8967452301 3400000000000000 03000000 e9b2942a 742b78dc 6f6e65
	efcdab8967452301 3400000000000000 00000000 00000000 32dc76ac
	efcdab8967452301 6f00000000000000 05000000 bc51441c da3ca0a6 7468726565
`

func goldenBytes(t testing.TB) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(golden), ""))
	must(t, err)
	return data
}

func TestFormatIsPinned(t *testing.T) {
	const path = dir + "/000000000000002a.wal"
	wantReplay(t, diskWith(t, map[string]string{path: string(goldenBytes(t))}), []string{"one", "", "three"})

	var begun [headerSize]byte
	header{number: 42, salt: 0x0123456789abcdef, previousEnd: 4000, synced: headerSize}.encode(&begun)
	fs := diskWith(t, map[string]string{path: string(begun[:])})
	// No room to make a next segment in, so that all goes into this one.
	fs.SetHook(func(op crashfs.Op) error {
		if op.Kind == crashfs.Create && op.Path != dir {
			return syscall.ENOSPC
		}
		return nil
	})
	l, _ := open(t, fs, small)
	commit(t, l, "one", "")
	commit(t, l, "three")
	must(t, l.Close())
	got, err := vfs.ReadFile(fs, path)
	must(t, err)
	if want := "usagiwal\x04\x00\x00\x00\xb5\xb3\x6d\x61" + string(goldenBytes(t)[16:]); string(got) != want {
		t.Errorf("wrote:\n%s", hex.Dump(got))
	}
}

// FuzzSegment holds that any bytes are refused with a reason, or give a log that works.
func FuzzSegment(f *testing.F) {
	f.Add(goldenBytes(f), false)
	f.Add(goldenBytes(f)[:120], true)
	f.Fuzz(func(t *testing.T, data []byte, fix bool) {
		data = slices.Clone(data)
		if fix {
			fixChecksums(data)
		}
		fs := diskWith(t, map[string]string{segmentPath(42): string(data)})
		l, got, err := tryOpen(fs, dir, small)
		if errors.As(err, new(*record.DamageError)) || errors.As(err, new(*record.NewerFormatError)) {
			return
		}
		must(t, err)
		got = append(got, commit(t, l, "more")...)
		must(t, l.Close())
		wantReplay(t, fs, got)
	})
}

// fixChecksums gets the fuzzer past the checksums, which it could not guess.
func fixChecksums(data []byte) {
	if len(data) < headerSize {
		return
	}
	le.PutUint32(data[48:], record.Checksum(0, data[:48]))
	for at := headerSize; at+frameSize <= len(data); {
		head, end := data[at:], at+frameSize+int(le.Uint32(data[at+16:]))
		le.PutUint32(head[20:], record.Checksum(0, data[at+frameSize:min(end, len(data))]))
		le.PutUint32(head[24:], record.Checksum(uint32(at), head[:24]))
		at = end
	}
}
