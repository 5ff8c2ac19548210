package group

import (
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// resolveEvery is the least time between two searches for a subscription's topics, while the catalog keeps changing.
const resolveEvery = 250 * time.Millisecond

// A Subscription is the topics that a member asks for, by name and by a regular expression.
type Subscription struct {
	Names   []string // in order
	Pattern string
}

// A subscription is shared by the members of a group that ask for the same, as the same user.
type subscription struct {
	Subscription
	user string
	// topics are those that it stands for, and that the user may read, in order. A named one need not exist.
	topics []string
	// These say when the topics were found.
	revision uint64
	resolved time.Time

	key     subscriptionKey
	members int
}

type subscriptionKey [sha256.Size]byte

func newSubscription(wanted Subscription, user string, topics []string) *subscription {
	key := sha256.Sum256(appendList(appendTexts(nil, user, wanted.Pattern), wanted.Names))
	return &subscription{Subscription: wanted, user: user, topics: topics, key: key}
}

func (s *subscription) weight() int {
	const fixed, perName = 256, 128 // a name may be in each of the group's tables
	weight := fixed + len(s.user) + len(s.Pattern)
	for _, name := range slices.Concat(s.Names, s.topics) {
		weight += perName + len(name)
	}
	return weight
}

// weightOf is how much more the group would weigh with a subscription that has just been resolved.
func (g *consumerGroup) weightOf(s *subscription) int {
	if known := g.subscriptions[s.key]; known != nil {
		return s.weight() - known.weight()
	}
	return s.weight()
}

// subscribe gives a member a subscription that has just been resolved. Those who share it get its topics too.
func (g *consumerGroup) subscribe(m *consumer, s *subscription) {
	shared := g.subscriptions[s.key]
	switch {
	case shared == nil:
		shared, g.subscriptions[s.key] = s, s
		g.countSubscription(shared, 1)
	case s.revision < shared.revision: // another member's search has overtaken it
	case slices.Equal(s.topics, shared.topics):
		shared.revision, shared.resolved = s.revision, s.resolved
	default:
		g.countSubscription(shared, -1)
		shared.topics, shared.revision, shared.resolved = s.topics, s.revision, s.resolved
		g.countSubscription(shared, 1)
	}
	if m.subscription != shared {
		g.unsubscribe(m)
		m.subscription = shared
		shared.members++
	}
}

func (g *consumerGroup) unsubscribe(m *consumer) {
	g.invalidateTargets()
	s := m.subscription
	if s == nil {
		return
	}
	m.subscription = nil
	s.members--
	if s.members == 0 {
		delete(g.subscriptions, s.key)
		g.countSubscription(s, -1)
	}
}

func (g *consumerGroup) countSubscription(s *subscription, n int) {
	g.topics.add(s.topics, n)
	g.weight += n * s.weight()
	g.topicsKnown = false
	g.changes++
}

// partitionWeight is for a partition's places in the table of owners, and in two members' lists.
const partitionWeight = 160

// lookUpTopics brings what the group knows of its topics up to date, unless their partitions would not fit in the budget.
func (g *consumerGroup) lookUpTopics() error {
	revision := g.catalog.Revision()
	if g.topicsKnown && revision == g.revision {
		return nil
	}
	existing, names, weight := map[string]Topic{}, map[TopicID]string{}, 0
	for name := range g.topics {
		if t, found := g.catalog.Topic(name); found {
			existing[name], names[t.ID] = t, name
			weight += partitionWeight * int(t.Partitions)
		}
	}
	if !g.hasRoomFor(weight - g.partitionsWeight) {
		return kerr.GroupMaxSizeReached
	}
	if !g.topicsKnown || !maps.Equal(existing, g.existing) {
		g.targetsStale = true
	}
	g.weight += weight - g.partitionsWeight
	g.existing, g.names, g.partitionsWeight, g.revision, g.topicsKnown = existing, names, weight, revision, true
	return nil
}

func (c *Coordinator) hasRoomFor(weight int) bool { return weight <= 0 || c.weight+weight <= budget }
