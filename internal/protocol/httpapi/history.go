package httpapi

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/usagi-mq/usagi/internal/base/counters"
)

// Times are in Unix milliseconds.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute

	samplePeriod = 5 * second
	// historyBudget bounds the bytes of all samples in one history. A day of a busy queue takes about 6 KB.
	historyBudget = 16 << 20
)

// A tier says how far apart the samples are that are kept up to some age.
type tier struct{ age, step int64 }

// retention is what a subject keeps while the history is within its budget.
var retention = []tier{{10 * minute, samplePeriod}, {hour, minute}, {24 * hour, 30 * minute}}

// retentions are tried in turn until a subject's samples fit its share of the budget. Resolution is given up before length.
var retentions = [][]tier{
	retention,
	{{10 * minute, 10 * second}, {hour, minute}, {24 * hour, 30 * minute}},
	{{10 * minute, 30 * second}, {hour, minute}, {24 * hour, 30 * minute}},
	{{hour, minute}, {24 * hour, hour}},
	{{10 * minute, minute}, {hour, 5 * minute}, {24 * hour, 2 * hour}},
	{{hour, 10 * minute}, {24 * hour, 6 * hour}},
	{{hour, 30 * minute}},
	nil,
}

// A reading is one subject's figures at one time. For most subjects, a slot's index is a counters.Kind or one of those below.
type reading [slots]int64

const (
	readySlot = counters.Kind(len(counters.Counts{})) + iota
	unackedSlot
	scheduledSlot
	parkedSlot
	messagesSlot
	slots = int(messagesSlot) + 1
)

func readingOf(counts *counters.Counts) (r reading) {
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
	budget                int   // historyBudget, if zero
}

// record stores a round of readings, and forgets the subjects that are not among them.
func (h *history) record(now int64, readings iter.Seq2[any, reading]) {
	h.mu.Lock()
	if h.series == nil || now <= h.last { // or the clock was set back
		h.series, h.first, h.last = map[any]*series{}, now, now
	}
	h.mu.Unlock()
	// h.mu is not held while a subject is read. That is safe, since nobody asks for this round's time until h.last has it.
	for subject, value := range readings {
		h.addSample(subject, sample{now, value})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.previous, h.last = h.last, now
	maps.DeleteFunc(h.series, func(_ any, s *series) bool { return s.seen != now })
	share, newMinute := h.share(), h.previous/minute != now/minute
	for _, s := range h.series {
		if newMinute {
			s.thin(now, retention)
		}
		for i := 0; len(s.past) > share; i++ {
			s.thin(now, retentions[i])
		}
	}
}

// share returns the most bytes that a subject may keep, chosen so that the longest series are thinned first. The caller holds
// h.mu.
func (h *history) share() int {
	sizes, total := make([]int, 0, len(h.series)), 0
	for _, s := range h.series {
		sizes, total = append(sizes, len(s.past)), total+len(s.past)
	}
	left := cmp.Or(h.budget, historyBudget)
	if total > left {
		slices.Sort(sizes)
		for i, size := range sizes {
			if even := left / (len(sizes) - i); size > even {
				return even
			}
			left -= size
		}
	}
	return math.MaxInt
}

func (h *history) addSample(subject any, latest sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.series[subject]
	if s == nil {
		if latest.reading == (reading{}) {
			return
		}
		s = &series{latest: sample{time: h.first}}
		h.series[subject] = s
	}
	s.add(latest)
}

// latest returns the subjects' sums in the last two rounds, or the same twice if there has been only one.
func (h *history) latest(subjects []any) (before, last sample) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	before.time, last.time = h.previous, h.last
	for _, subject := range subjects {
		if s := h.series[subject]; s != nil {
			before.add(s.recentAt(before.time))
			last.add(s.recentAt(last.time))
		}
	}
	return before, last
}

// lastReading returns the last known reading of a subject, for use while it cannot be read.
func (h *history) lastReading(subject any) reading {
	_, last := h.latest([]any{subject})
	return last.reading
}

// A window is the sum of some subjects over a span of time.
type window struct {
	samples []sample // newest first
	// shortenedBy is set if they do not reach back as far as was asked.
	shortenedBy string
	// widestGap is the longest time between two kept samples across which some were interpolated.
	widestGap int64
}

// The reasons why a window may be shorter than was asked.
const (
	byStart  = "start"
	byMemory = "memory"
)

// over returns the subjects' sums at each step of a span, as far back as they are known.
func (h *history) over(subjects []any, wanted span) (r window) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	var all []timeline
	begin := h.first
	for _, subject := range subjects {
		if s := h.series[subject]; s != nil {
			all = append(all, s.timeline())
			begin = max(begin, all[len(all)-1][0].time)
		}
	}
	if begin > h.last-wanted.age {
		r.shortenedBy = byStart
		if begin > h.first {
			r.shortenedBy = byMemory
		}
	}
	for _, time := range wanted.times(begin, h.last) {
		sum := sample{time: time}
		for _, t := range all {
			value, gap := t.at(time)
			sum.add(&value)
			r.widestGap = max(r.widestGap, gap)
		}
		r.samples = append(r.samples, sum)
	}
	return r
}
