package pack

import (
	"slices"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"
)

// Shared is a message that blocks hold by reference, because it is large or is in many queues.
// A pack stores it once. Its bytes never change and are never recycled.
type Shared struct {
	Data []byte
	// Holders counts the blocks that are charged for it, so that it is charged to memory once.
	Holders int

	origin Location // where it was read from, which identifies it when its pack is rewritten
}

// Block is a run of messages in memory, indexed from zero. Some indexes may be holes.
type Block struct {
	data   []byte // from the buffer pool
	slots  []slot
	shared []*Shared
	base   int // the index of the first slot
}

// A slot is a range of data, an index into shared, or, when zero, a hole.
type slot struct{ start, length uint32 }

const (
	byReference = ^uint32(0) // as a slot's length
	slotSize    = 8
	blockCost   = 192 // the Block and the extent that holds it
)

var blocks = sync.Pool{New: func() any { return new(Block) }}

// NewBlock returns an empty block with room for size bytes of messages.
func NewBlock(size int) *Block {
	b := blocks.Get().(*Block)
	b.data = pool.Get(size)[:0]
	return b
}

// Recycle gives up the block. Messages that came from it are no longer valid, unless shared.
func (b *Block) Recycle() {
	pool.Put(b.data)
	clear(b.shared)
	*b = Block{slots: b.slots[:0], shared: b.shared[:0]}
	blocks.Put(b)
}

// Append adds a copy of message.
func (b *Block) Append(message []byte) {
	start := len(b.data)
	if start+len(message) > cap(b.data) {
		grown := pool.Get(start + len(message))[:start] // the pool rounds up to a power of two
		copy(grown, b.data)
		pool.Put(b.data)
		b.data = grown
	}
	b.data = append(b.data, message...)
	b.slots = append(b.slots, slot{uint32(start), uint32(len(message))})
}

// AppendShared adds a reference to message.
func (b *Block) AppendShared(message *Shared) {
	b.slots = append(b.slots, slot{uint32(len(b.shared)), byReference})
	b.shared = append(b.shared, message)
}

// AppendHole leaves the next index empty.
func (b *Block) AppendHole() { b.slots = append(b.slots, slot{}) }

// At returns the message at an index, and its reference if it is shared. A hole is empty, and
// an index outside an Excerpt gives nil.
func (b *Block) At(index int) ([]byte, *Shared) {
	if uint(index-b.base) >= uint(len(b.slots)) {
		return nil, nil
	}
	s := b.slots[index-b.base]
	if s.length == byReference {
		return b.shared[s.start].Data, b.shared[s.start]
	}
	return b.data[s.start : s.start+s.length], nil
}

// Excerpt returns a copy of the messages from an index on, as far as they fit in size bytes, or nil
// if none does.
func (b *Block) Excerpt(from, size int) *Block {
	to := from
	for ; to >= b.base && to < b.base+len(b.slots); to++ {
		message, _ := b.At(to)
		if size -= len(message) + slotSize; size < 0 {
			break
		}
	}
	if to == from {
		return nil
	}
	excerpt := b.Copy(from, to)
	excerpt.slots = slices.Clone(excerpt.slots) // a recycled block may bring a long array
	return excerpt
}

// Copy returns a block with the messages from one index up to another, at the same indexes.
func (b *Block) Copy(from, to int) *Block {
	copied := NewBlock(0)
	copied.base = from
	for index := from; index < to; index++ {
		if message, shared := b.At(index); shared != nil {
			copied.AppendShared(shared)
		} else {
			copied.Append(message)
		}
	}
	return copied
}

// Shared lists the messages that the block holds by reference.
func (b *Block) Shared() []*Shared { return b.shared }

// Memory is the size of the block without its shared messages.
func (b *Block) Memory() int {
	return blockCost + cap(b.data) + slotSize*(cap(b.slots)+cap(b.shared))
}
