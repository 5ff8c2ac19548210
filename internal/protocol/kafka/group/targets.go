package group

import (
	"bytes"
	"maps"
	"slices"
	"time"
)

// restFactor makes a group wait so many times as long as its last assignment took before it makes the next. So the
// members of a large group that come or go together share an assignment, and other groups get the lock meanwhile.
const restFactor = 10

func (g *consumerGroup) invalidateTargets() {
	g.targetsStale = true
	g.changes++
}

// vote picks the assignor that most members ask for.
func (g *consumerGroup) vote() string {
	votes := tally{}
	for _, m := range g.members {
		votes[m.assignor]++
	}
	if votes[Range] > votes[Uniform] {
		return Range
	}
	return Uniform
}

// updateTargets assigns the partitions anew if members or topics have changed.
func (g *consumerGroup) updateTargets() error {
	if err := g.lookUpTopics(); err != nil {
		return err
	}
	began := time.Now()
	if !g.targetsStale || began.Before(g.restUntil) {
		return nil
	}
	members, changed := g.inOrder(), g.epoch == 0
	for i, target := range g.assign(members) {
		changed = changed || !slices.Equal(target, members[i].target)
		members[i].target = target
	}
	if changed {
		g.epoch++
	}
	g.changes++
	g.targetsStale, g.restUntil = false, began.Add(restFactor*time.Since(began))
	for _, m := range members {
		if m.away { // it reads nothing, and sends no heartbeat to say so
			g.reconcile(m, partitions{})
		}
	}
	return nil
}

// assign returns a new target for each member.
func (g *consumerGroup) assign(members []*consumer) []partitions {
	topics, numbers, subscriptionOf := map[TopicID]*sharedTopic{}, map[*subscription]int{}, make([]int, len(members))
	for _, t := range g.existing {
		topics[t.ID] = &sharedTopic{owners: slices.Repeat([]int{nobody}, int(t.Partitions))}
	}
	for i, m := range members {
		number, known := numbers[m.subscription]
		if !known {
			number = len(numbers)
			numbers[m.subscription] = number
			for _, name := range m.subscription.topics {
				if t, exists := g.existing[name]; exists {
					topics[t.ID].subscriptions = append(topics[t.ID].subscriptions, number)
				}
			}
		}
		subscriptionOf[i] = number
		for _, p := range m.target {
			if t := topics[p.Topic]; t != nil && int(p.Number) < len(t.owners) && t.isIn(number) {
				t.owners[p.Number] = i
			}
		}
	}
	ids := slices.SortedFunc(maps.Keys(topics), func(a, b TopicID) int { return bytes.Compare(a[:], b[:]) })
	inOrder := make([]*sharedTopic, len(ids))
	for i, id := range ids {
		inOrder[i] = topics[id]
	}
	assignors[g.vote()](subscriptionOf, inOrder)
	targets := make([]partitions, len(members))
	for i, id := range ids {
		for n, owner := range inOrder[i].owners {
			targets[owner] = append(targets[owner], Partition{id, int32(n)})
		}
	}
	return targets
}
