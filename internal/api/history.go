package api

import (
	"iter"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/usagi-mq/usagi/internal/traffic"
)

// Times are in Unix milliseconds.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute

	samplePeriod = 5 * second
	// sampleBudget is for all of a history's subjects together. A sample takes 136 bytes.
	sampleBudget = 50_000
	// leastSamples are enough for a rate, and longestSeries for the whole of the retention.
	leastSamples, longestSeries = 2, 256
)

// retention says how far apart the samples are that are kept up to some age.
var retention = []struct{ age, step int64 }{{10 * minute, samplePeriod}, {hour, minute}, {24 * hour, 30 * minute}}

// A reading is one subject's figures. Most subjects use the slots of their kinds of traffic.
type reading [slots]int64

const (
	readySlot = len(traffic.Counts{}) + iota
	unackedSlot
	messagesSlot
	slots
)

func readingOf(counts *traffic.Counts) (r reading) {
	for kind, n := range counts {
		r[kind] = int64(n)
	}
	return r
}

func (r *reading) add(more *reading) {
	for slot, n := range more {
		r[slot] += n
	}
}

type sample struct {
	time int64
	reading
}

// A history remembers the readings of subjects, which are any comparable values. It keeps a sample
// only when a reading changes, so a subject that is idle costs one at most, and one that has always
// read zero costs nothing.
type history struct {
	mu                    sync.RWMutex
	series                map[any]*series
	first, previous, last int64 // the times of three rounds of readings
}

type series struct {
	samples []sample // oldest first; each holds until the next
	seen    int64
}

// record notes a round of readings, and forgets the subjects that are not among them.
func (h *history) record(now int64, readings iter.Seq2[any, reading]) {
	h.mu.Lock()
	if h.series == nil || now <= h.last { // or the clock was set back
		h.series, h.first, h.last = map[any]*series{}, now, now
	}
	h.mu.Unlock()
	// The lock is free while a subject is read. Until the round is whole, nobody asks for its time.
	for subject, value := range readings {
		h.note(subject, sample{now, value})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.previous, h.last = h.last, now
	maps.DeleteFunc(h.series, func(_ any, s *series) bool { return s.seen != now })
	most := h.share()
	for _, s := range h.series {
		s.thin(now, most)
	}
}

// share is the most samples that a subject may keep, so that the longest series give way first.
func (h *history) share() int {
	most := longestSeries
	for ; most > leastSamples; most /= 2 {
		var total int
		for _, s := range h.series {
			total += min(len(s.samples), most)
		}
		if total <= sampleBudget {
			break
		}
	}
	return most
}

func (h *history) note(subject any, latest sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.series[subject]
	switch {
	case s == nil && latest.reading == reading{}:
		return
	case s == nil && latest.time == h.first:
		s = &series{samples: []sample{latest}}
		h.series[subject] = s
	case s == nil:
		s = &series{samples: []sample{{time: h.first}, latest}}
		h.series[subject] = s
	case s.samples[len(s.samples)-1].reading != latest.reading:
		s.samples = append(s.samples, latest)
	}
	s.seen = latest.time
}

// thin keeps, of the samples in each step of the retention, the last: it is the one that holds at
// the step's end.
func (s *series) thin(now int64, most int) {
	kept := s.samples[:0]
	for i := max(len(s.samples)-most, 0); i < len(s.samples); i++ {
		if i == len(s.samples)-1 || needed(s.samples[i].time, s.samples[i+1].time, now) {
			kept = append(kept, s.samples[i])
		}
	}
	if s.samples = kept; cap(kept) > 2*len(kept) {
		s.samples = slices.Clone(kept)
	}
}

func needed(time, nextTime, now int64) bool {
	for _, tier := range retention {
		if now-nextTime <= tier.age {
			return (time-1)/tier.step != (nextTime-1)/tier.step
		}
	}
	return false
}

// at sums what some subjects read at a time, if that is known. It needs the lock.
func (h *history) at(subjects []any, time int64) (sum sample, known bool) {
	sum.time = time
	for _, subject := range subjects {
		if s := h.series[subject]; s != nil {
			after := sort.Search(len(s.samples), func(i int) bool { return s.samples[i].time > time })
			if after == 0 {
				return sum, false
			}
			sum.add(&s.samples[after-1].reading)
		}
	}
	return sum, time >= h.first
}

// latest gives the sums of the last two rounds, or the same twice if only one is known.
func (h *history) latest(subjects []any) (before, last sample) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	last, _ = h.at(subjects, h.last)
	before, known := h.at(subjects, h.previous)
	if !known {
		return last, last
	}
	return before, last
}

// over gives the sums at each step of a span, newest first, as far back as they are known.
func (h *history) over(subjects []any, s span) (samples []sample) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	end := h.last - h.last%s.step
	for time := end; time >= end-s.age; time -= s.step {
		sum, known := h.at(subjects, time)
		if !known {
			break
		}
		samples = append(samples, sum)
	}
	return samples
}
