package group

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/btree"
)

// The assignors have Kafka's names. Each moves a partition only to even out the shares, so that it changes nothing when
// it is given its own result.
const (
	// Uniform evens out the members' partitions over all topics.
	Uniform = "uniform"
	// Range evens out each topic by itself. Topics that have the same subscribers and as many partitions are
	// assigned alike, so that one member has the same keys of them all.
	Range = "range"
)

// An assignor changes the owners of some topics' partitions. Members are numbered from zero, and so are their
// subscriptions, of which subscriptionOf has each member's.
type assignor func(subscriptionOf []int, topics []*sharedTopic)

var assignors = map[string]assignor{Uniform: assignUniformly, Range: assignAlike}

const nobody = -1

// A sharedTopic is a topic as an assignor sees it.
type sharedTopic struct {
	// subscriptions are those that include it, in order. There is at least one, and each has a member.
	subscriptions []int
	// owners has a member, or nobody, for each partition. Such a member subscribes to the topic.
	owners []int
}

func (t *sharedTopic) isIn(subscription int) bool {
	_, found := slices.BinarySearch(t.subscriptions, subscription)
	return found
}

func assignAlike(subscriptionOf []int, topics []*sharedTopic) {
	alike := map[string][]*sharedTopic{}
	for _, t := range topics {
		key := fmt.Sprint(len(t.owners), t.subscriptions)
		alike[key] = append(alike[key], t)
	}
	for _, family := range alike {
		first := family[0]
		for _, t := range family[1:] {
			for n, owner := range first.owners {
				if owner == nobody {
					first.owners[n] = t.owners[n]
				}
			}
		}
		assignUniformly(subscriptionOf, family[:1])
		for _, t := range family[1:] {
			copy(t.owners, first.owners)
		}
	}
}

// A share is what one member has so far.
type share struct {
	member, subscription int
	slots                []slot
}

// A slot is a partition of a sharedTopic.
type slot struct {
	topic  *sharedTopic
	number int
}

func compareShares(a, b *share) int {
	return cmp.Or(cmp.Compare(len(a.slots), len(b.slots)), cmp.Compare(a.member, b.member))
}

func newShareTree() *btree.BTreeG[*share] {
	return btree.NewG(8, func(a, b *share) bool { return compareShares(a, b) < 0 })
}

// A balancer has the shares of each subscription's members, the smallest first.
type balancer []*btree.BTreeG[*share]

func assignUniformly(subscriptionOf []int, topics []*sharedTopic) {
	shares := make([]share, len(subscriptionOf))
	var unowned []slot
	// Those that few may take are given out first, while these still have room.
	for _, t := range slices.SortedStableFunc(slices.Values(topics), func(a, b *sharedTopic) int { return len(a.subscriptions) - len(b.subscriptions) }) {
		for n, owner := range t.owners {
			if owner == nobody {
				unowned = append(unowned, slot{t, n})
			} else {
				shares[owner].slots = append(shares[owner].slots, slot{t, n})
			}
		}
	}
	b := make(balancer, slices.Max(subscriptionOf)+1)
	for i := range b {
		b[i] = newShareTree()
	}
	for member, subscription := range subscriptionOf {
		shares[member].member, shares[member].subscription = member, subscription
		b[subscription].ReplaceOrInsert(&shares[member])
	}
	for _, s := range unowned {
		b.give(s, b.smallest(s.topic))
	}
	for moved := true; moved; {
		moved = b.evenOut(shares)
	}
}

// smallest returns the smallest share of a member that subscribes to a topic.
func (b balancer) smallest(t *sharedTopic) (smallest *share) {
	for _, subscription := range t.subscriptions {
		if s, _ := b[subscription].Min(); smallest == nil || compareShares(s, smallest) < 0 {
			smallest = s
		}
	}
	return smallest
}

func (b balancer) give(s slot, to *share) {
	s.topic.owners[s.number] = to.member
	b.resize(to, append(to.slots, s))
}

func (b balancer) resize(s *share, slots []slot) {
	b[s.subscription].Delete(s)
	s.slots = slots
	b[s.subscription].ReplaceOrInsert(s)
}

// evenOut has the largest share give up a partition, again and again, and passes over one that cannot. Such a one may
// be able to after the others' moves, so it is to be repeated until it moves nothing.
func (b balancer) evenOut(shares []share) (moved bool) {
	givers := newShareTree()
	for i := range shares {
		givers.ReplaceOrInsert(&shares[i])
	}
	sorted := make([]bool, len(shares))
	for givers.Len() > 0 {
		from, _ := givers.DeleteMax()
		takers := b.smallerByTwo(from)
		if len(takers) > 0 && !sorted[from.member] {
			// It gives from the end, and so in proportion from each topic.
			slices.SortStableFunc(from.slots, func(a, b slot) int { return a.number*len(b.topic.owners) - b.number*len(a.topic.owners) })
			sorted[from.member] = true
		}
		to, i := firstTaker(takers, from.slots)
		if to == nil {
			continue
		}
		_, wasGiver := givers.Delete(to)
		b.give(from.slots[i], to)
		b.resize(from, slices.Delete(from.slots, i, i+1))
		givers.ReplaceOrInsert(from)
		if wasGiver {
			givers.ReplaceOrInsert(to)
		}
		moved = true
	}
	return moved
}

// smallerByTwo returns the smallest share of each subscription, if a move from a given one would be a step towards balance.
func (b balancer) smallerByTwo(than *share) (smaller []*share) {
	for _, shares := range b {
		if s, found := shares.Min(); found && len(s.slots)+2 <= len(than.slots) {
			smaller = append(smaller, s)
		}
	}
	slices.SortFunc(smaller, compareShares)
	return smaller
}

// firstTaker returns the first share whose member may take one of some slots, and the index of the last such slot.
func firstTaker(takers []*share, slots []slot) (*share, int) {
	for _, to := range takers {
		for i, s := range slices.Backward(slots) {
			if s.topic.isIn(to.subscription) {
				return to, i
			}
		}
	}
	return nil, 0
}
