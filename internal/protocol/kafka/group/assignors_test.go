package group

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 draws a fresh seed.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// drawTopics gives partitions to any subscriber, or to nobody.
func drawTopics(t *rapid.T, subscriptions int) (subscriptionOf []int, topics []*sharedTopic) {
	for n := range rapid.IntRange(subscriptions, 9).Draw(t, "members") {
		subscriptionOf = append(subscriptionOf, n%subscriptions)
	}
	for range rapid.IntRange(1, 5).Draw(t, "topics") {
		topic := &sharedTopic{subscriptions: rapid.SliceOfNDistinct(rapid.IntRange(0, subscriptions-1), 1, subscriptions, rapid.ID).Draw(t, "subscriptions")}
		slices.Sort(topic.subscriptions)
		candidates := []int{nobody}
		for member, subscription := range subscriptionOf {
			if topic.isIn(subscription) {
				candidates = append(candidates, member)
			}
		}
		topic.owners = rapid.SliceOfN(rapid.SampledFrom(candidates), 1, 12).Draw(t, "owners")
		topics = append(topics, topic)
	}
	return subscriptionOf, topics
}

func ownersOf(topics ...*sharedTopic) (owners []int) {
	for _, t := range topics {
		owners = append(owners, t.owners...)
	}
	return owners
}

func countsOf(owners []int) map[int]int {
	counts := map[int]int{}
	for _, owner := range owners {
		counts[owner]++
	}
	return counts
}

func TestAssignmentsAreEvenAndStayAsTheyAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{Uniform, Range}).Draw(t, "assignor")
		subscriptionOf, topics := drawTopics(t, rapid.IntRange(1, 3).Draw(t, "subscriptions"))
		assignors[name](subscriptionOf, topics)
		for _, topic := range topics {
			counts := countsOf(ownersOf(topics...))
			if name == Range {
				counts = countsOf(topic.owners)
			}
			for _, owner := range topic.owners {
				for other, subscription := range subscriptionOf {
					if owner == nobody || !topic.isIn(subscriptionOf[owner]) || topic.isIn(subscription) && counts[other]+1 < counts[owner] {
						t.Fatalf("%d has a partition of %+v, and the members have %v", owner, topic, counts)
					}
				}
			}
			for _, other := range topics {
				alike := len(other.owners) == len(topic.owners) && slices.Equal(other.subscriptions, topic.subscriptions)
				if name == Range && alike && !slices.Equal(other.owners, topic.owners) {
					t.Fatalf("%v and %v are not assigned alike", topic, other)
				}
			}
		}
		before := ownersOf(topics...)
		assignors[name](subscriptionOf, topics)
		if after := ownersOf(topics...); !slices.Equal(before, after) {
			t.Fatalf("%v becomes %v", before, after)
		}
	})
}

func TestUniformMovesNoMoreThanItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subscriptionOf, topics := drawTopics(t, 1)
		before := ownersOf(topics...)
		counts, members, least := countsOf(before), len(subscriptionOf), 0
		var shares []int
		for member := range members {
			shares = append(shares, counts[member])
		}
		slices.Sort(shares)
		for i, share := range shares { // the largest keep the partitions that are left over
			least += max(share-(len(before)+i)/members, 0)
		}
		assignUniformly(subscriptionOf, topics)
		moved := 0
		for i, owner := range ownersOf(topics...) {
			if before[i] != nobody && before[i] != owner {
				moved++
			}
		}
		if moved != least {
			t.Fatalf("from %v to %v it moves %d, and %d would do", before, ownersOf(topics...), moved, least)
		}
	})
}

// BenchmarkConsumerGroup times a heartbeat that changes nothing, the assignment after a member has left, and a save.
func BenchmarkConsumerGroup(b *testing.B) {
	for _, size := range []struct{ members, topics, partitions int }{{3, 1, 12}, {100, 10, 100}, {1000, 20, 1000}} {
		w := newWorld(b)
		var names []string
		for n := range size.topics {
			names = append(names, fmt.Sprintf("t%03d.", n))
			w.catalog.set(names[n], int32(size.partitions))
		}
		var peers []*peer
		for n := range size.members {
			peers = append(peers, w.peer(fmt.Sprint(n), names...))
		}
		for d := (Description{}); d.State != "Stable"; d, _ = w.Summarise("g") {
			for _, p := range peers {
				if err := p.letGo().hear(); err != nil {
					b.Fatal(err)
				}
			}
		}
		name := fmt.Sprintf("%d members, %d partitions", size.members, size.topics*size.partitions)
		b.Run("heartbeat/"+name, func(b *testing.B) {
			for b.Loop() {
				if err := peers[0].hear(); err != nil {
					b.Fatal(err)
				}
			}
		})
		g := w.groups["g"].(*consumerGroup)
		b.Run("assign/"+name, func(b *testing.B) {
			for b.Loop() {
				g.assign(g.inOrder()[1:])
			}
		})
		b.Run("save/"+name, func(b *testing.B) {
			for b.Loop() {
				g.save()
			}
		})
		w.Close()
	}
}
