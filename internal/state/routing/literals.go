package routing

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// A tag stands for a word, so that a match reads the word once however many nodes it is tried on.
// A short word's tag is a one followed by its bytes, and no other word has it. A longer word's is a
// hash with the top bit set, which others may share.
type tag uint64

const (
	longestShortWord = 7
	hashed           = tag(1) << 63
)

// These are random, so that nobody can choose words that crowd into one part of a table.
var (
	tagSeed   = maphash.MakeSeed()
	tagSpread = rand.Uint64() | 1
)

// firstWord returns the bytes of key up to any dot, and their tag.
func firstWord(key []byte) ([]byte, tag) {
	t, end := tag(1), 0
	for ; end < len(key) && key[end] != '.'; end++ {
		t = t<<8 | tag(key[end])
	}
	if end > longestShortWord {
		t = tag(maphash.Bytes(tagSeed, key[:end])) | hashed
	}
	return key[:end], t
}

// literals finds a node's children by word. It is a hash table with open addressing rather than a
// map, which would hash the word again for each node and cost two more cache misses.
type literals[D any] struct {
	slots []edge[D] // a power of two long, and at most half full; or else one long, and full
	count int
	// first is the memory for slots while there is one child, which is the usual number.
	first [1]edge[D]
}

type edge[D any] struct {
	tag   tag
	child *node[D]
}

func (l *literals[D]) home(t tag) int {
	slot, _ := bits.Mul64(mix(t), uint64(len(l.slots)))
	return int(slot)
}

func mix(t tag) uint64 {
	high, low := bits.Mul64(uint64(t), tagSpread)
	return (high ^ low) * goldenRatio
}

func (l *literals[D]) after(slot int) int { return (slot + 1) & (len(l.slots) - 1) }

func (l *literals[D]) find(word []byte, t tag) *node[D] {
	for i, left := l.home(t), len(l.slots); left > 0; i, left = l.after(i), left-1 {
		if e := l.slots[i]; e.child == nil || e.tag == t && (t < hashed || e.child.word == string(word)) {
			return e.child
		}
	}
	return nil
}

func (l *literals[D]) add(child *node[D]) {
	_, t := firstWord([]byte(child.word))
	l.count++
	if len(l.slots) == 0 {
		l.slots = l.first[:]
	} else if l.count > 1 && 2*l.count > len(l.slots) {
		old := l.slots
		l.slots = make([]edge[D], max(4, 2*len(old)))
		for _, e := range old {
			if e.child != nil {
				l.place(e)
			}
		}
		clear(l.first[:])
	}
	l.place(edge[D]{t, child})
}

func (l *literals[D]) place(e edge[D]) {
	i := l.home(e.tag)
	for l.slots[i].child != nil {
		i = l.after(i)
	}
	l.slots[i] = e
}

func (l *literals[D]) remove(child *node[D]) {
	l.count--
	if l.count == 0 {
		*l = literals[D]{}
		return
	}
	_, t := firstWord([]byte(child.word))
	i := l.home(t)
	for l.slots[i].child != child {
		i = l.after(i)
	}
	l.slots[i] = edge[D]{}
	// A search stops at a gap, so the edges that lie beyond this one are placed afresh.
	for i = l.after(i); l.slots[i].child != nil; i = l.after(i) {
		e := l.slots[i]
		l.slots[i] = edge[D]{}
		l.place(e)
	}
}
