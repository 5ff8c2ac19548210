package metrics

import (
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The aggregated endpoint names so many queues, and so many of the groups' partitions, that are furthest behind.
const worstQueues, worstPartitions = 100, 10_000

// lagFamilies say how far consumers are behind.
var lagFamilies = []source{
	family[float64]{name: "queue_metrics", objects: (*scrape).oldestMessages, worst: worstQueues, metrics: []metric[float64]{
		{"usagi_queue_oldest_message_age_seconds", "How long the queue's oldest ready message has waited.", asFloat[float64]},
	}},
	family[int]{name: "queue_metrics", objects: (*scrape).backlogs, worst: worstQueues, metrics: []metric[int]{
		{"usagi_queue_backlog_messages", "Messages that are ready or unacked, in a queue that has any and is no stream.", asFloat[int]},
	}},
	family[uint64]{name: "queue_metrics", objects: (*scrape).headTimestamps, unsummed: true, metrics: []metric[uint64]{
		{"rabbitmq_queue_head_message_timestamp", "The timestamp property of the queue's first message.", asFloat[uint64]},
	}},
	family[float64]{name: "queue_metrics", objects: (*scrape).capacities, unsummed: true, metrics: []metric[float64]{
		{"rabbitmq_queue_consumer_capacity", "The share of the time in which the queue could deliver at once.", asFloat[float64]},
		{"rabbitmq_queue_consumer_utilisation", "The same, under its older name.", asFloat[float64]},
	}},
	family[int]{name: "queue_metrics", objects: (*scrape).streamLengths, metrics: []metric[int]{
		{"usagi_stream_messages", "Messages that streams keep. They count as ready, even once they are read.", asFloat[int]},
	}},
	family[uint64]{name: "stream_consumer_metrics", objects: (*scrape).streamLags, highest: true, metrics: []metric[uint64]{
		{"rabbitmq_stream_consumer_max_offset_lag", "Messages yet to be sent to the stream consumer that is furthest behind.", asFloat[uint64]},
	}},
	family[uint64]{name: "stream_consumer_metrics", objects: (*scrape).streamLags, worst: worstQueues, metrics: []metric[uint64]{
		{"usagi_stream_consumer_lag_messages", "Messages yet to be sent to the consumer of this stream that is furthest behind.", asFloat[uint64]},
	}},
	family[groupPosition]{objects: (*scrape).groupPositions, worst: worstPartitions, metrics: []metric[groupPosition]{
		{"kafka_consumergroup_lag", "Messages of the partition that the group has yet to read.",
			func(p *groupPosition) float64 { return float64(p.lag) }},
		{"kafka_consumergroup_current_offset", "The group's committed offset in the partition, or -1.",
			func(p *groupPosition) float64 { return float64(p.offset) }},
	}},
}

func (s *scrape) readHeads() map[uint64]shard.Head {
	var filled []*catalog.Queue
	for _, q := range s.queues() {
		if !q.state.isStream() && q.state.Backlog() > 0 {
			filled = append(filled, q.state.Queue)
		}
	}
	return s.broker.Heads(filled)
}

// figuresOfQueues lists a figure for each queue that has it.
func figuresOfQueues[T any](s *scrape, figure func(*queue) (_ T, has bool)) (list []object[T]) {
	queues := s.queues()
	for i := range queues {
		if value, has := figure(&queues[i].state); has {
			list = append(list, object[T]{queues[i].labels, value})
		}
	}
	return list
}

func (s *scrape) oldestMessages() []object[float64] {
	heads, now := s.heads(), clock.Now()
	return figuresOfQueues(s, func(q *queue) (float64, bool) {
		arrived := heads[q.ID].Arrived
		return float64(max(now-arrived, 0)) / 1000, arrived != 0 && !q.DelaysByExpiry(q.Settings())
	})
}

func (s *scrape) backlogs() []object[int] {
	return figuresOfQueues(s, func(q *queue) (int, bool) { return q.Backlog(), q.Backlog() > 0 && !q.isStream() })
}

func (s *scrape) headTimestamps() []object[uint64] {
	heads := s.heads()
	return figuresOfQueues(s, func(q *queue) (uint64, bool) { return heads[q.ID].Timestamp, heads[q.ID].Timestamp != 0 })
}

func (s *scrape) capacities() []object[float64] {
	now := clock.Now()
	return figuresOfQueues(s, func(q *queue) (float64, bool) { return q.Capacity.Rounded(now), !q.isStream() })
}

func (s *scrape) streamLengths() []object[int] {
	return figuresOfQueues(s, func(q *queue) (int, bool) { return q.Ready, q.isStream() })
}

func (s *scrape) streamLags() []object[uint64] {
	return figuresOfQueues(s, func(q *queue) (uint64, bool) {
		if !q.isStream() || q.Consumers == 0 {
			return 0, false
		}
		return q.shard.ConsumerLag(q.ID), true
	})
}

// A groupPosition is how far one of Kafka's groups has come in a partition.
type groupPosition struct {
	offset int64
	lag    uint64
}

// A partition is one that this node serves.
type partition struct {
	apitypes.Partition
	offsets map[string]int64 // by group
}

// groupPositions has, for each partition that is served here, every group that has committed anywhere in its topic. As in
// the API, all of a partition in which a group has no offset is lag.
func (s *scrape) groupPositions() (list []object[groupPosition]) {
	var offsetsOf map[string][]broker.CommittedOffset
	for _, t := range s.broker.Catalog().TopicsIn(s.options.KafkaVhost) {
		if offsetsOf == nil {
			offsetsOf = s.surveyedOffsets()
		}
		own, groups := s.ownPartitions(t), map[string]bool{}
		for _, p := range own {
			for group := range p.offsets {
				groups[group] = true
			}
		}
		for _, committed := range offsetsOf[t.Name] {
			if _, isOwn := own[committed.Partition]; !isOwn {
				groups[committed.Group] = true
			}
		}
		for number, p := range own {
			for group := range groups {
				offset, committed := p.offsets[group]
				if !committed {
					offset = -1
				}
				list = append(list, labelled(groupPosition{offset, inspect.LagOf(offset, p.Partition)},
					"consumergroup", group, "partition", strconv.Itoa(number), "topic", t.Name))
			}
		}
	}
	return list
}

func (s *scrape) surveyedOffsets() map[string][]broker.CommittedOffset {
	byTopic := map[string][]broker.CommittedOffset{}
	if found := s.survey(); found != nil {
		for _, committed := range found.offsets {
			byTopic[committed.Topic] = append(byTopic[committed.Topic], committed)
		}
	}
	return byTopic
}

func (s *scrape) ownPartitions(t catalog.Topic) map[int]partition {
	own := map[int]partition{}
	for number, q := range t.Partitions {
		if q == nil {
			continue
		}
		here := s.broker.Serving(q)
		if here == nil {
			continue
		}
		listing, err := here.ListOffsets(nil, []uint64{q.ID})
		state, found := here.Inspect(q.ID)
		if err != nil || !found || len(listing.Away) > 0 {
			continue
		}
		p := partition{apitypes.Partition{First: state.FirstOffset, Next: state.NextOffset}, map[string]int64{}}
		for _, committed := range listing.Offsets {
			if !strings.HasPrefix(committed.Group, broker.HiddenGroupPrefix) {
				p.offsets[committed.Group] = committed.Offset
			}
		}
		own[number] = p
	}
	return own
}
