package shard

import "time"

// A copy ends only if it gains on its queue's publishers. So they are held to a share of its speed, by asking them to wait
// before they send more. The shard itself takes their batches at once, since those of other queues come behind them.

const (
	publishersShare = 0.5
	// paceBurst is how far publishers that have been slower than their share may run ahead of it.
	paceBurst = 100 * time.Millisecond
	// paceLapse is how long a copy may stand still before its publishers are let go.
	paceLapse = 5 * time.Second
)

type pace struct {
	bytesPerSecond float64 // of the copy
	measured       time.Time
	paidUntil      time.Time // when what has been published will have been within its share
}

func (p *pace) measure(bytes int64, took time.Duration) {
	latest := float64(bytes) / max(took, time.Millisecond).Seconds()
	if p.bytesPerSecond == 0 {
		p.bytesPerSecond = latest
	}
	p.bytesPerSecond, p.measured = (p.bytesPerSecond+latest)/2, time.Now()
}

// charge counts published bytes, and returns how long their publisher is to wait.
func (p *pace) charge(bytes int, now time.Time) time.Duration {
	if now.Sub(p.measured) > paceLapse {
		return 0
	}
	if earliest := now.Add(-paceBurst); p.paidUntil.Before(earliest) {
		p.paidUntil = earliest
	}
	p.paidUntil = p.paidUntil.Add(time.Duration(float64(bytes) / (publishersShare * p.bytesPerSecond) * float64(time.Second)))
	return max(p.paidUntil.Sub(now), 0)
}

// Pace counts a batch that is about to be submitted against the copies of its queues, and returns how long its publisher is
// to wait afterwards.
func (s *Shard) Pace(b *Batch) time.Duration {
	s.lock()
	defer s.unlock()
	return s.pace(b)
}

func (s *Shard) pace(b *Batch) (wait time.Duration) {
	if len(s.departures) == 0 || !b.hasTarget(func(id uint64) bool { return s.departures[id] != nil }) {
		return 0
	}
	for m := range b.messages {
		if d := s.departures[m.key.Queue]; d != nil {
			wait = max(wait, d.pace.charge(len(m.stored)+messageCost, s.clock()))
		}
	}
	return wait
}
