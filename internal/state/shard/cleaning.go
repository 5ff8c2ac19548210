package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Cleaning is the compaction of a stream by key. The leader decides when, and logs a goal; this file has that. Each replica
// then works towards the goal in its own packs (cleaner.go). What survives depends on the goal and the records alone, so
// they all end with the same.

const (
	// cleaningPause is the ticks from one of a stream's cleanings to the next, at least, since each costs a pack.
	cleaningPause = 3
	// Looking at a stream takes longer the more extents it has, so a large one is looked at less often.
	bytesPerPause, longestPause = 1 << 30, 60
	// maxPastCleanings bounds what a stream remembers in order to tell the age of its tombstones.
	maxPastCleanings = 16
)

// A cleaningGoal says what a stream is to be rid of. No offset in it ever falls, and each is stable.
type cleaningGoal struct {
	// Below to, only the latest record of each key stays, and none that was aborted, and no marker.
	to uint64
	// tombstonesBelow is at most to.
	tombstonesBelow uint64
	// Below abortedBelow no aborted record stays. That is for streams that are not compacted too.
	abortedBelow uint64
}

type cleaningState struct {
	goal          cleaningGoal
	past          []pastCleaning // those whose tombstones are still there, oldest first, with when this replica finished each
	tombstoneLife int64

	// These describe this replica's own packs, and go wherever those do.
	reached cleaningGoal
	// firstTombstone is one more than the offset of the first that is left below reached.to, or zero.
	firstTombstone uint64
	// keepTombstones is until when they all stay. A replica that is late has shown the values which they delete for longer than
	// the leader did, so its readers need their time too.
	keepTombstones int64
}

// nextGoal is as much of the goal as this replica may reach now.
func (c *cleaningState) nextGoal(now int64) cleaningGoal {
	goal := c.goal
	if c.isLate() || now < c.keepTombstones {
		goal.tombstonesBelow = c.reached.tombstonesBelow
	}
	return goal
}

func (c *cleaningState) isLate() bool { return c.reached.to < c.goal.tombstonesBelow }

type pastCleaning struct {
	to   uint64
	time int64
}

// A cleaningPlan is what a leader remembers of a stream from one tick to the next.
type cleaningPlan struct {
	pause int
	// An extent knows only the time of its newest message. So the stream's end is noted, until that is old enough.
	noted pastCleaning
	aged  uint64 // the offsets below this are
	// waiting is since when some have been, if they are too few to be worth a cleaning.
	waiting int64
}

// watchForCleaning has the ticks look at a stream, if there is a reason to.
func (s *Shard) watchForCleaning(q *liveQueue) {
	if q.serving && (q.Stream.Cleaning != nil || len(q.aborted) >= maxAborted) {
		q.cleaningPlan, s.cleaner.watched[q.id] = cmp.Or(q.cleaningPlan, new(cleaningPlan)), struct{}{}
	}
}

// planCleanings runs at each tick.
func (s *Shard) planCleanings() {
	for id := range s.cleaner.watched {
		q, err := s.find(id)
		if err != nil || q.cleaningPlan == nil || q.Stream.Cleaning == nil && len(q.aborted) < maxAborted {
			delete(s.cleaner.watched, id)
			continue
		}
		state := cmp.Or(q.cleaning, &cleaningState{})
		q.cleaningPlan.pause--
		if q.cleaningPlan.pause > 0 || state.nextGoal(s.now()) != state.reached || !s.mayClean(q) {
			continue
		}
		q.cleaningPlan.pause = int(min(q.streamLane().Bytes/bytesPerPause, longestPause))
		goal, tombstoneLife := state.goal, state.tombstoneLife
		if q.Stream.Cleaning != nil {
			tombstoneLife = q.Stream.Cleaning.TombstoneLife
			goal.to, goal.tombstonesBelow = max(goal.to, q.cleanableBelow(goal.to, s.now())), state.expiredBelow(q.Stream.Cleaning, s.now())
		}
		if len(q.aborted) >= maxAborted && q.aborted[maxAborted/2].marker < q.streamLane().stable() {
			goal.abortedBelow = q.streamLane().stable()
		}
		if goal != state.goal {
			q.cleaningPlan.pause += cleaningPause
			s.records = record.AppendNumbers(s.records, kindClean, id, goal.to, goal.tombstonesBelow, goal.abortedBelow, uint64(s.now()), uint64(tombstoneLife))
		}
	}
}

// cleanableBelow returns how far a stream is to be cleaned now, or zero if that is not worth it yet.
func (q *liveQueue) cleanableBelow(cleaned uint64, now int64) uint64 {
	l, plan, settings := q.streamLane(), q.cleaningPlan, q.Stream.Cleaning
	cleaned = max(cleaned, l.First())
	if cleaned >= l.stable() {
		return 0
	}
	// A record ages in up to twice this.
	age := max(settings.MinLag, min(settings.SegmentAge, limit(settings.MaxLag)/2))
	if plan.noted.time != 0 && now-plan.noted.time >= age {
		plan.aged, plan.noted = plan.noted.to, pastCleaning{}
	}
	if plan.noted.time == 0 {
		plan.noted = pastCleaning{l.End().Offset, now}
	}
	olderThan := func(age int64) uint64 { return l.Since(now - min(age, now)).Offset }
	followed, _ := l.Surplus(&backlog.Retention{MaxAge: backlog.Unlimited, MaxBytes: q.Stream.SegmentBytes}, now)
	to := min(max(plan.aged, olderThan(age), min(followed.Offset, olderThan(settings.MinLag))), l.stable())
	if to <= cleaned {
		return 0
	}
	dirty := l.WeightBetween(cleaned, to)
	plan.waiting = cmp.Or(plan.waiting, now)
	overdue := (limit(settings.MaxLag)-(now-plan.waiting))/2 <= age || olderThan(limit(settings.MaxLag)) > cleaned
	if !overdue && float64(dirty) < settings.DirtyRatio*float64(l.Bytes-l.WeightBetween(to, l.End().Offset)) {
		return 0
	}
	plan.waiting = 0
	return to
}

// expiredBelow returns the offset below which tombstones are to go now.
func (c *cleaningState) expiredBelow(settings *backlog.Cleaning, now int64) uint64 {
	below := c.goal.tombstonesBelow
	for _, past := range c.past {
		if now-past.time >= settings.TombstoneLife && c.firstTombstone != 0 && c.firstTombstone <= past.to {
			below = past.to
		}
	}
	return below
}

func (s *Shard) applyClean(q *liveQueue, fields *record.Reader) {
	goal, now := readCleaningGoal(fields), int64(fields.Uint())
	if q.cleaning == nil {
		q.cleaning = new(cleaningState)
	}
	c := q.cleaning
	c.tombstoneLife = int64(fields.Uint())
	if goal.to > c.goal.to {
		c.past = append(c.past, pastCleaning{goal.to, now})
	}
	c.goal = cleaningGoal{max(c.goal.to, goal.to), max(c.goal.tombstonesBelow, goal.tombstonesBelow), max(c.goal.abortedBelow, goal.abortedBelow)}
	c.past = slices.DeleteFunc(c.past, func(past pastCleaning) bool { return past.to <= c.goal.tombstonesBelow })
	if len(c.past) > maxPastCleanings {
		// One that is dropped leaves its tombstones to the next, so that should follow it closely.
		closest := 1
		for i := 1; i < len(c.past)-1; i++ {
			if c.past[i+1].time-c.past[i-1].time < c.past[closest+1].time-c.past[closest-1].time {
				closest = i
			}
		}
		c.past = slices.Delete(c.past, closest, closest+1)
	}
	s.cleaner.enqueue(q.id)
}

func readCleaningGoal(fields *record.Reader) cleaningGoal {
	return cleaningGoal{fields.Uint(), fields.Uint(), fields.Uint()}
}

func (q *liveQueue) appendCleaning(image []byte) []byte {
	c, start := q.cleaning, len(image)
	if c == nil {
		return image
	}
	image = record.AppendNumbers(image, kindCleaning, q.id, c.goal.to, c.goal.tombstonesBelow, c.goal.abortedBelow,
		c.reached.to, c.reached.tombstonesBelow, c.reached.abortedBelow, c.firstTombstone, uint64(c.tombstoneLife), uint64(c.keepTombstones))
	for _, past := range c.past {
		image = record.AppendUints(image, past.to, uint64(past.time))
	}
	return record.End(image, start)
}

func (s *Shard) restoreCleaning(q *liveQueue, fields *record.Reader) {
	c := &cleaningState{goal: readCleaningGoal(fields), reached: readCleaningGoal(fields), firstTombstone: fields.Uint()}
	c.tombstoneLife, c.keepTombstones = int64(fields.Uint()), int64(fields.Uint())
	for fields.Len() > 0 {
		c.past = append(c.past, pastCleaning{fields.Uint(), int64(fields.Uint())})
	}
	q.cleaning = c
	if c.goal != c.reached {
		s.cleaner.enqueue(q.id)
	}
}
