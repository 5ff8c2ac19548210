package routing

import "math/bits"

// goldenRatio is that ratio's fraction times 2⁶⁴. Multiplying by it scatters neighbouring numbers.
const goldenRatio = 0x9e3779b97f4a7c15

// Set is a set of ids for use within one match. Unlike a map it empties in constant time, so one
// message with many destinations does not slow those after it. The zero value is empty.
type Set struct {
	slots []slot // open addressing; a power of two long and at most half full
	size  int
	round uint64 // the number of resets
}

type slot struct {
	id    uint64
	until uint64 // the slot is taken in the rounds before this one
}

// Reset empties the set.
func (s *Set) Reset() {
	s.round++
	s.size = 0
}

// Add puts id in the set, and reports whether it was new.
func (s *Set) Add(id uint64) bool {
	if 2*s.size >= len(s.slots) {
		s.grow()
	}
	mask := uint64(len(s.slots) - 1)
	for i := id * goldenRatio >> bits.LeadingZeros64(mask); ; i = (i + 1) & mask {
		switch at := &s.slots[i]; {
		case at.until <= s.round:
			*at = slot{id, s.round + 1}
			s.size++
			return true
		case at.id == id:
			return false
		}
	}
}

func (s *Set) grow() {
	old := s.slots
	s.slots, s.size = make([]slot, max(16, 2*len(old))), 0
	for _, at := range old {
		if at.until > s.round {
			s.Add(at.id)
		}
	}
}
