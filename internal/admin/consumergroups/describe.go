package consumergroups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A survey is what the shards' leaders have said of some groups.
type survey struct {
	client  *broker.Client
	live    map[string]broker.LiveGroup
	offsets map[string]offsets
	// These say that some leader has not answered.
	membersMissing, offsetsMissing bool
}

// offsets are a group's, by topic and partition.
type offsets map[string]map[int]broker.CommittedOffset

// surveyOf takes an empty name for all groups.
func surveyOf(c *broker.Client, name string) *survey {
	b, s := c.Broker(), &survey{client: c, offsets: map[string]offsets{}}
	ctx, cancel := context.WithTimeout(b.Context(), broker.CallTimeout)
	defer cancel()
	var asking sync.WaitGroup
	asking.Go(func() {
		var err error
		s.live, err = b.LiveGroups(ctx, c.Vhost(), name)
		s.membersMissing = err != nil
	})
	var names []string
	if name != "" {
		names = []string{name}
	}
	committed, err := b.CommittedOffsets(ctx, c.Vhost(), names, nil)
	asking.Wait()
	s.offsetsMissing = err != nil
	for _, o := range committed {
		if s.offsets[o.Group] == nil {
			s.offsets[o.Group] = offsets{}
		}
		if s.offsets[o.Group][o.Topic] == nil {
			s.offsets[o.Group][o.Topic] = map[int]broker.CommittedOffset{}
		}
		s.offsets[o.Group][o.Topic][o.Partition] = o
	}
	return s
}

func (s *survey) isIncomplete() bool { return s.membersMissing || s.offsetsMissing }

func (s *survey) has(name string) bool {
	_, live := s.live[name]
	return live || s.offsets[name] != nil
}

// maySee goes by the topics that the members read or, failing those, by the offsets.
func (s *survey) maySee(name string) bool {
	live := s.live[name]
	topics := live.Reads
	if (live.Members == 0 || len(topics) == 0) && s.offsets[name] != nil {
		topics = slices.Collect(maps.Keys(s.offsets[name]))
	}
	return len(topics) == 0 || slices.ContainsFunc(topics, s.client.MayReadTopic)
}

// check refuses a group that does not exist, or that the user may not see.
func (s *survey) check(name string) error {
	switch {
	case !s.has(name) && s.isIncomplete():
		return errNoLeader
	case !s.has(name):
		return refusal.New(refusal.NotFound, "no group '%s' in vhost '%s'", name, s.client.Vhost())
	case !s.maySee(name):
		return refusal.New(refusal.Denied, "user '%s' may read none of the topics of group '%s'", s.client.User(), name)
	}
	return nil
}

var errNoLeader = refusal.New(refusal.Unavailable, "a shard that may have the group's members or offsets has no leader: see 'usagi cluster status', and try again")

// List returns, by name, the groups of the client's vhost that its user may see. While a leader is missing, each is
// marked as incomplete, and a list that would be empty is refused.
func List(c *broker.Client) (list []apitypes.ConsumerGroup, _ error) {
	s := surveyOf(c, "")
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.live)), maps.Keys(s.offsets))
	slices.Sort(names)
	var topics []string
	for _, name := range slices.Compact(names) {
		if s.maySee(name) {
			list = append(list, s.outline(name))
			topics = append(topics, list[len(list)-1].Topics...)
		}
	}
	if list == nil && s.isIncomplete() {
		return nil, errNoLeader
	}
	bounds := boundsOf(c, topics)
	for i := range list {
		s.addLag(&list[i], bounds)
	}
	return list, nil
}

// Describe returns a group with its members, and its position in each partition of its topics.
func Describe(c *broker.Client, name string) (apitypes.ConsumerGroup, error) {
	s := surveyOf(c, name)
	if err := s.check(name); err != nil {
		return apitypes.ConsumerGroup{}, err
	}
	g := s.outline(name)
	bounds := boundsOf(c, g.Topics)
	s.addLag(&g, bounds)
	for _, topic := range g.Topics {
		for _, p := range bounds[topic].partitions {
			position := apitypes.GroupPosition{Topic: topic, Partition: p.Partition, First: p.First, Next: p.Next, Lag: p.Messages(), Unavailable: p.Unavailable}
			if o, committed := s.offsets[name][topic][p.Partition]; committed {
				position.Offset, position.Lag = &o.Offset, inspect.LagOf(o.Offset, p)
			}
			g.Positions = append(g.Positions, position)
		}
	}
	for i := range g.Details {
		m := &g.Details[i]
		m.Assignment = readable(c, m.Assignment)
		markOwner(g.Positions, m)
	}
	return g, nil
}

func readable(c *broker.Client, assignment map[string][]int32) map[string][]int32 {
	kept := map[string][]int32{}
	for topic, partitions := range assignment {
		if c.MayReadTopic(topic) {
			kept[topic] = partitions
		}
	}
	return kept
}

// markOwner takes positions that are in order.
func markOwner(positions []apitypes.GroupPosition, m *apitypes.GroupMember) {
	for topic, partitions := range m.Assignment {
		for _, n := range partitions {
			i, found := slices.BinarySearchFunc(positions, int(n), func(p apitypes.GroupPosition, n int) int {
				return cmp.Or(cmp.Compare(p.Topic, topic), cmp.Compare(p.Partition, n))
			})
			if found {
				positions[i].Member = m.ID
			}
		}
	}
}

// outline returns all but a group's lag and positions.
func (s *survey) outline(name string) apitypes.ConsumerGroup {
	live := s.live[name]
	g := live.ConsumerGroup
	g.Vhost, g.Name, g.Topics, g.Incomplete = s.client.Vhost(), name, []string{}, s.isIncomplete()
	if g.State == "" && s.membersMissing {
		g.State = apitypes.GroupUnknown
	}
	g.State = cmp.Or(g.State, apitypes.GroupEmpty)
	for topic, partitions := range s.offsets[name] {
		if !s.client.MayReadTopic(topic) {
			g.TopicsWithheld = true
			continue
		}
		g.Topics = append(g.Topics, topic)
		for _, o := range partitions {
			g.Committed = max(g.Committed, o.Time)
		}
	}
	for _, topic := range live.Reads {
		if g.Members > 0 && s.client.MayReadTopic(topic) {
			g.Topics = append(g.Topics, topic)
		}
	}
	slices.Sort(g.Topics)
	g.Topics = slices.Compact(g.Topics)
	return g
}

// addLag takes time by the group's offsets, and not by its topics' partitions.
func (s *survey) addLag(g *apitypes.ConsumerGroup, bounds map[string]topicBounds) {
	for _, topic := range g.Topics {
		t := bounds[topic]
		g.Lag, g.Incomplete = g.Lag+t.messages, g.Incomplete || t.unavailable
		for n, o := range s.offsets[g.Name][topic] {
			if n < len(t.partitions) {
				g.Lag -= t.partitions[n].Messages() - inspect.LagOf(o.Offset, t.partitions[n])
			}
		}
	}
}

// topicBounds are the offsets at which a topic's partitions begin and end.
type topicBounds struct {
	streams     []*catalog.Queue
	partitions  []apitypes.Partition
	messages    uint64
	unavailable bool
}

// boundsOf leaves out the topics that do not exist. It asks each shard once.
func boundsOf(c *broker.Client, topics []string) map[string]topicBounds {
	bounds := map[string]topicBounds{}
	var streams []*catalog.Queue
	for _, name := range topics {
		if _, known := bounds[name]; known {
			continue
		}
		if t, found := c.Broker().Catalog().Topic(c.Vhost(), name); found {
			bounds[name], streams = topicBounds{streams: t.Partitions}, append(streams, t.Partitions...)
		}
	}
	stateOf := c.Broker().InspectStreams(streams)
	for name, t := range bounds {
		for n, q := range t.streams {
			p := apitypes.Partition{Partition: n}
			if q != nil {
				state, _ := stateOf(q)
				p.First, p.Next, p.Unavailable = state.FirstOffset, state.NextOffset, state.Away
			}
			t.partitions, t.messages, t.unavailable = append(t.partitions, p), t.messages+p.Messages(), t.unavailable || p.Unavailable
		}
		bounds[name] = t
	}
	return bounds
}
