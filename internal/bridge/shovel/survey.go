package shovel

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// reviewEvery bounds how long it takes to notice that a topic has grown, or that a stream ends in a gap.
const reviewEvery = 500 * time.Millisecond

var (
	errNoSurveys = errors.New("it is no usagi, or too old a one to copy a topic")
	errBadSurvey = errors.New("its description of the stream or the topic is malformed")
)

func (ep *endpoint) answersSurveys() bool {
	_, says := ep.Server.Get(apitypes.SurveyProperty)
	return says && ep.isUsagi()
}

// surveyOf makes the request for an end's stream or topic. start is what [apitypes.FromStart] stands for, if that is asked.
func surveyOf(end definitions.End, questions []apitypes.SurveyQuestion, start *fieldtable.Value) *amqpwire.BasicConsume {
	request, _ := json.Marshal(apitypes.SurveyRequest{Topic: end.Topic != "", Questions: questions}) // which has only numbers
	arguments := fieldtable.Table{}.With(apitypes.SurveyArgument, fieldtable.Text(string(request)))
	if start != nil {
		arguments = arguments.With(definitions.StreamOffset, *start)
	}
	return &amqpwire.BasicConsume{Queue: cmp.Or(end.Topic, end.Queue), NoWait: true, Arguments: arguments}
}

func parseSurvey(d *amqpclient.Delivery, questions int) (survey apitypes.Survey, err error) {
	if json.Unmarshal(d.Body, &survey) != nil || len(survey.Streams) != questions || survey.Partitions < 0 || survey.Partitions > routing.MaxPartitions {
		return survey, errBadSurvey
	}
	if _, err := fieldtable.ParseTable(survey.Arguments); err != nil {
		return survey, errBadSurvey
	}
	return survey, nil
}

// describe asks how many partitions an end has, and for their arguments.
func (ep *endpoint) describe(end definitions.End) (apitypes.Survey, error) {
	if !ep.answersSurveys() {
		return apitypes.Survey{}, errNoSurveys
	}
	d, err := call[*amqpclient.Delivery](ep, surveyOf(end, nil, nil))
	if err != nil {
		return apitypes.Survey{}, err
	}
	return parseSurvey(d, 0)
}

// survey asks what each of an end's partitions has from an offset on.
func (ep *endpoint) survey(end definitions.End, from []uint64, start *fieldtable.Value) (streams []apitypes.SurveyedStream, _ error) {
	for offsets := range slices.Chunk(from, apitypes.MaxSurveyed) {
		questions := make([]apitypes.SurveyQuestion, len(offsets))
		for i, offset := range offsets {
			questions[i] = apitypes.SurveyQuestion{Partition: len(streams) + i, From: offset}
		}
		d, err := call[*amqpclient.Delivery](ep, surveyOf(end, questions, start))
		if err != nil {
			return nil, err
		}
		survey, err := parseSurvey(d, len(questions))
		if err != nil {
			return nil, err
		}
		streams = append(streams, survey.Streams...)
	}
	return streams, nil
}

// A jump is a run of offsets that a stream has not delivered.
type jump struct{ from, to uint64 }

// A watch surveys a source while it is being read. Offsets that bring no message are compacted records, aborted ones or
// the markers of transactions, unless retention has taken them, and only the source can say which. One survey is under way at a time.
type watch struct {
	asked    []apitypes.SurveyQuestion
	awaiting bool
	due      []apitypes.SurveyQuestion
}

// reviewStreams is called once a tick. It asks about each stream that has jumped, or has just gone quiet, and a topic for its size.
func (s *source) reviewStreams() {
	if s.watch.awaiting {
		return
	}
	active := len(s.held) > 0 || slices.ContainsFunc(s.readers, func(r reader) bool { return r.delivered })
	for n := range s.readers {
		r, progress := &s.readers[n], s.runner.progressIn(n)
		switch quiet := !r.delivered && r.held == 0; {
		case quiet && (r.mayEndInGap || s.stopsAtEnd && progress.Left > 0 && !active):
			s.watch.due = append(s.watch.due, apitypes.SurveyQuestion{Partition: n, From: progress.Offset})
		case r.widestJump != jump{}:
			s.watch.due = append(s.watch.due, apitypes.SurveyQuestion{Partition: n, From: apitypes.FromNowhere})
		}
		r.delivered = false
	}
	if len(s.watch.due) > 0 || s.runner.copiesTopic() {
		s.askNext()
	}
}

func (s *source) askNext() {
	w := &s.watch
	count := min(len(w.due), apitypes.MaxSurveyed)
	w.asked, w.due, w.awaiting = w.due[:count], w.due[count:], true
	s.updateWindow(func(*window) []amqpwire.Method {
		return []amqpwire.Method{surveyOf(s.runner.spec.Source, w.asked, nil)}
	})
}

func (s *source) takeSurvey(d *amqpclient.Delivery) {
	survey, err := parseSurvey(d, len(s.watch.asked))
	if err != nil {
		s.end(s.wrap(err))
		return
	}
	for i, question := range s.watch.asked {
		s.reviewStream(question, survey.Streams[i])
	}
	s.watch.awaiting = false
	if survey.Partitions != len(s.readers) {
		s.end(errResized)
	} else if len(s.watch.due) > 0 {
		s.askNext()
	}
}

func (s *source) reviewStream(question apitypes.SurveyQuestion, stream apitypes.SurveyedStream) {
	n := question.Partition
	r := &s.readers[n]
	if stream.ID != r.id { // it has been deleted, and the consumer is being cancelled
		return
	}
	s.noteLoss(n, r.widestJump.from, min(r.widestJump.to, stream.First))
	r.widestJump = jump{}
	if r.delivered || r.held > 0 || r.otherID || question.From != s.runner.progressIn(n).Offset {
		return
	}
	s.noteLoss(n, question.From, stream.First)
	s.moveTo(n, stream.Next)
	r.expected, r.mayEndInGap = max(r.expected, stream.Next), stream.Partial
}

// noteLoss reports the offsets, if any, that retention has removed before the shovel came to them.
func (s *source) noteLoss(n int, from, to uint64) {
	if from >= to {
		return
	}
	r := s.runner
	r.noteError(s.wrap(fmt.Errorf("the offsets %d to %d of stream '%s' were removed before the shovel had read them", from, to-1, s.streamName(n))))
}
