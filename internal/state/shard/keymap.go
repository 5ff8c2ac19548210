package shard

import (
	"hash/maphash"
	"math"
	"math/bits"
)

// A keyMap has the latest offset of each key, in a fixed amount of memory. It is a hash table with linear probing, which
// keeps 96 bits of a key's hash and not the key. The seeds are random, so nobody can choose two keys that it takes for one,
// and the chance of that is about 10⁻¹⁴ for a full map against a billion keys.
type keyMap struct {
	seeds [2]maphash.Seed
	slots []keySlot
	room  int
	base  uint64
}

type keySlot struct {
	hash  uint64
	check uint32
	after uint32 // one more than the offset's distance from base, or zero if the slot is free
}

const keySlotSize = 16

// keyMapSize is the most bytes of a node's map of keys.
func (b *Budget) keyMapSize() int { return int(2 * b.flushAt) }

// newKeyMap returns a map for the records at so many offsets, from base on.
func newKeyMap(base, offsets uint64, maxBytes int) *keyMap {
	slots := int(min(2*offsets, uint64(maxBytes/keySlotSize))) + 4
	return &keyMap{[2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, make([]keySlot, slots), slots * 3 / 4, base}
}

// find returns a key's slot, or the free one that it would take, and what identifies the key.
func (m *keyMap) find(key []byte) (_ *keySlot, id keySlot) {
	id = keySlot{hash: maphash.Bytes(m.seeds[0], key), check: uint32(maphash.Bytes(m.seeds[1], key))}
	for i, _ := bits.Mul64(id.hash, uint64(len(m.slots))); ; i++ {
		if i == uint64(len(m.slots)) {
			i = 0
		}
		if slot := &m.slots[i]; slot.after == 0 || slot.hash == id.hash && slot.check == id.check {
			return slot, id
		}
	}
}

// put notes a key's offset, which is later than any before, and says whether there was room for it.
func (m *keyMap) put(key []byte, offset uint64) bool {
	slot, id := m.find(key)
	if offset-m.base >= math.MaxUint32 || slot.after == 0 && m.room == 0 {
		return false
	}
	if slot.after == 0 {
		m.room--
	}
	id.after = uint32(offset-m.base) + 1
	*slot = id
	return true
}

// hasLater says whether a key has a record after an offset.
func (m *keyMap) hasLater(key []byte, offset uint64) bool {
	slot, _ := m.find(key)
	return slot.after != 0 && m.base+uint64(slot.after)-1 > offset
}
