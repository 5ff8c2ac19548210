package backlog

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A bitmap is a set of small numbers. The empty one takes no memory.
type bitmap []uint64

func (b bitmap) has(i int) bool { return i>>6 < len(b) && b[i>>6]>>(i&63)&1 == 1 }

// add inserts the numbers from lo up to hi, and returns how many of them are new.
func (b *bitmap) add(lo, hi int) (added int) {
	if words := (hi + 63) >> 6; words > len(*b) {
		*b = append(*b, make(bitmap, words-len(*b))...)
	}
	for lo < hi {
		width := min(hi-lo, 64-lo&63)
		mask := ^uint64(0) >> (64 - width) << (lo & 63)
		word := &(*b)[lo>>6]
		added += bits.OnesCount64(mask &^ *word)
		*word |= mask
		lo += width
	}
	return added
}

func (b bitmap) count() (n int) {
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}

// length is one more than the largest member.
func (b bitmap) length() int {
	for i, word := range slices.Backward(b) {
		if word != 0 {
			return i<<6 + bits.Len64(word)
		}
	}
	return 0
}

func union(a, b bitmap) bitmap {
	if len(a) < len(b) {
		a, b = b, a
	}
	both := slices.Clone(a)
	for i, word := range b {
		both[i] |= word
	}
	return both
}

func (b bitmap) appendTo(out []byte) []byte {
	out = binary.AppendUvarint(out, uint64(len(b)))
	for _, word := range b {
		out = binary.AppendUvarint(out, word)
	}
	return out
}
