package pack

import (
	"encoding/binary"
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

// Block is a run of messages in memory, indexed from zero. Some indexes may be holes. Its Memory depends only on what
// it holds, never on what its recycled buffers held before; the cache relies on that.
type Block struct {
	data     []byte // from the buffer pool
	slots    []byte // likewise: one for each index
	shared   []*Shared
	borrowed [][]byte // from the buffer pool, for the shared messages of Dir.ReadBriefly
	base     int      // the index of the first slot
	unused   uint64   // see Writer.AddUnused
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

// Recycle returns the block to the pool. Messages that came from it are no longer valid, unless they are shared.
func (b *Block) Recycle() {
	pool.Put(b.data)
	pool.Put(b.slots)
	for _, buffer := range b.borrowed {
		pool.Put(buffer)
	}
	*b = Block{}
	blocks.Put(b)
}

func (b *Block) borrow(size int) []byte {
	buffer := pool.Get(size)
	b.borrowed = append(b.borrowed, buffer)
	return buffer
}

// grow swaps a pooled buffer for one with room for more bytes. The pool rounds up to a power of two.
func grow(buffer []byte, more int) []byte {
	grown := pool.Get(len(buffer) + more)[:len(buffer)]
	copy(grown, buffer)
	pool.Put(buffer)
	return grown
}

func (b *Block) count() int { return len(b.slots) / slotSize }

func (b *Block) slot(i int) slot {
	both := binary.NativeEndian.Uint64(b.slots[i*slotSize:])
	return slot{uint32(both), uint32(both >> 32)}
}

func (b *Block) addSlot(s slot) {
	if len(b.slots)+slotSize > cap(b.slots) {
		b.slots = grow(b.slots, slotSize)
	}
	b.slots = binary.NativeEndian.AppendUint64(b.slots, uint64(s.start)|uint64(s.length)<<32)
}

// Append adds a copy of message.
func (b *Block) Append(message []byte) {
	if len(b.data)+len(message) > cap(b.data) {
		b.data = grow(b.data, len(message))
	}
	b.addSlot(slot{uint32(len(b.data)), uint32(len(message))})
	b.data = append(b.data, message...)
}

// AppendShared adds a reference to message.
func (b *Block) AppendShared(message *Shared) {
	b.addSlot(slot{uint32(len(b.shared)), byReference})
	b.shared = append(b.shared, message)
}

// AppendHole leaves the next index empty.
func (b *Block) AppendHole() { b.addSlot(slot{}) }

// At returns the message at an index, and its reference if it is shared. A hole is empty, and
// an index outside an Excerpt gives nil.
func (b *Block) At(index int) ([]byte, *Shared) {
	if uint(index-b.base) >= uint(b.count()) {
		return nil, nil
	}
	s := b.slot(index - b.base)
	if s.length == byReference {
		return b.shared[s.start].Data, b.shared[s.start]
	}
	return b.data[s.start : s.start+s.length], nil
}

// Excerpt returns a copy of as many messages, from an index on, as fit in so much memory, shared ones included. It
// returns nil if none fits.
func (b *Block) Excerpt(from, memory int) *Block {
	room := (memory - blockCost) / 2 // since buffers are rounded up
	to := from
	for ; to >= b.base && to < b.base+b.count(); to++ {
		message, _ := b.At(to)
		room -= len(message) + slotSize
		if room < 0 {
			break
		}
	}
	if to == from {
		return nil
	}
	return b.Copy(from, to)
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
	return blockCost + cap(b.data) + cap(b.slots) + slotSize*cap(b.shared)
}
