package group

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// consumerTag begins a stored consumerGroup. A classic one begins with 0 or 1.
const consumerTag = 2

// awaitStored returns once the changes so far are on disk, and releases the coordinator's lock meanwhile. A group is saved
// whole, so the requests that come during one sync share the next save.
func (g *consumerGroup) awaitStored() error {
	wanted := g.changes
	if g.synced >= wanted {
		return nil
	}
	g.mu.Unlock()
	g.saving.Lock()
	defer g.saving.Unlock()
	g.mu.Lock()
	if g.synced >= wanted {
		return nil
	}
	if g.groups[g.name] == group(g) {
		g.save()
	}
	saved := g.saved
	if saved < wanted { // it has been unloaded
		return kerr.NotCoordinator
	}
	g.mu.Unlock()
	err := g.store.Sync()
	g.mu.Lock()
	if err == nil {
		g.synced = saved
	}
	return err
}

// save writes these fields, with the oldest member first:
//
//	group         2 | epoch | whether the targets are stale | n | n subscriptions | n | n members
//	subscription  user | pattern | n | n names | n | n topics
//	member        as in a classic group | rack | assignor | its subscription's number | epoch | kept since | heard | away |
//	              assigned | revoking | whether its target is what is assigned | if not, its target
//	partitions    n | n times: topic's number | its id, 16 bytes, the first time | partition
//
// A member's epoch is no change that must be stored if it moves alone, since restore moves it again. Or else each member
// of a group would cost a save whenever any other came or went.
func (g *consumerGroup) save() {
	b := record.AppendBool(record.AppendUints(nil, consumerTag, uint64(g.epoch)), g.targetsStale)
	b = record.AppendUint(b, uint64(len(g.subscriptions)))
	members, numbers, topics := g.inOrder(), map[*subscription]uint64{}, topicNumbers{}
	for _, m := range members {
		if _, written := numbers[m.subscription]; !written {
			s := m.subscription
			numbers[s] = uint64(len(numbers))
			b = appendList(appendList(appendTexts(b, s.user, s.Pattern), s.Names), s.topics)
		}
	}
	b = record.AppendUint(b, uint64(len(members)))
	for _, m := range members {
		b = appendTexts(appendMember(b, &m.JoinRequest, nil), m.rack, m.assignor)
		b = record.AppendUints(b, numbers[m.subscription], uint64(m.epoch), uint64(m.keptSince), uint64(m.heard))
		b = topics.appendPartitions(topics.appendPartitions(record.AppendBool(b, m.away), m.assigned), m.revoking)
		same := slices.Equal(m.target, m.assigned)
		b = record.AppendBool(b, same)
		if !same {
			b = topics.appendPartitions(b, m.target)
		}
	}
	g.store.Save(g.name, b)
	g.saved = g.changes
}

// topicNumbers number the topics in the order in which a stored group names them.
type topicNumbers map[TopicID]uint64

func (numbers topicNumbers) appendPartitions(b []byte, set partitions) []byte {
	b = record.AppendUint(b, uint64(len(set)))
	for _, p := range set {
		if number, known := numbers[p.Topic]; known {
			b = record.AppendUint(b, number)
		} else {
			numbers[p.Topic] = uint64(len(numbers))
			b = append(record.AppendUint(b, numbers[p.Topic]), p.Topic[:]...)
		}
		b = record.AppendUint(b, uint64(p.Number))
	}
	return b
}

func (g *consumerGroup) restore(state []byte) error {
	fields := record.NewReader(state)
	fields.Take(1)
	epoch, stale := readInt32(&fields), fields.Bool()
	var subscriptions []*subscription
	for range fields.Count() {
		user, wanted := fields.Text(), Subscription{Pattern: fields.Text(), Names: readList(&fields)}
		subscriptions = append(subscriptions, newSubscription(wanted, user, readList(&fields)))
	}
	var members []*consumer
	var topics []TopicID
	for n := fields.Count(); n > 0 && len(subscriptions) > 0; n-- {
		members = append(members, readConsumer(&fields, subscriptions, &topics))
	}
	if fields.Done() != nil || len(members) == 0 {
		return record.ErrMalformed
	}
	g.epoch = epoch
	for _, saved := range members {
		m := g.put(nil, saved.profile, saved.subscription)
		m.target, m.assigned, m.revoking = saved.target, saved.assigned, saved.revoking
		m.epoch, m.keptSince, m.heard, m.away = saved.epoch, saved.keptSince, saved.heard, saved.away
		g.claim(m, slices.Concat(m.assigned, m.revoking))
		g.keepAlive(m)
		if len(m.revoking) > 0 {
			g.awaitRevocation(m)
		} else if !m.isClassic() && len(m.assigned.without(m.target)) == 0 {
			m.epoch = epoch
		}
	}
	// This node's catalog may be behind until a request comes. So the topics serve only to describe the group until
	// the first heartbeat, which looks again, and meets any error.
	_ = g.lookUpTopics()
	g.topicsKnown, g.targetsStale = false, stale
	return nil
}

func readConsumer(fields *record.Reader, subscriptions []*subscription, topics *[]TopicID) *consumer {
	m := new(consumer)
	m.JoinRequest, _ = readMember(fields, ConsumerType)
	m.rack, m.assignor, m.subscription = fields.Text(), fields.Text(), subscriptions[fields.UpTo(len(subscriptions)-1)]
	m.epoch, m.keptSince, m.heard, m.away = readInt32(fields), readInt32(fields), readInt32(fields), fields.Bool()
	m.assigned, m.revoking = readPartitions(fields, topics), readPartitions(fields, topics)
	m.target = m.assigned
	if !fields.Bool() {
		m.target = readPartitions(fields, topics)
	}
	return m
}

// readPartitions adds to topics those that are named for the first time.
func readPartitions(fields *record.Reader, topics *[]TopicID) (set partitions) {
	for range fields.Count() {
		number := fields.UpTo(len(*topics))
		if number == len(*topics) {
			var id TopicID
			copy(id[:], fields.Take(len(id)))
			*topics = append(*topics, id)
		}
		set = append(set, Partition{(*topics)[number], readInt32(fields)})
	}
	return setOf(set)
}

func readInt32(fields *record.Reader) int32 { return int32(fields.UpTo(math.MaxInt32)) }
