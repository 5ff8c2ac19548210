package shovel

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// An id cannot always tell a stream on another broker from a later one of its name: RabbitMQ gives none, and a usagi that is
// set up again gives the same ones. So it is known by a checksum of the last message that was forwarded, which is read again.
// The id decides only if that message has gone. A position's Stream is then:
//
//	| isChecksum | the id in 31 bits, or zero | CRC-32 |
const (
	isChecksum = 1 << 63
	idShift    = 32
	maxShortID = 1<<31 - 1
)

var errReplaced = errors.New("the stream has been made anew, so the shovel goes on from its first message")

// A reader is what a session knows of one of its source's streams. The runner's goroutine owns it.
type reader struct {
	id uint64 // or zero if the source does not say
	// rereads says that the first delivery should be the last that was forwarded, and otherID that it must be.
	rereads, otherID bool
	began            catalog.Position
	held             int

	// These are for the watch.
	expected    uint64 // the offset after the last delivery
	widestJump  jump   // since the last survey
	delivered   bool   // since the last tick
	mayEndInGap bool
}

func shortID(id uint64) uint64 {
	if id == 0 {
		return 0
	}
	return 1 + id%maxShortID
}

// identifies says that a position's Stream has this id, or none.
func identifies(stream, id uint64) bool {
	if stream < isChecksum {
		return stream == 0 || stream == id
	}
	short := stream >> idShift & maxShortID
	return short == 0 || short == shortID(id)
}

// checkOffset says whether a message from a stream is to be forwarded, and records its offset if it is the next to be.
func (s *source) checkOffset(msg *heldMessage) bool {
	if s.replaced {
		return false
	}
	n := msg.partition
	r := &s.readers[n]
	if !msg.hasOffset {
		r.held++
		return true
	}
	r.delivered, r.mayEndInGap = true, true
	if r.rereads && !s.checkReread(msg) {
		return false
	}
	if skipped := (jump{r.expected, msg.Offset}); s.surveyed && skipped.to > skipped.from && skipped.to-skipped.from > r.widestJump.to-r.widestJump.from {
		r.widestJump = skipped
	}
	r.expected = msg.Offset + 1
	if r.held == 0 {
		s.moveTo(n, msg.Offset)
	}
	if s.stopsAtEnd {
		if p := s.runner.progressIn(n); p.Left == 0 || msg.Offset >= p.Offset+p.Left {
			s.skip(msg)
			return false
		}
	}
	r.held++
	return true
}

// checkReread looks at a stream's first delivery, and says whether it is a new message.
func (s *source) checkReread(msg *heldMessage) bool {
	r := &s.readers[msg.partition]
	switch position := r.began; {
	case msg.Offset >= position.Offset && !r.otherID: // retention or compaction has taken the one that was asked for
		r.rereads = false
		return true
	case msg.Offset == position.Offset-1 && checksum(msg) == uint32(position.Stream):
		r.rereads, r.otherID = false, false
		s.skip(msg)
		return false
	}
	for n := range s.readers { // a topic's partitions are made anew together
		if n == msg.partition || s.readers[n].otherID {
			s.runner.updateProgressIn(n, func(p *catalog.Progress) { p.Position = catalog.Position{Placed: true, Stream: rewound} })
		}
	}
	s.replaced = true
	s.end(s.wrap(errReplaced))
	return false
}

// rewound is a Stream that is no stream's id, so that the next session begins at the first message.
const rewound = isChecksum - 1

// skip lets go of a message that is not to be forwarded. Acks keep their order, so its own goes with that of the last held.
func (s *source) skip(msg *heldMessage) {
	if len(s.held) == 0 {
		s.release(msg)
		return
	}
	s.held[len(s.held)-1].Tag = msg.Tag
	s.free(int64(msg.Size()))
}

// moveTo notes that a stream has nothing more to forward below an offset.
func (s *source) moveTo(n int, offset uint64) {
	s.runner.mu.Lock()
	defer s.runner.mu.Unlock()
	s.moveToLocked(n, offset)
}

// moveToLocked needs runner.mu.
func (s *source) moveToLocked(n int, offset uint64) {
	r := s.runner
	p := r.progressInLocked(n)
	if p.Placed && offset <= p.Offset {
		return
	}
	if s.stopsAtEnd {
		passed := min(p.Left, offset-p.Offset)
		p.Left, offset = p.Left-passed, p.Offset+passed
		if r.copiesTopic() {
			r.progress.Left -= passed
		}
	}
	p.Offset, p.Placed, p.Stream = offset, true, s.readers[n].id
}

// advancePastLocked moves the positions past messages that have been forwarded. It needs runner.mu.
func (s *source) advancePastLocked(messages []*heldMessage) {
	for i, msg := range messages {
		n := msg.partition
		s.readers[n].held--
		if !msg.hasOffset || i+1 < len(messages) && messages[i+1].partition == n {
			continue
		}
		s.moveToLocked(n, msg.Offset+1)
		if !s.uri.Local() {
			s.runner.progressInLocked(n).Stream = isChecksum | shortID(s.readers[n].id)<<idShift | uint64(checksum(msg))
		}
	}
}

// checksum leaves out the headers, to which a broker may add more in a later release.
func checksum(msg *heldMessage) (sum uint32) {
	for _, part := range [...][]byte{msg.Key, message.ID(msg.Properties), message.Timestamp(msg.Properties), msg.Body} {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return sum
}

func offsetOf(d *amqpclient.Delivery) (_ uint64, given bool) {
	value, _ := message.Headers(d.Properties).Get(definitions.StreamOffset)
	offset, given := value.Int()
	return uint64(offset), given
}

// progressInLocked returns the progress in a partition of the source, or in its one stream. It needs runner.mu.
func (r *runner) progressInLocked(n int) *catalog.Progress {
	if r.copiesTopic() {
		return &r.partitions[n]
	}
	return &r.progress
}

func (r *runner) progressIn(n int) catalog.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *r.progressInLocked(n)
}

func (r *runner) updateProgressIn(n int, change func(*catalog.Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.progressInLocked(n))
}

// streamProgress returns a copy of the progress in each stream. A topic that it has yet to see has none.
func (r *runner) streamProgress() []catalog.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.copiesTopic() {
		return slices.Clone(r.partitions)
	}
	return []catalog.Progress{r.progress}
}

// setStreamProgress replaces the progress in each stream. With counted, the shovel is to pass as many offsets as each has Left.
func (r *runner) setStreamProgress(progress []catalog.Progress, counted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.copiesTopic() {
		r.partitions = progress
	} else {
		r.progress = progress[0]
	}
	if counted {
		r.progress.Left, r.progress.Counted = 0, true
		for _, p := range progress {
			r.progress.Left += p.Left
		}
	}
}
