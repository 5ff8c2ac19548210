package pack

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Found is a block that Scan has found.
type Found struct {
	Location
	Span
	Unused uint64 // see Writer.AddUnused
}

// Scan finds a pack's blocks when no manifest says where they are. A block has at most the given number of positions.
// If the pack is damaged, Scan returns the blocks before the damage, with the error.
func (d *Dir) Scan(id uint64, positions int) (blocks []Found, _ error) {
	file, err := vfs.ReadFile(d.fs, d.Path(id))
	if err != nil {
		return nil, err
	}
	pieces, end := split(id, file)
	if !allZero(file[min(end, int64(len(file))):]) {
		err = d.damage(Location{Pack: id, Offset: end}, "nothing from here on has a sound checksum")
	}
	// The last piece is a block, and so is each one that no later block refers to.
	shared := map[Location]bool{}
	for _, at := range slices.Backward(pieces) {
		b := Block{data: file[at.Offset : at.end()-checksumSize]}
		fields := record.NewReader(b.data)
		span := Span{fields.Uint(), fields.Uint(), fields.Uint(), positions}
		if shared[at] || b.decode(at, span) != nil {
			continue
		}
		for _, message := range b.shared {
			shared[message.origin] = true
		}
		for span.Count > 0 && b.slot(span.Count-1) == (slot{}) {
			span.Count--
		}
		if span.Count > 0 {
			blocks = append(blocks, Found{at, span, b.unused})
		}
	}
	return blocks, err
}

// split finds the pieces of a pack, and where the last ends. A piece does not store its length, so it is taken to end
// where its checksum first matches. If that match was by chance, no piece follows it, and the search goes on.
func split(id uint64, file []byte) (pieces []Location, end int64) {
	for end = record.FileHeaderSize; end < int64(len(file)) && !allZero(file[end:]); end = pieces[len(pieces)-1].end() {
		if at, found := pieceAt(file, Location{id, end, 0}); found {
			pieces = append(pieces, at)
			continue
		}
		if len(pieces) == 0 {
			break
		}
		longer, found := pieceAt(file, pieces[len(pieces)-1])
		if !found {
			break
		}
		pieces[len(pieces)-1] = longer
	}
	return pieces, end
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// pieceAt finds the shortest piece at at.Offset that is longer than at.Length.
func pieceAt(file []byte, at Location) (Location, bool) {
	sum, rest := ^checksum(at, nil), file[at.Offset:]
	for n := 1; n+checksumSize <= len(rest); n++ {
		sum = castagnoli[byte(sum)^rest[n-1]] ^ sum>>8
		if binary.LittleEndian.Uint32(rest[n:]) == ^sum && n+checksumSize > at.Length {
			return Location{at.Pack, at.Offset, n + checksumSize}, true
		}
	}
	return at, false
}

func allZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }
