package pack

import (
	"errors"
	"io"
	"weak"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Read loads the block at a location, with its shared messages.
func (d *Dir) Read(at Location, span Span) (*Block, error) { return d.read(at, span, false) }

// ReadBriefly is Read for a caller that keeps none of the block's messages past Recycle, not even the shared ones. Those then
// come from the buffer pool too.
func (d *Dir) ReadBriefly(at Location, span Span) (*Block, error) { return d.read(at, span, true) }

// Prefetch says that a range of a pack will soon be read.
func (d *Dir) Prefetch(at Location) {
	if file, err := d.acquire(at.Pack); err == nil { // the read tells of any fault
		file.Prefetch(at.Offset, int64(at.Length))
		d.release(file)
	}
}

func (d *Dir) read(at Location, span Span, briefly bool) (*Block, error) {
	file, err := d.acquire(at.Pack)
	if err != nil {
		return nil, err
	}
	defer d.release(file)

	b := NewBlock(at.Length)
	if err := d.readBlock(file, b, at, span, briefly); err != nil {
		b.Recycle()
		return nil, err
	}
	return b, nil
}

func (d *Dir) readBlock(file io.ReaderAt, b *Block, at Location, span Span, briefly bool) error {
	piece := b.data[:at.Length]
	if err := d.readAt(file, piece, at); err != nil {
		return err
	}
	content, ok := verify(at, piece)
	if !ok {
		return d.damage(at, "a block fails its checksum")
	}
	b.data = b.data[:len(content)]
	if b.decode(at, span) != nil {
		return d.damage(at, "a block is not the one that the manifest describes")
	}
	buffer := newBuffer
	if briefly {
		buffer = b.borrow
	} else if len(b.shared) == 1 && b.shared[0].origin.Length >= reuseFrom {
		return d.readLarge(file, &b.shared[0])
	}
	// Shared messages were written in their queue's order, so one read mostly brings them all.
	for rest := b.shared; len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run].origin.Offset == rest[run-1].origin.end() {
			run++
		}
		if err := d.readShared(file, rest[:run], buffer); err != nil {
			return err
		}
		rest = rest[run:]
	}
	return nil
}

// reuseFrom is the size from which a message that is still in memory is not read again. Were it read
// for each of its queues, their slow consumers would pin a copy each.
const reuseFrom = 128 << 10

func (d *Dir) readLarge(file io.ReaderAt, message **Shared) error {
	origin := (*message).origin
	d.mu.Lock()
	for _, known := range d.large {
		if alive := known.Value(); alive != nil && alive.origin == origin {
			*message = alive
		}
	}
	d.mu.Unlock()
	if (*message).Data != nil {
		return nil
	}
	if err := d.readShared(file, []*Shared{*message}, newBuffer); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	copy(d.large[1:], d.large[:])
	d.large[0] = weak.Make(*message)
	return nil
}

func newBuffer(size int) []byte { return make([]byte, size) }

func (d *Dir) readShared(file io.ReaderAt, run []*Shared, buffer func(size int) []byte) error {
	start := run[0].origin
	pieces := buffer(int(run[len(run)-1].origin.end() - start.Offset))
	if err := d.readAt(file, pieces, start); err != nil {
		return err
	}
	for _, message := range run {
		var ok bool
		message.Data, ok = verify(message.origin, pieces[:message.origin.Length])
		if !ok {
			return d.damage(message.origin, "a message fails its checksum")
		}
		pieces = pieces[message.origin.Length:]
	}
	return nil
}

func (d *Dir) readAt(file io.ReaderAt, into []byte, at Location) error {
	n, err := file.ReadAt(into, at.Offset)
	switch {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF):
		return d.damage(at, "the file is cut short")
	}
	return err
}

func (d *Dir) damage(at Location, cause string) error {
	return &record.DamageError{Path: d.Path(at.Pack), Offset: at.Offset, Cause: cause}
}
