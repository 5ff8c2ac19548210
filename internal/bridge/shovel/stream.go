package shovel

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// This file finds where to begin in a source's streams, as a session opens. position.go follows them from there.

const anewWarning = "a shovel's stream is new or empty, so it goes on from the first message"

// tryStream consumes from the source if it is a stream. AMQP has no way to ask, but a queue refuses a survey, and an offset.
func (s *source) tryStream(created bool) (err error) {
	r := s.runner
	if s.uri.Local() {
		if q := r.supervisor.catalog.Queue(s.uri.Vhost, s.queue.Queue); q == nil || q.Type() != catalog.Stream {
			return nil
		}
	}
	switch {
	case s.answersSurveys():
		err = s.locate(1, created)
	case s.predatesStreams():
		return nil
	default:
		err = s.locateUnsurveyed(created)
	}
	if refusedWith(err, amqpwire.PreconditionFailed, definitions.StreamOffset) || refusedWith(err, amqpwire.PreconditionFailed, apitypes.SurveyArgument) {
		return nil
	} else if err != nil {
		return err
	}
	return s.consume(s.argumentsFor(0))
}

// predatesStreams is true of a RabbitMQ that would ignore an offset, and deliver from a queue.
func (s *source) predatesStreams() bool {
	var major, minor int
	version, _ := s.Server.Get("version")
	_, err := fmt.Sscanf(string(version.Data), "%d.%d", &major, &minor)
	return err == nil && major == 3 && minor < 9 && !s.isUsagi()
}

// firstStart is where the definition says to begin, or the time for which that has been pinned down.
func (s *source) firstStart() fieldtable.Value {
	if since := s.runner.currentProgress().Since; since != 0 {
		return fieldtable.Value{Type: fieldtable.TypeTimestamp, Data: binary.BigEndian.AppendUint64(nil, since)}
	}
	if start, given := s.runner.spec.ConsumerArgs.Get(definitions.StreamOffset); given {
		return start
	}
	return fieldtable.Text("next")
}

// argumentsFor returns those of a stream's consumer.
func (s *source) argumentsFor(n int) fieldtable.Table {
	start := s.firstStart()
	if position := s.runner.progressIn(n); s.readers[n].rereads {
		start = fieldtable.Int64(int64(position.Offset - 1))
	} else if position.Placed {
		start = fieldtable.Int64(int64(position.Offset))
	}
	arguments := s.runner.spec.ConsumerArgs.With(definitions.StreamOffset, start)
	if s.isUsagi() {
		arguments = arguments.With("x-kafka-exact", fieldtable.Bool(true))
	}
	if s.runner.copiesTopic() {
		arguments = arguments.With("x-kafka-timed", fieldtable.Bool(true))
	}
	return arguments
}

// locateUnsurveyed is for RabbitMQ, which cannot tell where a stream ends: its count lags, and "last" is a whole chunk.
func (s *source) locateUnsurveyed(created bool) error {
	_, err := call[*amqpwire.BasicQosOk](s.endpoint, &amqpwire.BasicQos{PrefetchCount: 1})
	if err == nil {
		last := fieldtable.Table{}.With(definitions.StreamOffset, fieldtable.Text("last"))
		_, err = call[*amqpwire.BasicConsumeOk](s.endpoint, &amqpwire.BasicConsume{Queue: s.queue.Queue, Arguments: last})
	}
	if err == nil {
		err = s.CloseChannel()
	}
	if err != nil {
		return err
	}
	r := s.runner
	position := r.currentProgress().Position
	word, _ := s.firstStart().Text()
	switch begun := position.Placed || position.Since != 0; {
	case begun && created:
		r.logger.Warn(anewWarning, "stream", s.queue.Queue)
		position = catalog.Position{Placed: true}
	case !begun && string(word) == "next": // which must be pinned down, or a failure before the first message would skip some
		position.Since = uint64(time.Now().Unix())
	}
	r.updateProgress(func(p *catalog.Progress) { p.Position = position })
	s.stream, s.readers = true, []reader{{rereads: position.Stream >= isChecksum, began: position}}
	return nil
}

// locate gives each of a usagi's streams an offset. A partition that a topic has gained is read from its first message.
func (s *source) locate(count int, created bool) error {
	r := s.runner
	known := r.streamProgress()
	progress, from := make([]catalog.Progress, count), make([]uint64, count)
	copy(progress, known)
	for n := range from {
		switch {
		case progress[n].Placed:
			from[n] = apitypes.FromNowhere
		case n >= len(known) && len(known) > 0:
			from[n] = 0
		default:
			from[n] = apitypes.FromStart
		}
	}
	streams, err := s.survey(r.spec.Source, from, new(s.firstStart()))
	if err != nil {
		return err
	}
	s.stream, s.surveyed, s.readers = true, true, make([]reader, count)
	s.stopsAtEnd = r.spec.DeleteAfter == definitions.QueueLength
	counted := r.currentProgress().Counted
	for n, stream := range streams {
		p := &progress[n]
		s.readers[n] = s.resume(n, p, stream, created)
		if s.stopsAtEnd && !counted {
			p.Left = stream.End - min(p.Offset, stream.End)
		} else if s.stopsAtEnd {
			p.Left = min(p.Left, stream.End-min(p.Offset, stream.End))
		}
	}
	r.setStreamProgress(progress, s.stopsAtEnd)
	return nil
}

// resume fits the progress in a stream to what that has now.
func (s *source) resume(n int, p *catalog.Progress, stream apitypes.SurveyedStream, created bool) reader {
	otherID := !identifies(p.Stream, stream.ID)
	canReread := p.Stream >= isChecksum && p.Offset > stream.First
	switch {
	case !p.Placed:
		p.Position = catalog.Position{Offset: stream.Next, Placed: true}
	case created || otherID && !canReread || p.Offset > stream.End && !s.awaitsOffset(p):
		s.runner.logger.Warn(anewWarning, "stream", s.streamName(n))
		p.Position = catalog.Position{Offset: stream.First, Placed: true}
	case p.Offset < stream.First:
		s.noteLoss(n, p.Offset, stream.First)
		if s.stopsAtEnd {
			p.Left -= min(p.Left, stream.First-p.Offset)
		}
		p.Position = catalog.Position{Offset: stream.First, Placed: true}
	}
	rereads := p.Stream >= isChecksum && canReread
	if !rereads {
		p.Stream = stream.ID
	}
	return reader{id: stream.ID, rereads: rereads, otherID: rereads && otherID, began: p.Position, expected: p.Offset, mayEndInGap: p.Offset < stream.End}
}

// awaitsOffset says that the shovel has read nothing, since it is to begin at an offset that is still to come.
func (s *source) awaitsOffset(p *catalog.Progress) bool {
	offset, isOffset := s.firstStart().Int()
	return isOffset && uint64(offset) == p.Offset && p.Stream < isChecksum
}
