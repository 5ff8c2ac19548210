package shovel

import (
	"context"
	"errors"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/definitions"
)

// findEndWithin allows for a large message, or for retention having taken the last.
const findEndWithin = time.Minute

// tryStream consumes from the source if it is a stream. AMQP has no way to ask, but a queue refuses an offset.
func (s *source) tryStream(ctx context.Context, created bool) error {
	r := s.runner
	place := r.progressNow().Position
	replaced := created
	if s.uri.Local() {
		q := r.crew.catalog.Queue(s.uri.Vhost, s.queue.Name)
		if q == nil || q.Type() != catalog.Stream {
			return nil
		}
		replaced, place.Stream = created || place.Stream != 0 && place.Stream != q.ID, q.ID
	}
	arguments := tableOf(r.spec.ConsumerArgs)
	start, given := arguments[definitions.StreamOffset]
	if !given {
		start = "next"
	}
	end, known, err := s.findEnd(ctx)
	if exception, ok := errors.AsType[*amqp091.Error](err); ok && strings.Contains(exception.Reason, definitions.StreamOffset) &&
		exception.Code == amqp091.PreconditionFailed {
		return nil
	} else if err != nil {
		return err
	}
	switch begun := place.Placed || place.Since != 0; {
	case begun && (replaced || known && place.Offset > end):
		r.logger.Warn("a shovel's stream is new or empty, so it goes on from the first message", "stream", s.queue.Name)
		place.Offset, place.Placed = 0, true
	case begun && !place.Placed:
		start = time.Unix(int64(place.Since), 0)
	case begun || start != "next":
	// What is next must be pinned down, or a failure before the first message would skip some.
	case known:
		place.Offset, place.Placed = end, true
	default:
		place.Since = uint64(time.Now().Unix())
	}
	if place.Placed {
		start = int64(place.Offset)
	}
	r.advance(func(p *catalog.Progress) { p.Position = place })
	s.stream, arguments[definitions.StreamOffset] = true, start
	return s.consume(ctx, arguments)
}

// findEnd gives the offset that the next message will have, or zero for an empty stream. Only usagi tells: in RabbitMQ
// the count lags, and the last is a whole chunk.
func (s *source) findEnd(ctx context.Context) (end uint64, known bool, err error) {
	known = s.isUsagi()
	err = s.try(func(ch *amqp091.Channel) error {
		if err := ch.Qos(1, 0, false); err != nil {
			return err
		}
		last, err := ch.Consume(s.queue.Name, "", false, false, false, false, amqp091.Table{definitions.StreamOffset: "last"})
		if err != nil || !known || s.queue.Messages == 0 {
			return err
		}
		select {
		case d := <-last:
			if offset, ok := d.Headers[definitions.StreamOffset].(int64); ok {
				end = uint64(offset) + 1
				return nil
			}
		case <-time.After(findEndWithin):
		case <-ctx.Done():
		}
		return errors.New("the stream's last message did not come")
	})
	return end, known, err
}

func (s *source) offsetOf(p *parcel) (_ uint64, ok bool) {
	offset, ok := p.Headers[definitions.StreamOffset].(int64)
	return uint64(offset), ok && s.stream
}
