package shovel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// findEndTimeout allows for a large message, or for retention having removed the last.
const findEndTimeout = time.Minute

// A stream on another broker has no id to tell it from a later one of its name. It is known instead by a checksum of the
// last message that was forwarded, which is read again. isChecksum is set in that, and in no id.
const isChecksum = 1 << 63

var errReplaced = errors.New("the stream has been made anew, so the shovel goes on from its first message")

// tryStream consumes from the source if it is a stream. AMQP has no way to ask, but a queue refuses an offset.
func (s *source) tryStream(created bool) error {
	r := s.runner
	position := r.currentProgress().Position
	replaced := created
	if s.uri.Local() {
		q := r.supervisor.catalog.Queue(s.uri.Vhost, s.queue.Queue)
		if q == nil || q.Type() != catalog.Stream {
			return nil
		}
		replaced, position.Stream = created || position.Stream != 0 && position.Stream < isChecksum && position.Stream != q.ID, q.ID
	}
	if s.predatesStreams() {
		return nil
	}
	start, given := r.spec.ConsumerArgs.Get(definitions.StreamOffset)
	if !given {
		start = fieldtable.Text("next")
	}
	end, known, err := s.findEnd()
	if refusedWith(err, amqpwire.PreconditionFailed, definitions.StreamOffset) {
		return nil
	} else if err != nil {
		return err
	}
	word, _ := start.Text()
	switch begun := position.Placed || position.Since != 0; {
	case begun && (replaced || known && position.Offset > end):
		r.logger.Warn("a shovel's stream is new or empty, so it goes on from the first message", "stream", s.queue.Queue)
		moveTo(&position, 0)
	case begun && !position.Placed:
		start = fieldtable.Value{Type: fieldtable.TypeTimestamp, Data: binary.BigEndian.AppendUint64(nil, position.Since)}
	case begun || string(word) != "next":
	// What is next must be pinned down, or a failure before the first message would skip some.
	case known:
		moveTo(&position, end)
	default:
		position.Since = uint64(time.Now().Unix())
	}
	s.stream, s.rereads = true, position.Stream >= isChecksum
	if s.rereads {
		start = fieldtable.Int64(int64(position.Offset - 1))
	} else if position.Placed {
		start = fieldtable.Int64(int64(position.Offset))
	}
	r.updateProgress(func(p *catalog.Progress) { p.Position = position })
	arguments := r.spec.ConsumerArgs.With(definitions.StreamOffset, start)
	if s.isUsagi() {
		arguments = arguments.With("x-kafka-exact", fieldtable.Bool(true))
	}
	return s.consume(arguments)
}

// predatesStreams is true of a RabbitMQ that would ignore an offset, and deliver from a queue.
func (s *source) predatesStreams() bool {
	var major, minor int
	version, _ := s.Server.Get("version")
	_, err := fmt.Sscanf(string(version.Data), "%d.%d", &major, &minor)
	return err == nil && major == 3 && minor < 9 && !s.isUsagi()
}

// findEnd returns the offset that the next message will have, or zero for an empty stream. Only usagi can tell: in
// RabbitMQ the count lags, and "last" is a whole chunk.
func (s *source) findEnd() (end uint64, known bool, err error) {
	_, err = call[*amqpwire.BasicQosOk](s.endpoint, &amqpwire.BasicQos{PrefetchCount: 1})
	if err == nil {
		last := fieldtable.Table{}.With(definitions.StreamOffset, fieldtable.Text("last"))
		_, err = call[*amqpwire.BasicConsumeOk](s.endpoint, &amqpwire.BasicConsume{Queue: s.queue.Queue, Arguments: last})
	}
	if err != nil {
		return 0, false, err
	}
	if s.isUsagi() && s.queue.MessageCount > 0 {
		m, err := s.Next(findEndTimeout)
		if err != nil {
			return 0, false, err
		}
		d, came := m.(*amqpclient.Delivery)
		if !came {
			return 0, false, s.Unexpected(m)
		}
		offset, _ := offsetOf(d)
		end = offset + 1
	}
	return end, s.isUsagi(), s.CloseChannel()
}

// checkOffset says whether a message from the stream is to be forwarded, and records its offset if it is the next to
// be.
func (s *source) checkOffset(msg *heldMessage) bool {
	if s.replaced {
		return false
	}
	offset, given := offsetOf(msg.Delivery)
	if !given || len(s.held) > 0 {
		return true
	}
	r := s.runner
	position, first := r.currentProgress().Position, s.rereads
	s.rereads = false
	switch {
	case !first || offset >= position.Offset: // retention may have taken the one that was asked for
		r.updateProgress(func(p *catalog.Progress) { moveTo(&p.Position, offset) })
		return true
	case offset == position.Offset-1 && checksum(msg) == position.Stream:
		s.release(msg)
	default:
		r.updateProgress(func(p *catalog.Progress) { moveTo(&p.Position, 0) })
		s.replaced = true
		s.end(s.wrap(errReplaced))
	}
	return false
}

// advancePast moves a position past a message that has been forwarded.
func (s *source) advancePast(position *catalog.Position, msg *heldMessage) {
	if offset, given := offsetOf(msg.Delivery); given {
		moveTo(position, offset+1)
		if !s.uri.Local() {
			position.Stream = checksum(msg)
		}
	}
}

func moveTo(position *catalog.Position, offset uint64) {
	if position.Stream >= isChecksum && position.Offset != offset {
		position.Stream = 0
	}
	position.Offset, position.Placed = offset, true
}

// checksum leaves out the headers, to which a broker may add more in a later release.
func checksum(msg *heldMessage) uint64 {
	var sum uint32
	for _, part := range [...][]byte{msg.Key, message.ID(msg.Properties), message.Timestamp(msg.Properties), msg.Body} {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return isChecksum | uint64(sum)
}

func offsetOf(d *amqpclient.Delivery) (_ uint64, given bool) {
	value, _ := message.Headers(d.Properties).Get(definitions.StreamOffset)
	offset, given := value.Int()
	return uint64(offset), given
}
