package shard

import "math"

// capacityHalfLife is how soon the past fades from a Capacity, in milliseconds. It is RabbitMQ's.
const capacityHalfLife = 1000

// Capacity is a moving average of the share of time in which a queue could deliver at once: none of its messages waited
// for a busy consumer. It changes only when the queue falls behind or catches up, and is zero without consumers.
type Capacity struct {
	Since   int64   // the last such change, in Unix milliseconds
	Average float64 // at that time
	KeepsUp bool    // since then
}

// At returns the average, from 0 to 1, at a time in Unix milliseconds.
func (c Capacity) At(now int64) float64 {
	var target float64
	if c.KeepsUp {
		target = 1
	}
	if now <= c.Since {
		return c.Average
	}
	return target + (c.Average-target)*math.Exp2(float64(c.Since-now)/capacityHalfLife)
}

// Rounded is At without the digits that only show how long ago the average reached 0 or 1.
func (c Capacity) Rounded(now int64) float64 { return math.Round(c.At(now)*1e4) / 1e4 }

// noteCapacity follows a dispatch of a queue that has consumers.
func (s *Shard) noteCapacity(q *liveQueue) {
	if keepsUp := len(q.rotation) > 0 || q.ready.count == 0; keepsUp != q.capacity.KeepsUp {
		q.capacity = Capacity{s.now(), q.capacity.At(s.now()), keepsUp}
	}
}
