package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"
)

type testCatalog struct {
	topics   map[string]Topic
	revision uint64
}

func (c *testCatalog) Revision() uint64 { return c.revision }

func (c *testCatalog) Topic(name string) (Topic, bool) {
	t, found := c.topics[name]
	return t, found
}

// set makes or grows a topic, or with no partitions deletes it. Its id begins with its name.
func (c *testCatalog) set(name string, partitions int32) {
	c.revision++
	t, found := c.topics[name]
	if !found {
		copy(t.ID[:], fmt.Sprint(name, c.revision))
	}
	c.topics[name] = Topic{t.ID, max(partitions, t.Partitions)}
	if partitions == 0 {
		delete(c.topics, name)
	}
}

// A world is one coordinator, whose group is called g.
type world struct {
	rapid.TB
	*Coordinator
	store   *memoryStore
	catalog *testCatalog
}

func newWorld(t rapid.TB) *world {
	w := &world{TB: t, store: &memoryStore{saved: map[string][]byte{}}, catalog: &testCatalog{topics: map[string]Topic{}}}
	w.Coordinator = NewCoordinator(func(string) (Store, error) { return w.store, nil }, w.catalog)
	return w
}

func inWorld(t *testing.T, run func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.catalog.set("t", 4)
		run(w)
		w.awaitEnd()
	})
}

func (w *world) awaitEnd() {
	w.Review([]string{"g"})
	time.Sleep(2*patience + emptyRetention)
	synctest.Wait()
	if len(w.Names()) > 0 || w.weight != 0 || len(w.store.saved) > 0 {
		w.Errorf("when all have gone there are %v, of %d bytes, and %d stored", w.Names(), w.weight, len(w.store.saved))
	}
}

func (w *world) crash() {
	w.Close()
	clear(w.store.saved)
	maps.Copy(w.store.saved, w.store.synced)
}

// A peer is a member of the consumer protocol. It sends only what has changed, except after an error.
type peer struct {
	*world
	ConsumerHeartbeat
	// It has been told that it has told, and reads reading.
	told, reading partitions
	sent          ConsumerHeartbeat
	needsFull     bool
}

func (w *world) peer(id string, topics ...string) *peer {
	return &peer{world: w, ConsumerHeartbeat: ConsumerHeartbeat{
		Identity: Identity{Member: id}, User: "u", Names: topics, RebalanceTimeout: patience,
		Resolve: func(s Subscription) []string { return s.Names },
	}}
}

func (p *peer) send() (HeartbeatResponse, error) {
	r := p.ConsumerHeartbeat
	r.Owned = append([]Partition{}, p.reading...)
	full := r
	if r.Epoch > 0 && !p.needsFull {
		r.RebalanceTimeout = -1
		if slices.Equal(r.Names, p.sent.Names) {
			r.Names = nil
		}
		if slices.Equal(r.Owned, p.sent.Owned) {
			r.Owned = nil
		}
	}
	p.sent, p.needsFull = full, true
	return p.Coordinator.ConsumerHeartbeat("g", r)
}

// hear takes up what it gains at once, and goes on reading what it is to lose.
func (p *peer) hear() error {
	response, err := p.send()
	if err != nil {
		return err
	}
	p.Epoch, p.needsFull = response.Epoch, false
	if response.HasAssignment {
		p.told = nil
		for _, t := range response.Assignment {
			for _, n := range t.Numbers {
				p.told = append(p.told, Partition{t.ID, n})
			}
		}
		p.reading = setOf(slices.Concat(p.reading, p.told))
	}
	return nil
}

func (p *peer) letGo() *peer {
	p.reading = p.told
	return p
}

func show(set partitions) string {
	var names []string
	for _, p := range set {
		names = append(names, fmt.Sprintf("%c%d", p.Topic[0], p.Number))
	}
	return strings.Join(names, " ")
}

func (p *peer) beats(epoch int32, told string) *peer {
	p.Helper()
	if err := p.hear(); err != nil || p.Epoch != epoch || show(p.told) != told {
		p.Fatalf("%s has %q in epoch %d, and %v; want %q in %d", p.Member, show(p.told), p.Epoch, err, told, epoch)
	}
	return p
}

func (p *peer) fails(want error) {
	p.Helper()
	if _, err := p.send(); !errors.Is(err, want) {
		p.Errorf("a heartbeat of %s gives %v, want %v", p.Member, err, want)
	}
}

func (p *peer) commits(epoch int32, want error) {
	p.Helper()
	if err, read := p.MayCommit("g", p.Identity, epoch), p.MayFetchOffsets("g", p.Member, epoch); !errors.Is(err, want) || !errors.Is(read, want) {
		p.Errorf("in epoch %d, a commit of %s gives %v and a fetch %v, want %v", epoch, p.Member, err, read, want)
	}
}

func (w *world) is(kind, state string) {
	w.Helper()
	if d, _ := w.Describe("g"); d.Kind != kind || d.State != state {
		w.Errorf("the group is %s and %s, want %s and %s", d.Kind, d.State, kind, state)
	}
}

// pair takes two members to epoch 2.
func pair(a, b *peer) {
	a.Helper()
	a.beats(1, "t0 t1 t2 t3")
	b.beats(2, "")
	a.beats(1, "t0 t1").letGo().beats(2, "t0 t1")
	b.beats(2, "t2 t3")
}

func TestAPartitionPassesOnOnlyOnceItsOwnerHasLetGo(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.peer("a", "t"), w.peer("b", "t")
		a.beats(1, "t0 t1 t2 t3")
		b.beats(2, "")
		a.beats(1, "t0 t1").beats(1, "t0 t1")
		b.beats(2, "")
		w.is(Consumer, "Reconciling")
		a.commits(1, nil) // for what it is giving up
		a.letGo().beats(2, "t0 t1")
		b.beats(2, "t2 t3")
		w.is(Consumer, "Stable")
		a.commits(1, kerr.StaleMemberEpoch)
		a.commits(3, kerr.StaleMemberEpoch)
		w.peer("stranger").commits(2, kerr.UnknownMemberID)

		b.Epoch = Leaving
		b.fails(nil)
		a.beats(3, "t0 t1 t2 t3")
		a.commits(2, nil) // it has lost nothing since
		a.Epoch = Leaving
		a.fails(nil)
		w.is(Consumer, Empty)
	})
}

func TestAMemberIsRemovedIfItIsSilentOrKeepsWhatItMustGiveUp(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, c := w.peer("a", "t"), w.peer("b", "t"), w.peer("c", "t")
		pair(a, b)
		time.Sleep(consumerSessionTimeout - time.Second)
		a.beats(2, "t0 t1")
		time.Sleep(2 * time.Second)
		b.fails(kerr.UnknownMemberID)
		a.beats(3, "t0 t1 t2 t3")

		for range 2 {
			c.beats(4, "")
			a.beats(3, "t0 t1")
			time.Sleep(patience/2 + time.Second)
		}
		c.beats(5, "t0 t1 t2 t3")
		a.fails(kerr.UnknownMemberID)

		hasty := w.peer("hasty", "none")
		hasty.SessionTimeout = 3 * time.Second
		hasty.beats(5, "")
		time.Sleep(4 * time.Second)
		hasty.fails(kerr.UnknownMemberID)
	})
}

func TestAMissedResponseIsMadeUpForButAWrongEpochIsFenced(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.peer("a", "t"), w.peer("b", "t")
		a.beats(1, "t0 t1 t2 t3")
		b.beats(2, "")
		zombie := *a
		a.beats(1, "t0 t1").letGo().fails(nil)
		zombie.needsFull = true
		zombie.fails(kerr.FencedMemberEpoch)
		a.beats(2, "t0 t1").beats(2, "t0 t1")
		for _, a.Epoch = range []int32{1, 3} {
			a.fails(kerr.FencedMemberEpoch)
		}
		a.Epoch, a.reading = Joining, nil
		a.beats(2, "t0 t1")
		a.User = "another"
		a.fails(kerr.UnknownMemberID)
		b.Assignor = new("sticky")
		b.fails(kerr.UnsupportedAssignor)
	})
}

func TestAStaticMembersPartitionsWaitForIt(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, again := w.peer("a", "t"), w.peer("b", "t"), w.peer("again", "t")
		a.Instance, again.Instance = "pod-0", "pod-0"
		pair(a, b)
		again.fails(kerr.UnreleasedInstanceID)
		a.Epoch = LeavingForNow
		a.fails(nil)
		w.crash()
		b.beats(2, "t2 t3")
		again.beats(2, "t0 t1")
		a.Epoch = 2
		a.fails(kerr.FencedInstanceID)
		if err := w.Leave("g", Identity{Instance: "pod-0"}); err != nil {
			t.Error(err)
		}
		b.beats(3, "t0 t1 t2 t3")
	})
}

func TestTopicsThatAppearGrowAndGoAreAssigned(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.peer("a", "t", "u"), w.peer("b", "t", "u")
		pair(a, b)
		w.catalog.set("other", 1)
		a.beats(2, "t0 t1")
		w.catalog.set("u", 2)
		a.beats(3, "t0 t1 u0")
		w.catalog.set("u", 4)
		b.beats(4, "t2 t3 u1 u3")
		w.catalog.set("t", 0)
		b.beats(4, "u1 u3").letGo().beats(5, "u1 u3")
		a.beats(3, "u0").letGo().beats(5, "u0 u2")
	})
}

func TestAStableGroupCostsNoSaveAndNoRebalanceAfterACrash(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, idle := w.peer("a", "t"), w.peer("b", "t"), w.peer("idle", "none")
		idle.beats(1, "")
		a.beats(2, "t0 t1 t2 t3")
		b.beats(3, "")
		a.beats(2, "t0 t1").letGo().beats(3, "t0 t1")
		b.beats(3, "t2 t3")
		w.store.failure = errors.New("no sync is due")
		idle.beats(3, "")
		a.beats(3, "t0 t1")
		w.store.failure = nil
		before, _ := w.Describe("g")
		w.crash()
		if after, _ := w.Describe("g"); fmt.Sprint(after) != fmt.Sprint(before) {
			t.Errorf("the group was %+v, and is %+v", before, after)
		}
		idle.beats(3, "")
		b.beats(3, "t2 t3").commits(3, nil)

		w.store.failure = kerr.NotCoordinator
		w.peer("c", "t").fails(kerr.NotCoordinator)
		w.crash()
		whole := w.store.Load("g")
		for n := range whole {
			w.store.Save("g", whole[:n])
			a.fails(kerr.UnknownMemberID)
		}
	})
}

func TestMembersAndPartitionsMustFitInTheBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		w.catalog.set("huge", budget/partitionWeight)
		a := w.peer("a", "t").beats(1, "t0 t1 t2 t3")
		w.peer("b", "huge").fails(kerr.GroupMaxSizeReached)
		w.peer("c", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 128)...).fails(kerr.GroupMaxSizeReached)
		a.beats(1, "t0 t1 t2 t3")
		w.is(Consumer, "Stable")
	})
}

func TestAnEmptyGroupIsRememberedForAWhile(t *testing.T) {
	inWorld(t, func(w *world) {
		for n := range maxEmptyGroups + 1 {
			r := w.peer("a", "t").ConsumerHeartbeat
			for _, r.Epoch = range []int32{Joining, Leaving} {
				if _, err := w.ConsumerHeartbeat(fmt.Sprint(n), r); err != nil {
					t.Fatal(err)
				}
			}
		}
		w.Forget("1")
		time.Sleep(emptyRetention - time.Second)
		if names := w.Names(); len(names) != maxEmptyGroups-1 || names[0] != "10" {
			t.Errorf("there are %d groups, from %s", len(names), names[0])
		}
		if d, _ := w.Describe("2"); d.State != Empty || !slices.Equal(d.Topics, []string{"t"}) {
			t.Errorf("one is %+v", d)
		}
	})
}

// Members come, go, change their minds and miss responses, topics change, and the coordinator crashes.
func TestNoPartitionEverHasTwoReadersAndAllEndUpWithOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w, names := newWorld(t), []string{"t", "u", "v"}
			subscription := rapid.SampledFrom([][]string{{"t"}, {"t", "u"}, {"u", "v"}, names})
			assignor := rapid.SampledFrom([]string{Uniform, Range}).Draw(t, "assignor")
			w.catalog.set("t", 6)
			peers := map[string]*peer{}
			someone := func(t *rapid.T) *peer {
				id := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "member")
				if peers[id] == nil {
					peers[id] = w.peer(id, subscription.Draw(t, "topics")...)
					peers[id].Assignor = &assignor
				}
				return peers[id]
			}
			must := func(err error) {
				if err != nil {
					t.Fatal(err)
				}
			}
			readers := func() map[Partition]string {
				readers := map[Partition]string{}
				for id, p := range peers {
					for _, partition := range p.reading {
						if readers[partition] != "" {
							t.Fatalf("%s and %s both read %v", id, readers[partition], partition)
						}
						readers[partition] = id
					}
				}
				return readers
			}
			t.Repeat(map[string]func(*rapid.T){
				"":          func(*rapid.T) { readers() },
				"hear":      func(t *rapid.T) { must(someone(t).hear()) },
				"obey":      func(t *rapid.T) { must(someone(t).letGo().hear()) },
				"subscribe": func(t *rapid.T) { someone(t).Names = subscription.Draw(t, "topics") },
				"crash":     func(*rapid.T) { w.crash() },
				"miss": func(t *rapid.T) {
					_, err := someone(t).send()
					must(err)
				},
				"change": func(t *rapid.T) {
					w.catalog.set(rapid.SampledFrom(names).Draw(t, "topic"), rapid.Int32Range(0, 9).Draw(t, "partitions"))
				},
				"leave": func(t *rapid.T) {
					p := someone(t)
					p.Epoch = Leaving
					_, _ = p.send() // it may never have joined
					delete(peers, p.Member)
				},
			})
			wanted := map[string]int32{}
			for range 4 {
				for _, id := range slices.Sorted(maps.Keys(peers)) {
					must(peers[id].letGo().hear())
					readers()
					for _, name := range peers[id].Names {
						wanted[name] = w.catalog.topics[name].Partitions
					}
				}
			}
			if got, want := len(readers()), int(wanted["t"]+wanted["u"]+wanted["v"]); got != want {
				t.Fatalf("%d of %d partitions are read", got, want)
			}
			if len(peers) > 0 {
				w.is(Consumer, "Stable")
			}
			w.awaitEnd()
		})
	})
}

func FuzzRestore(f *testing.F) {
	w := newWorld(f)
	w.catalog.set("t", 4)
	w.peer("a", "t").beats(1, "t0 t1 t2 t3")
	_ = w.peer("b", "t").hear()
	f.Add(w.store.Load("g"))
	w.Close()
	f.Fuzz(func(t *testing.T, state []byte) {
		w := newWorld(t)
		w.catalog.set("t", 4)
		w.store.Save("g", state)
		w.Describe("g")
		_ = w.peer("c", "t").hear()
		w.Close()
	})
}
