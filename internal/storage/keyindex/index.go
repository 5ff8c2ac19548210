// Package keyindex finds, in a long sequence of keys, those that come again later. It takes time in proportion to their number,
// and a fixed amount of memory.
//
// It keeps 96 bits of each key's hash, with the key's number in the sequence. Those are sorted into buckets by the hash, a run at
// a time, and the runs are written to a scratch file. Each bucket is then small enough to be checked in memory, from its last
// key to its first. The hash's seeds are random, so nobody can choose two keys that it takes for one, and among a hundred million
// keys the chance of that is below 10⁻¹³.
//
// An Index is for one goroutine.
package keyindex

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Buckets is how many calls of Resolve an index needs.
const Buckets = 256

// An entry is | hash, 12 bytes | number u32 |. Its first byte is its bucket.
const (
	entrySize = 16
	hashSize  = 12
)

// A Share is a part of all possible keys, by their hashes. A sequence that is too long for one index is taken a share at a time.
type Share struct {
	seeds    [2]maphash.Seed
	from, to uint32 // both within it
}

// All returns the share that has every key.
func All() Share {
	return Share{[2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, 0, math.MaxUint32}
}

// Has says whether a key is in the share.
func (s Share) Has(key []byte) bool {
	if s.to-s.from == math.MaxUint32 {
		return true
	}
	at := uint32(maphash.Bytes(s.seeds[1], key) >> 32)
	return s.from <= at && at <= s.to
}

// Halved returns the first half of the share.
func (s Share) Halved() Share { return Share{s.seeds, s.from, s.from + (s.to-s.from)/2} }

// Next returns the following share, if there is one. Shares grow again, so that one crowded key does not keep them all tiny.
func (s Share) Next() (_ Share, more bool) {
	from := s.to + 1
	return Share{s.seeds, from, from | (from - 1)}, s.to < math.MaxUint32
}

// Index is a sequence of keys. Add them all, call Resolve until that is done, and then ask Superseded.
type Index struct {
	files   vfs.FS
	path    string
	seeds   [2]maphash.Seed
	runSize int // in bytes

	count           uint32
	entries, sorted []byte
	file            vfs.File // nil until a run is full
	runs            []run    // the last is in sorted, and the others in the file
	written         int64

	resolved   int // buckets
	seen       map[[hashSize]byte]struct{}
	superseded []uint64 // a bit for each key
}

type run struct {
	offset   int64
	starts   [Buckets + 1]int32
	checksum [Buckets]uint32
}

// New returns an index that sorts runs of so many bytes, and may write them to a path.
func New(files vfs.FS, path string, share Share, runSize int) *Index {
	return &Index{files: files, path: path, seeds: share.seeds, runSize: runSize}
}

// Len is the number of keys.
func (x *Index) Len() int { return int(x.count) }

// Add appends a key, of which there may be 2³² at most. After an error the index is of no more use.
func (x *Index) Add(key []byte) error {
	if len(x.entries) >= x.runSize {
		if err := x.writeRun(); err != nil {
			return err
		}
	}
	x.entries = binary.LittleEndian.AppendUint64(x.entries, maphash.Bytes(x.seeds[0], key))
	x.entries = binary.LittleEndian.AppendUint64(x.entries, uint64(x.count)<<32|maphash.Bytes(x.seeds[1], key)&math.MaxUint32)
	x.count++
	return nil
}

// sortRun moves the entries to sorted, by bucket and within that in their order.
func (x *Index) sortRun() {
	r := run{offset: x.written}
	for at := 0; at < len(x.entries); at += entrySize {
		r.starts[int(x.entries[at])+1] += entrySize
	}
	for bucket := range Buckets {
		r.starts[bucket+1] += r.starts[bucket]
	}
	x.sorted = slices.Grow(x.sorted[:0], len(x.entries))[:len(x.entries)]
	next := r.starts
	for at := 0; at < len(x.entries); at += entrySize {
		*(*[entrySize]byte)(x.sorted[next[x.entries[at]]:]) = [entrySize]byte(x.entries[at:])
		next[x.entries[at]] += entrySize
	}
	for bucket := range Buckets {
		r.checksum[bucket] = record.Checksum(0, x.sorted[r.starts[bucket]:r.starts[bucket+1]])
	}
	x.runs, x.entries = append(x.runs, r), x.entries[:0]
}

func (x *Index) writeRun() (err error) {
	if x.file == nil {
		x.file, err = x.files.Create(x.path)
		if err != nil {
			return err
		}
		if err := x.files.Remove(x.path); err != nil { // so that its space comes back however the process ends
			return err
		}
	}
	x.sortRun()
	_, err = x.file.WriteAt(x.sorted, x.written)
	x.written += int64(len(x.sorted))
	return err
}

// Resolve checks the next bucket, and says whether that was the last.
func (x *Index) Resolve() (done bool, _ error) {
	if x.resolved == 0 {
		x.sortRun()
		x.seen, x.superseded = map[[hashSize]byte]struct{}{}, make([]uint64, (x.Len()+63)/64)
	}
	bucket := x.resolved
	clear(x.seen)
	for i := range slices.Backward(x.runs) {
		entries, err := x.read(i, bucket)
		if err != nil {
			return false, err
		}
		for at := len(entries) - entrySize; at >= 0; at -= entrySize {
			before := len(x.seen)
			x.seen[[hashSize]byte(entries[at:])] = struct{}{}
			if number := binary.LittleEndian.Uint32(entries[at+hashSize:]); len(x.seen) == before {
				x.superseded[number/64] |= 1 << (number % 64)
			}
		}
	}
	x.resolved++
	if x.resolved == Buckets {
		x.Close()
	}
	return x.resolved == Buckets, nil
}

// read returns a run's entries in a bucket. They are valid until the next call.
func (x *Index) read(i, bucket int) ([]byte, error) {
	r := &x.runs[i]
	from, to := r.starts[bucket], r.starts[bucket+1]
	if from == to {
		return nil, nil
	} else if i == len(x.runs)-1 {
		return x.sorted[from:to], nil
	}
	entries := x.entries[:to-from]
	if _, err := x.file.ReadAt(entries, r.offset+int64(from)); err != nil {
		return nil, err
	}
	if record.Checksum(0, entries) != r.checksum[bucket] {
		return nil, &record.DamageError{Path: x.path, Offset: r.offset + int64(from), Cause: "what was just written fails its checksum"}
	}
	return entries, nil
}

// Superseded says whether the key with a number, from 0, comes again later.
func (x *Index) Superseded(number int) bool { return x.superseded[number/64]>>(number%64)&1 == 1 }

// Close frees all but what Superseded needs.
func (x *Index) Close() {
	if x.file != nil {
		_ = x.file.Close() // nothing in it is needed
	}
	x.file, x.entries, x.sorted, x.runs, x.seen = nil, nil, nil, nil, nil
}
