package pack

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Writer writes one pack. A failed write is reported by Finish.
type Writer struct {
	dir    *Dir // nil, like file, if it was made by Stream
	id     uint64
	file   vfs.File
	out    flusher
	size   int64
	shared map[identity]int64 // the offsets of those already written

	sum   [checksumSize]byte
	block []byte // the block being built
	next  uint64 // the position after its last message
}

type flusher interface {
	io.Writer
	Flush() error
}

// An identity recognises a shared message: by its address until it has been on disk, and then by its origin.
type identity struct {
	fresh  *Shared
	origin Location
}

// Create starts a pack. A cold pack is unlikely to be read soon, so it bypasses the kernel's page cache, which costs
// several times as much CPU to fill as the write itself.
func (d *Dir) Create(id uint64, cold bool) (*Writer, error) {
	create := d.fs.Create
	if cold {
		create = d.fs.CreateDirect
	}
	file, err := create(d.Path(id))
	if err != nil {
		return nil, err
	}
	var w *Writer
	if cold {
		w = newWriter(id, vfs.NewDirectWriter(file))
	} else {
		w = Stream(id, io.NewOffsetWriter(file, 0))
	}
	w.dir, w.file = d, file
	return w, nil
}

// Stream starts a pack that is written to out rather than to a directory.
func Stream(id uint64, out io.Writer) *Writer {
	return newWriter(id, bufio.NewWriterSize(out, 256<<10))
}

func newWriter(id uint64, out flusher) *Writer {
	w := &Writer{id: id, out: out, shared: map[identity]int64{}}
	w.write(format.AppendHeader(nil))
	return w
}

// BeginBlock starts a block of a lane's messages from position first onwards.
func (w *Writer) BeginBlock(queue, lane, first uint64) {
	w.block = record.AppendUints(w.block[:0], queue, lane, first)
	w.next = first
}

// Add puts a message, as [Block.At] returned it, into the block. Positions must rise.
func (w *Writer) Add(position uint64, message []byte, shared *Shared) {
	w.block = record.AppendUint(w.block, position-w.next)
	w.next = position + 1
	if shared == nil {
		w.block = append(record.AppendUint(w.block, uint64(len(message))<<1), message...)
		return
	}
	id := identity{origin: shared.origin}
	if id.origin == (Location{}) {
		id.fresh = shared
	}
	offset, written := w.shared[id]
	if !written {
		offset = w.piece(message).Offset
		w.shared[id] = offset
	}
	w.block = record.AppendUint(record.AppendUint(w.block, uint64(len(message))<<1|1), uint64(offset))
}

// AddUnused notes that so many positions after the block's last message have no block of their own any more. Without a
// manifest, that tells them from positions that are lost, or that an outdated block still has.
func (w *Writer) AddUnused(positions uint64) {
	if positions > 0 {
		w.block = record.AppendUints(w.block, 0, 0, positions)
	}
}

// EndBlock writes the block and says where it lies.
func (w *Writer) EndBlock() Location { return w.piece(w.block) }

func (w *Writer) piece(content []byte) Location {
	at := Location{w.id, w.size, len(content) + checksumSize}
	w.write(content)
	w.write(binary.LittleEndian.AppendUint32(w.sum[:0], checksum(at, content)))
	return at
}

func (w *Writer) write(b []byte) {
	_, _ = w.out.Write(b) // it keeps its first error for Flush
	w.size += int64(len(b))
}

// Finish completes the pack, durably if its directory is durable, and returns its size.
// After an error the pack is gone.
func (w *Writer) Finish() (int64, error) {
	err := w.out.Flush()
	if w.dir == nil {
		return w.size, err
	}
	if err == nil && w.dir.durable {
		err = w.file.Sync()
	}
	if err == nil && w.dir.durable {
		err = w.dir.fs.SyncDir(w.dir.path)
	}
	if err != nil {
		w.Abandon()
		return 0, err
	}
	return w.size, w.file.Close()
}

// Abandon discards an unfinished pack. One that cannot be removed is swept at the next start.
func (w *Writer) Abandon() {
	_ = errors.Join(w.file.Close(), w.dir.Remove(w.id))
}
