package wal

import (
	"bytes"

	"github.com/usagi-mq/usagi/internal/format/record"
)

const (
	// noCopyFrom is the length from which data is written from the caller's memory: copying that much costs more than
	// another system call.
	noCopyFrom = 256 << 10
	// idleBuffer is the most memory that an idle log holds on to.
	idleBuffer = 1 << 20
)

// batch is the records that await a Sync. Their frames are filled in only when they are written,
// because until then it is not known in which segment they will land.
type batch struct {
	buffer  []byte // the frames end to end, without the uncopied data
	records []pending
	size    int64 // on disk
}

type pending struct {
	frame
	uncopied []byte // the end of the payload, if it is not in the buffer
	copied   bool   // copyData has replaced uncopied by a copy
}

func (b *batch) add(head, data []byte) {
	p := pending{frame: frame{
		length:   uint32(len(head) + len(data)),
		checksum: record.Checksum(record.Checksum(0, head), data),
	}}
	b.buffer = append(append(b.buffer, zeros[:frameSize]...), head...)
	if len(data) >= noCopyFrom {
		p.uncopied = data
	} else {
		b.buffer = append(b.buffer, data...)
	}
	b.records = append(b.records, p)
	b.size += frameSize + int64(p.length)
}

// writeTo writes the frames at the end of a segment. Should it fail, a later call puts the same
// bytes in the same places, so the two attempts cannot mix into something that was never appended.
func (b *batch) writeTo(s *segment) error {
	written := s.end
	write := func(data []byte) error {
		if len(data) == 0 {
			return nil
		}
		n, err := s.file.WriteAt(data, written)
		written += int64(n)
		return err
	}
	offset, from, to := s.end, 0, 0
	for _, p := range b.records {
		p.synced = s.end
		p.encode(b.buffer[to:], s.salt, offset)
		offset += frameSize + int64(p.length)
		to += frameSize + int(p.length) - len(p.uncopied)
		if p.uncopied == nil {
			continue
		}
		if err := write(b.buffer[from:to]); err != nil {
			return err
		}
		if err := write(p.uncopied); err != nil {
			return err
		}
		from = to
	}
	return write(b.buffer[from:])
}

// copyData copies the data that is still in the caller's memory, which the caller may change once Sync has returned.
func (b *batch) copyData() {
	for i := range b.records {
		if p := &b.records[i]; !p.copied {
			p.uncopied, p.copied = bytes.Clone(p.uncopied), true
		}
	}
}

func (b *batch) reset() {
	clear(b.records)
	*b = batch{buffer: b.buffer[:0], records: b.records[:0]}
}

// shrink gives back the memory of a past burst.
func (b *batch) shrink() {
	if b.size == 0 && cap(b.buffer) > idleBuffer {
		*b = batch{}
	}
}
