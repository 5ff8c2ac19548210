package pack

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A pack is a file header and then pieces, end to end, and perhaps zeros. A piece is a block or a
// shared message:
//
//	piece   | content | CRC-32C u32 |     the sum covers the pack's id, the offset, the content
//	block   | queue id | lane | first position | entry ... |
//	entry   | holes before it | length<<1     | message         |     held in the block
//	        | holes before it | length<<1 + 1 | offset of piece |     shared, earlier in the pack
//	        | 0 | 0 | positions |                                         last, if compaction has left so many unused after it
//
// Numbers are varints, but for the little-endian checksum.
var format = record.Format{Magic: "usagipak", Version: 3}

const checksumSize = 4

// Location is where a piece lies. The zero Location is nowhere, since pack ids begin at 1.
type Location struct {
	Pack   uint64
	Offset int64
	Length int // with the checksum
}

func (at Location) end() int64 { return at.Offset + int64(at.Length) }

// Span says which positions of which lane of a queue a block covers.
type Span struct {
	Queue, Lane, First uint64
	Count              int
}

func checksum(at Location, content []byte) uint32 {
	// Seeding with the location catches an intact piece that was read from the wrong place.
	seed := uint32(at.Pack)*0x9E3779B1 ^ uint32(at.Offset)
	return record.Checksum(seed, content)
}

// verify returns the content of a piece, if its checksum matches.
func verify(at Location, piece []byte) (content []byte, ok bool) {
	end := len(piece) - checksumSize
	if end < 0 {
		return nil, false
	}
	return piece[:end:end], binary.LittleEndian.Uint32(piece[end:]) == checksum(at, piece[:end])
}

// decode indexes the block whose content is b.data. Shared messages get an origin but no data yet.
func (b *Block) decode(at Location, span Span) error {
	fields := record.NewReader(b.data)
	if fields.Uint() != span.Queue || fields.Uint() != span.Lane || fields.Uint() != span.First {
		return record.ErrMalformed
	}
	for fields.Len() > 0 {
		holes, tagged := fields.UpTo(span.Count), fields.UpTo(1<<31-1)
		if holes == 0 && tagged == 0 {
			b.unused = fields.Uint()
			break
		}
		if b.count()+holes >= span.Count {
			return record.ErrMalformed
		}
		for range holes {
			b.AppendHole()
		}
		length := tagged >> 1
		if tagged&1 == 0 {
			b.addSlot(slot{uint32(len(b.data) - fields.Len()), uint32(length)})
			fields.Take(length)
			continue
		}
		origin := Location{at.Pack, int64(fields.UpTo(int(at.Offset))), length + checksumSize}
		if origin.end() > at.Offset {
			return record.ErrMalformed
		}
		b.AppendShared(&Shared{origin: origin})
	}
	for b.count() < span.Count {
		b.AppendHole()
	}
	return fields.Done()
}
