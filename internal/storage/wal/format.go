package wal

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A log is a directory of segments with consecutive numbers, such as 000000000000002a.wal, and of
// spare files, such as 0000000000000007.spare, whose contents mean nothing. The name of an empty
// file, such as 000000000000002a.reached, says that the segments go at least so far. A log may lack it.
const (
	segmentSuffix = ".wal"
	spareSuffix   = ".spare"
	reachedSuffix = ".reached"
)

func filePath(dir string, number uint64, suffix string) string {
	return filepath.Join(dir, fmt.Sprintf("%016x%s", number, suffix))
}

// fileNumbers picks the files of one kind out of a directory's names, and keeps their order.
func fileNumbers(names []string, suffix string) []uint64 {
	var numbers []uint64
	for _, name := range names {
		number, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 16, 64)
		if err == nil && name == filePath("", number, suffix) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

var (
	format = record.Format{Magic: "usagiwal", Version: 4}
	le     = binary.LittleEndian
)

// A segment is a header, frames end to end, and then whatever the file held before. Numbers are
// little-endian. The header lies within one sector, so it can be rewritten in place:
//
//	0             16           24         32                 40           48            52
//	+-------------+------------+----------+------------------+------------+-------------+
//	| file header | number u64 | salt u64 | previous end u64 | synced u64 | CRC-32C u32 |
//	+-------------+------------+----------+------------------+------------+-------------+
//
// The checksum covers the 48 bytes before it.
const headerSize = 52

type header struct {
	number      uint64 // as in the file's name
	salt        uint64 // random; zero until the segment is begun
	previousEnd int64  // where the frames of the segment before end; zero in a log's first
	synced      int64  // the frames before this offset were durable when the header was written
}

func (h header) begun() bool { return h.salt != 0 }

// newSalt is unpredictable, so that no payload can be made to look like a frame.
func newSalt() uint64 {
	var salt [8]byte
	rand.Read(salt[:])
	return le.Uint64(salt[:]) | 1
}

func (h header) encode(into *[headerSize]byte) {
	b := format.AppendHeader(into[:0])
	b = le.AppendUint64(b, h.number)
	b = le.AppendUint64(b, h.salt)
	b = le.AppendUint64(b, uint64(h.previousEnd))
	b = le.AppendUint64(b, uint64(h.synced))
	le.PutUint32(into[len(b):], record.Checksum(0, b))
}

func decodeHeader(path string, b []byte) (header, error) {
	if err := format.CheckHeader(path, b); err != nil {
		return header{}, err
	}
	if len(b) < headerSize || le.Uint32(b[48:]) != record.Checksum(0, b[:48]) {
		return header{}, &record.DamageError{Path: path, Offset: record.FileHeaderSize,
			Cause: "the segment's header fails its checksum"}
	}
	return header{
		number:      le.Uint64(b[16:]),
		salt:        le.Uint64(b[24:]),
		previousEnd: int64(le.Uint64(b[32:])),
		synced:      int64(le.Uint64(b[40:])),
	}, nil
}

// A frame holds one record:
//
//	0          8            16           20                    24            28
//	+----------+------------+------------+---------------------+-------------+---------+
//	| salt u64 | synced u64 | length u32 | payload CRC-32C u32 | CRC-32C u32 | payload |
//	+----------+------------+------------+---------------------+-------------+---------+
//
// The salt is the segment's. It tells a frame from stale or crafted bytes, and lets recovery find
// the frames that follow a broken one. The last checksum covers the 24 bytes before it, and starts
// from the low 32 bits of the frame's offset rather than from zero, so a frame is valid in one
// place only.
const (
	frameSize = 28

	// MaxRecord is the length of the largest payload.
	MaxRecord = 1 << 30
)

type frame struct {
	synced   int64 // the frames before this offset were durable when this one was written
	length   uint32
	checksum uint32 // of the payload
}

func (f frame) encode(b []byte, salt uint64, offset int64) {
	le.PutUint64(b, salt)
	le.PutUint64(b[8:], uint64(f.synced))
	le.PutUint32(b[16:], f.length)
	le.PutUint32(b[20:], f.checksum)
	le.PutUint32(b[24:], record.Checksum(uint32(offset), b[:24]))
}

func decodeFrame(b []byte, salt uint64, offset int64) (_ frame, valid bool) {
	if len(b) < frameSize || le.Uint64(b) != salt || le.Uint32(b[24:]) != record.Checksum(uint32(offset), b[:24]) {
		return frame{}, false
	}
	f := frame{synced: int64(le.Uint64(b[8:])), length: le.Uint32(b[16:]), checksum: le.Uint32(b[20:])}
	return f, f.length <= MaxRecord
}
