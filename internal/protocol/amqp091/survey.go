package amqp091

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// survey answers a basic.consume that has the argument [apitypes.SurveyArgument].
func (ch *channel) survey(m *amqpwire.BasicConsume, argument fieldtable.Value) error {
	var request apitypes.SurveyRequest
	if text, _ := argument.Text(); json.Unmarshal(text, &request) != nil || len(request.Questions) > apitypes.MaxSurveyed {
		return ch.invalidArgument(m.Queue, apitypes.SurveyArgument, argument, "a request for a survey, in JSON")
	}
	var start shard.Cursor
	if value, given := m.Arguments.Get(streamOffset); given && !readStart(&start, value) {
		return ch.invalidArgument(m.Queue, streamOffset, value, streamArguments[0].allowed)
	}
	topic, err := ch.surveyed(m.Queue, request.Topic)
	if err != nil {
		return err
	}
	survey := apitypes.Survey{Partitions: len(topic.Partitions), Plain: topic.Plain}
	if survey.Partitions > 0 && len(request.Questions) == 0 {
		survey.Arguments = topic.Partitions[0].Arguments
	}
	streams, starts := make([]*catalog.Queue, len(request.Questions)), make([]shard.Cursor, len(request.Questions))
	for i, question := range request.Questions {
		if question.Partition < 0 || question.Partition >= survey.Partitions {
			return raise(amqpwire.NotFound, "no partition %d in '%s' in vhost '%s'", question.Partition, m.Queue, ch.client.Vhost())
		}
		streams[i], starts[i] = topic.Partitions[question.Partition], shard.Cursor{Start: shard.AtOffset, Offset: question.From}
		if question.From == apitypes.FromStart {
			starts[i] = start
		}
		if err := ch.client.CheckRead(streams[i].Name); err != nil {
			return err
		}
	}
	survey.Streams, err = ch.server.broker.Survey(context.Background(), streams, starts)
	if err != nil {
		return err
	}
	body, _ := json.Marshal(survey) // which has only numbers and bytes
	ch.out.Lock()
	if !m.NoWait {
		ch.appendMethod(ch.id, &amqpwire.BasicConsumeOk{ConsumerTag: m.ConsumerTag})
	}
	ch.appendMethod(ch.id, &amqpwire.BasicDeliver{ConsumerTag: m.ConsumerTag})
	ch.appendReplyContent([]byte{0, 0}, body, true)
	ch.out.Unlock()
	return ch.conn.FlushReplies()
}

// surveyed finds a topic, as far as it has all its partitions, or presents a stream as one.
func (ch *channel) surveyed(name string, isTopic bool) (catalog.Topic, error) {
	if isTopic {
		topic, err := ch.client.SeeTopic(name)
		if missing := slices.Index(topic.Partitions, nil); missing >= 0 {
			topic.Partitions = topic.Partitions[:missing]
		}
		return topic, err
	}
	q, err := ch.client.ReadQueue(name)
	if err == nil && q.Type() != catalog.Stream {
		err = unsuited(q, apitypes.SurveyArgument)
	}
	return catalog.Topic{Partitions: []*catalog.Queue{q}, Plain: true}, err
}
