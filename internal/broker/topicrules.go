package broker

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// This file applies a topic's configs to the messages that come over AMQP.

// checkTopicRules refuses a publish that one of its streams does not take, as for max_message_size.
func checkTopicRules(m *message.Message, queues []*catalog.Queue) error {
	for _, q := range queues {
		if rules := q.Rules(); rules != nil {
			if err := rules.CheckMessage(m); err != nil {
				return refusal.New(refusal.Precondition, "%s refuses the message: %v", q, err)
			}
		}
	}
	return nil
}

func takesAppendTime(q *catalog.Queue) bool {
	rules := q.Rules()
	return rules != nil && rules.AppendTime
}

// placeWithAppendTime gives a stream a copy of its own, whose timestamp is its arrival or, if it is held, the time when it is due.
func (c *Client) placeWithAppendTime(batch *Batch, q *catalog.Queue, m message.Message, how placement) *part {
	appended := m.Time
	if m.Extras != nil {
		appended = max(appended, m.Extras.Due)
	}
	m.Properties, m.Buffer = kafkabatch.WithAppendTime(m.Properties, appended), nil
	to, declinable := batch.partFor(q), q == how.declinable
	target := shard.Target{
		Key: backlog.Key{Queue: q.ID, Lane: c.broker.LaneFor(q.Settings(), &m, 0)}, Persistent: true,
		GuardFlags: shard.GuardFlags{Guarded: declinable, Declinable: declinable},
	}
	to.Enqueue(&m, []shard.Target{target}, shard.Check{Token: how.token})
	return to
}
