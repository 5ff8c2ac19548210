package httpapi

import (
	"encoding/binary"
	"math"
	"slices"
	"sort"
)

// A series is the samples of one subject, one for each time that its reading changed.
type series struct {
	// previous and latest are enough for a rate, and are always kept. The time of previous is zero while there is none.
	previous, latest sample
	// past has the ones before, oldest first. Each is packed into about a fifth of its size:
	//
	//	length of the rest (1 byte) | time | duration | a bit for each slot that is not zero | those slots
	//
	// All but the length are varints.
	past []byte
	seen int64
}

// An interval is a sample, and the time until which its reading stayed the same.
type interval struct {
	sample
	until int64
}

func (s *series) add(next sample) {
	s.seen = next.time
	switch {
	case next.reading == s.latest.reading:
	case next.time == s.latest.time:
		s.latest = next
	default:
		if s.previous.time != 0 {
			s.past = appendInterval(s.past, interval{s.previous, s.latest.time})
		}
		s.previous, s.latest = s.latest, next
	}
}

// recentAt returns the reading at the time of one of the last two rounds. While a third is being recorded, the older of the
// two may already be in s.past.
func (s *series) recentAt(time int64) *reading {
	switch {
	case time >= s.latest.time:
		return &s.latest.reading
	case time >= s.previous.time:
		return &s.previous.reading
	}
	value, _ := s.timeline().at(time)
	return &value
}

func appendInterval(packed []byte, s interval) []byte {
	var used uint64
	for slot, n := range s.reading {
		if n != 0 {
			used |= 1 << slot
		}
	}
	start := len(packed)
	packed = append(packed, 0)
	for _, n := range []uint64{uint64(s.time), uint64(s.until - s.time), used} {
		packed = binary.AppendUvarint(packed, n)
	}
	for _, n := range s.reading {
		if n != 0 {
			packed = binary.AppendUvarint(packed, uint64(n))
		}
	}
	packed[start] = byte(len(packed) - start - 1)
	return packed
}

// varints is what is left to read of a packed interval.
type varints []byte

func (v *varints) next() int64 {
	n, size := binary.Uvarint(*v)
	*v = (*v)[size:]
	return int64(n)
}

// firstPacked returns the times of the first interval, its packed slots, and how many bytes it takes.
func firstPacked(packed []byte) (time, until int64, rest varints, size int) {
	size = 1 + int(packed[0])
	rest = packed[1:size]
	time = rest.next()
	until = time + rest.next()
	return time, until, rest, size
}

// thin keeps only the samples that were in force at a step of the tiers, and the last one before the oldest tier, from which
// the window's beginning is interpolated.
func (s *series) thin(now int64, tiers []tier) {
	kept := s.past[:0]
	for at := 0; at < len(s.past) && tiers != nil; {
		time, until, _, size := firstPacked(s.past[at:])
		if now-time >= tiers[len(tiers)-1].age {
			kept = kept[:0]
		}
		if step := stepAt(tiers, now-until); len(kept) == 0 || (time-1)/step != (until-1)/step {
			kept = append(kept, s.past[at:at+size]...)
		}
		at += size
	}
	s.past = kept
	if cap(kept) > len(kept)*3/2 {
		s.past = slices.Clone(kept)
	}
}

// stepAt returns the step of the tier for an age, or of the last tier for any greater age.
func stepAt(tiers []tier, age int64) int64 {
	for len(tiers) > 1 && age > tiers[0].age {
		tiers = tiers[1:]
	}
	return tiers[0].step
}

// A timeline is a series unpacked, oldest first.
type timeline []interval

func (s *series) timeline() (t timeline) {
	for packed := s.past; len(packed) > 0; {
		time, until, rest, size := firstPacked(packed)
		next, used := interval{sample{time: time}, until}, rest.next()
		for slot := range next.reading {
			if used&(1<<slot) != 0 {
				next.reading[slot] = rest.next()
			}
		}
		t, packed = append(t, next), packed[size:]
	}
	if s.previous.time != 0 {
		t = append(t, interval{s.previous, s.latest.time})
	}
	return append(t, interval{s.latest, math.MaxInt64})
}

// at returns the reading at a time. If that sample has been thinned away, it interpolates across the gap, so that a count
// rises at its mean rate and not in leaps.
func (t timeline) at(time int64) (value reading, gap int64) {
	after := max(sort.Search(len(t), func(i int) bool { return t[i].time > time }), 1)
	before := &t[after-1]
	if time < before.until {
		return before.reading, 0
	}
	from := max(before.until-samplePeriod, before.time) // the last round that saw it
	gap = t[after].time - from
	for slot, n := range before.reading {
		value[slot] = n + int64(math.Round(float64(t[after].reading[slot]-n)*float64(time-from)/float64(gap)))
	}
	return value, gap
}
