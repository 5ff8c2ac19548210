package shard

import (
	"time"

	"github.com/usagi-mq/usagi/internal/queue"
)

// An ExcessQuery asks what other settings would take from a queue at once.
type ExcessQuery struct {
	Settings queue.Settings
	// Patience is for how long a backlog may be read, to find out which messages are past a limit of bytes.
	Patience time.Duration
}

// Excess is the answer to an ExcessQuery.
type Excess struct {
	Count int
	// Estimated says that the patience ran out, so that the rest of Count goes by the mean size of the rest.
	Estimated bool
}

// Excess counts what groom or retain would take out under other settings. It changes nothing.
func (s *Shard) Excess(id uint64, query ExcessQuery) (Excess, error) {
	left, surplus, err := s.readyAndSurplus(id, &query.Settings)
	limited := liveQueue{Definition: &Definition{Settings: query.Settings}}
	if err != nil || limited.Stream != nil || !limited.dropsHead() || !limited.exceeds(left) {
		return Excess{Count: surplus}, err
	}
	ready, maxBytes := left.count, limit(limited.MaxBytes)
	var estimated bool
	if left.bytes > maxBytes {
		err = s.subtractHeads(id, &left, maxBytes, time.Now().Add(query.Patience))
	}
	if left.bytes > maxBytes {
		left.count, estimated = int(float64(left.count)*float64(maxBytes)/float64(left.bytes)), true
	}
	return Excess{ready - min(left.count, int(limit(limited.MaxLength))), estimated}, err
}

// readyAndSurplus gives what is ready in a queue, or how many records of a stream are past the retention of some settings.
func (s *Shard) readyAndSurplus(id uint64, settings *queue.Settings) (ready tally, surplus int, _ error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return ready, 0, err
	}
	if l := q.history(); q.Stream != nil && settings.Stream != nil {
		below, _ := l.Surplus(settings.Stream, s.now())
		surplus = int(below.Offset - l.Front().Offset)
	}
	return q.ready, surplus, nil
}

// subtractHeads takes messages off a tally, in the order of service, until it has few enough bytes or the time is up.
func (s *Shard) subtractHeads(id uint64, left *tally, maxBytes int64, deadline time.Time) error {
	browser, err := s.Browse(id, Ready, nil)
	if err != nil {
		return err
	}
	defer browser.Close()
	var block []Seen
	for more := true; more && left.bytes > maxBytes && time.Now().Before(deadline); {
		block, more, err = browser.Next(block[:0])
		if err != nil {
			return err
		}
		for _, seen := range block {
			if _, _, body := seen.Message.Parts(); left.bytes > maxBytes {
				left.add(-1, -int64(len(body)))
			}
		}
	}
	return nil
}
