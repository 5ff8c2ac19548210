package shard

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// An ExcessQuery asks how many messages a queue would lose at once under other settings.
type ExcessQuery struct {
	Settings backlog.Settings
	// Timeout bounds the reading of the backlog that a limit in bytes needs.
	Timeout time.Duration
}

// Excess is the response to an ExcessQuery.
type Excess struct {
	Count int
	// Estimated says that the timeout passed, so part of Count is derived from the mean size of the unread messages.
	Estimated bool
}

// Excess counts what length limits or retention would remove under other settings. It changes nothing.
func (s *Shard) Excess(id uint64, query ExcessQuery) (Excess, error) {
	left, surplus, err := s.readyAndSurplus(id, &query.Settings)
	limited := liveQueue{Definition: &Definition{Settings: query.Settings}}
	if err != nil || limited.Stream != nil || !limited.dropsHead() || !limited.exceeds(left) {
		return Excess{Count: surplus}, err
	}
	ready, maxBytes := left.count, limit(limited.MaxBytes)
	var estimated bool
	if left.bytes > maxBytes {
		err = s.readHeads(id, query.Timeout, func(head *BrowsedMessage) bool {
			_, _, body := head.Message.Parts()
			left.add(-1, -int64(len(body)))
			return left.bytes > maxBytes
		})
	}
	if left.bytes > maxBytes {
		left.count, estimated = int(float64(left.count)*float64(maxBytes)/float64(left.bytes)), true
	}
	return Excess{ready - min(left.count, int(limit(limited.MaxLength))), estimated}, err
}

// readyAndSurplus returns a queue's ready messages and, for a stream, how many records exceed the retention in
// settings. It takes the lock itself.
func (s *Shard) readyAndSurplus(id uint64, settings *backlog.Settings) (ready tally, surplus int, _ error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return ready, 0, err
	}
	if l := q.streamLane(); q.Stream != nil && settings.Stream != nil {
		below, _ := l.Surplus(settings.Stream, s.now())
		surplus = int(max(below.Offset, l.First()) - l.First())
	}
	return q.ready, surplus, nil
}

// readHeads is [Browser.Each] for a queue's ready messages. It takes the lock itself.
func (s *Shard) readHeads(id uint64, timeout time.Duration, visit func(*BrowsedMessage) (more bool)) error {
	browser, err := s.Browse(id, Ready, nil)
	if err != nil {
		return err
	}
	return browser.Each(timeout, visit)
}

// maxSampleBytes bounds the properties in the response to a HeadsQuery.
const maxSampleBytes = 1 << 20

// A HeadsQuery asks for samples of a queue's first Count ready messages, to work out how they would be routed.
type HeadsQuery struct {
	Count int
	// ByProperties groups messages by their properties as well as by their routing keys.
	ByProperties bool
	MaxSamples   int
	Timeout      time.Duration
}

// A Sample stands for some messages that are routed alike.
type Sample struct {
	Exchange, Key   string
	Properties, BCC []byte
	Count           int
	Bytes           int64 // of their bodies
}

// SampleHeads answers a HeadsQuery. The samples may stand for fewer messages than were asked about.
func (s *Shard) SampleHeads(id uint64, query HeadsQuery) (samples []Sample, _ error) {
	places, read, bytes := map[string]int{}, 0, 0
	var signature []byte
	err := s.readHeads(id, query.Timeout, func(head *BrowsedMessage) bool {
		m := head.Message.Message()
		signature = append(append(signature[:0], byte(len(m.Key))), m.Key...)
		copies, _ := message.Headers(m.Properties).Get("CC")
		blind := head.Message.Extras().BCC
		signature = append(append(signature, copies.Data...), blind...)
		if query.ByProperties {
			signature = append(signature, m.Properties...)
		}
		place, known := places[string(signature)]
		if !known {
			if len(samples) == query.MaxSamples || bytes > maxSampleBytes {
				return false
			}
			place, bytes = len(samples), bytes+len(m.Properties)
			places[string(signature)], samples = place, append(samples, Sample{string(m.Exchange), string(m.Key), slices.Clone(m.Properties), slices.Clone(blind), 0, 0})
		}
		samples[place].Count++
		samples[place].Bytes += int64(len(m.Body))
		read++
		return read < query.Count
	})
	return samples, err
}
