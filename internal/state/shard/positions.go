package shard

import (
	"math"
	"math/bits"
	"slices"
	"sort"
)

// positions is a set of one lane's positions: a bitmap that omits empty words, and stores a run of full ones once.
type positions []words

// words is the bitmap's words with indexes from from up to to. If there are several, all are full.
type words struct{ from, to, bits uint64 }

const fullWord = math.MaxUint64

func positionsBelow(end uint64) (p positions) {
	if end >= 64 {
		p = append(p, words{0, end / 64, fullWord})
	}
	if end%64 > 0 {
		p = append(p, words{end / 64, end/64 + 1, 1<<(end%64) - 1})
	}
	return p
}

// search returns the index of the first element that ends after a position.
func (p positions) search(position uint64) int {
	return sort.Search(len(p), func(i int) bool { return p[i].to > position/64 })
}

func (p positions) has(position uint64) bool {
	i := p.search(position)
	return i < len(p) && p[i].from <= position/64 && p[i].bits>>(position%64)&1 == 1
}

func (p positions) with(position uint64) positions {
	i, word := p.search(position), position/64
	if i == len(p) || p[i].from > word {
		p = slices.Insert(p, i, words{from: word, to: word + 1})
	}
	p[i].bits |= 1 << (position % 64)
	if i > 0 && p[i].bits&p[i-1].bits == fullWord && p[i-1].to == p[i].from {
		p[i-1].to = p[i].to
		p = slices.Delete(p, i, i+1)
	}
	return p
}

// next returns the first member from a position on.
func (p positions) next(from uint64) (position uint64, found bool) {
	for _, w := range p[p.search(from):] {
		start := max(from, w.from*64)
		if rest := w.bits >> (start % 64); rest != 0 {
			return start + uint64(bits.TrailingZeros64(rest)), true
		}
	}
	return 0, false
}

// end is one more than the last member. The set must not be empty.
func (p positions) end() uint64 {
	last := p[len(p)-1]
	return (last.to-1)*64 + uint64(bits.Len64(last.bits))
}
