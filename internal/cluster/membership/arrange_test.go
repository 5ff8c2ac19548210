package membership

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// compliantView is the view of a cluster whose nodes are all up, and whose groups do at once as the layout says.
func compliantView(l *Layout) View {
	view := View{}
	for _, m := range l.Members {
		report := Report{Address: m.Address, Layout: l.Version}
		for number, s := range l.Shards {
			if len(s.Replicas) > 0 && s.Replicas[0].Node() == m.ID {
				report.Replicas = append(report.Replicas, raftgroup.Status{
					Shard: uint64(number), Self: s.Replicas[0], Leading: true, Term: 1, Members: raftgroup.Members{Voters: s.Replicas},
				})
			}
		}
		view[m.ID] = LastReport{Report: report}
	}
	return view
}

func arrangeFully(t testing.TB, l *Layout) {
	t.Helper()
	for rounds := 0; l.needsArranging(compliantView(l)); rounds++ {
		l.arrange(compliantView(l))
		if rounds > 10 {
			t.Fatalf("the layout never comes to rest: %s", l.encode())
		}
	}
}

func layoutOf(t testing.TB, nodes int) *Layout {
	l := firstLayout("test", Member{ID: 1, Name: "n", Address: "1", State: Active})
	for len(l.Members) < nodes {
		addNode(t, l)
		arrangeFully(t, l)
	}
	return l
}

func addNode(t testing.TB, l *Layout) {
	if _, err := l.addMember(l.Cluster, joinRequest{Name: "n", Address: fmt.Sprint(l.LastNode + 1)}, compliantView(l)); err != nil {
		t.Fatal(err)
	}
}

func spread(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

func TestEveryShardHasItsReplicasWhateverAnOperatorDoes(t *testing.T) {
	for seed := range uint64(40) {
		rng, l := rand.New(rand.NewPCG(seed, 0)), layoutOf(t, 1)
		retired := map[raftgroup.ID]bool{}
		for range 25 {
			before, _ := decodeLayout(l.encode())
			switch m := &l.Members[rng.IntN(len(l.Members))]; rng.IntN(5) {
			case 0, 1:
				addNode(t, l)
			case 2:
				if len(l.membersIn(Active)) > 1 {
					m.State = []MemberState{Active, Drained, Leaving}[rng.IntN(3)]
				}
			case 3:
				l.Copies = 1 + rng.IntN(MaxCopies)
			case 4:
				l.balanceReplicas(compliantView(l))
			}
			arrangeFully(t, l)
			if leaving := l.membersIn(Leaving); len(leaving) > 0 {
				t.Fatalf("seed %d: nodes %v never leave", seed, leaving)
			}
			for number, s := range l.Shards {
				nodes := map[uint64]bool{}
				for _, id := range s.Replicas {
					nodes[id.Node()] = true
					if l.Member(id.Node()) == nil || number != Catalog && retired[id] {
						t.Fatalf("seed %d: shard %d has replica %d, which is gone", seed, number, id)
					}
				}
				if want := min(l.Copies, len(l.Members)); len(nodes) != len(s.Replicas) || len(nodes) < want || number != Catalog && len(nodes) > want {
					t.Fatalf("seed %d: shard %d has replicas %v, but should be on %d nodes", seed, number, s.Replicas, want)
				}
			}
			for number, s := range before.Shards[1:] {
				for _, id := range s.Replicas {
					retired[id] = retired[id] || id.Generation() > 0 && !slices.Contains(l.Shards[number+1].Replicas, id)
				}
			}
		}
	}
}

func TestNobodyJoinsBeforeTheFounderHasWrittenItsLayout(t *testing.T) {
	for name, l := range map[string]*Layout{"none": {}, "that of a cluster which it has left": layoutOf(t, 3)} {
		if m, err := l.addMember("new", joinRequest{Name: "n", Address: "9"}, nil); err == nil || !isTemporary(err) {
			t.Errorf("with %s, a joiner gets %+v, %v", name, m, err)
		}
	}
}

func TestARequestToJoinThatComesAgainChangesNothing(t *testing.T) {
	l, request := layoutOf(t, 3), joinRequest{Name: "n", Address: "2", Token: "first disk"}
	join := func(r joinRequest) uint64 {
		t.Helper()
		m, err := l.addMember(l.Cluster, r, View{})
		if err != nil {
			t.Fatal(err)
		}
		return m.ID
	}
	first, before := join(request), string(l.encode())
	if again := join(request); first != 4 || again != 4 || string(l.encode()) != before {
		t.Errorf("it is node %d and then %d, in %s", first, again, l.encode())
	}
	if wiped := join(joinRequest{Name: "n", Address: "2", Token: "second disk"}); wiped != 5 || len(l.Members) != 3 {
		t.Errorf("wiped again, it is node %d among %v", wiped, l.Members)
	}
	if clone := join(joinRequest{Name: "n", Address: "9", Token: "second disk"}); clone != 6 {
		t.Errorf("a copy of its directory at another address is node %d", clone)
	}
}

func TestANodeThatIsDownKeepsItsReplicas(t *testing.T) {
	l := layoutOf(t, 5)
	view := compliantView(l)
	delete(view, 2)
	if l.needsArranging(view) {
		t.Error("the layout would change")
	}
}

func TestReplicasAndLeadersEvenOut(t *testing.T) {
	for nodes := 2; nodes <= 40; nodes++ {
		l := layoutOf(t, nodes)
		l.balanceReplicas(compliantView(l))
		arrangeFully(t, l)
		replicas, leaders := make([]int, nodes), make([]int, nodes)
		for number, node := range l.balancedLeaders(compliantView(l)) {
			leaders[node-1]++
			if l.Shards[number].On(node) == 0 {
				t.Errorf("of %d nodes, %d is to lead shard %d, but has no replica of it", nodes, node, number)
			}
		}
		for i := range replicas {
			replicas[i] = l.load(uint64(i + 1))
		}
		if spread(replicas) > 1 || spread(leaders) > 1 {
			t.Errorf("%d nodes have replicas %v and leaders %v", nodes, replicas, leaders)
		}
	}
}

func TestRelocationsEvenOutTheQueuesWithTheFewestMoves(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		held, home := make([][]*catalog.Queue, 2+rng.IntN(8)), map[*catalog.Queue]uint32{}
		for number := 1; number < len(held); number++ {
			for range rng.IntN(3) * rng.IntN(40) {
				q := new(catalog.Queue)
				held[number], home[q] = append(held[number], q), uint32(number)
			}
		}
		gives, takes := map[uint32]bool{}, map[uint32]bool{}
		for _, m := range relocations(held) {
			gives[m.from], takes[m.to] = true, true
			if home[m.queue] != m.from || gives[m.to] || takes[m.from] {
				t.Fatalf("seed %d: a queue goes from shard %d to %d, which is needless or not where it is", seed, m.from, m.to)
			}
			home[m.queue] = m.to
		}
		counts := make([]int, len(held))
		for number := range maps.Values(home) {
			counts[number]++
		}
		if spread(counts[1:]) > 1 {
			t.Errorf("seed %d: the shards end up with %v", seed, counts[1:])
		}
	}
}

func TestRelocationsSpreadEachTopic(t *testing.T) {
	const topics, partitions, shards = 4, 6, 3
	held := make([][]*catalog.Queue, 1+shards)
	for i := range uint64(topics * partitions) {
		held[1] = append(held[1], &catalog.Queue{ID: i})
	}
	var arrived [topics][1 + shards]int
	for _, m := range relocations(held) {
		arrived[m.queue.ID/partitions][m.to]++
	}
	for topic, got := range arrived {
		if got != [...]int{0, 0, 2, 2} {
			t.Errorf("topic %d sends its partitions %v", topic, got)
		}
	}
}
