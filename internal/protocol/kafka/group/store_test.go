package group

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A memoryStore loses in a crash what was not synced.
type memoryStore struct {
	mu            sync.Mutex
	saved, synced map[string][]byte
	failure       error
}

func (s *memoryStore) Load(group string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved[group]
}

func (s *memoryStore) Save(group string, state []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved[group] = state
	if state == nil {
		delete(s.saved, group)
	}
}

func (s *memoryStore) Sync() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced = maps.Clone(s.saved)
	return s.failure
}

// crash leaves the coordinator with nothing in memory, as a new one has.
func (c *client) crash() {
	c.coordinator.Close()
	synctest.Wait()
	clear(c.store.saved)
	maps.Copy(c.store.saved, c.store.synced)
}

func TestAStableGroupGoesOnAfterACrash(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b, stranger := newClient("a", "sticky"), newClient("b", "sticky"), newClient("stranger")
		b.Host, b.Protocols[0].Metadata, stranger.joined.Generation = "/there", []byte("what it reads"), -1
		stabilise(a, b)
		before, _ := a.coordinator.Describe("g")
		time.Sleep(session - time.Second)
		a.crash()
		stranger.commits(kerr.UnknownMemberID)
		a.beats(nil)
		time.Sleep(session - time.Second) // b has a whole session again
		b.commits(nil)
		if after, _ := a.coordinator.Describe("g"); fmt.Sprint(after) != fmt.Sprint(before) || len(a.coordinator.Topics("g")) != 1 {
			t.Errorf("the group was %+v, and is %+v", before, after)
		}
		b.join().sync().is(2, 0)
		if b.share != "b" {
			t.Errorf("b has the share %q", b.share)
		}
		a.join()
		b.join()
		a.is(3, 2)
	})
}

func TestMembersThatDoNotComeBackAfterACrashTimeOut(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a := newClient("a")
		a.join().sync().crash()
		a.coordinator.Review([]string{"g"})
		time.Sleep(session + time.Second)
		a.beats(kerr.UnknownMemberID)
	})
}

func TestACrashInARebalanceGoesBackToTheLastStableGeneration(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b := newClient("a"), newClient("b")
		a.join().sync()
		b.join()
		a.crash()
		a.commits(nil)
		b.join()
		a.join().is(2, 2)
	})
}

func TestMembersKeepTheirIDsThroughACrashBetweenJoinAndSync(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b := newClient("a"), newClient("b")
		a.join().sync()
		b.join()
		a.join().is(2, 2)
		a.crash()
		a.beats(kerr.RebalanceInProgress)
		b.beats(kerr.RebalanceInProgress)
	})
}

func TestNobodyWaitsAfterACrashForAMemberThatHadLeftOrHadNoID(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b := newClient("a"), newClient("b")
		stabilise(a, b)
		newClient("c").join()
		if err := a.coordinator.Leave("g", Identity{Member: a.joined.Member}); errors.Join(err, a.store.Sync()) != nil {
			t.Fatal(err)
		}
		b.crash()
		b.join().is(3, 1)
	})
}

func TestAStaticMemberIsNotFencedByItsFormerSelfAfterACrash(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b, again, changed := newClient("a"), newClient("b"), newClient("again"), newClient("changed")
		a.Instance, again.Instance, changed.Instance, changed.Topics = "pod-0", "pod-0", "pod-0", []string{"other"}
		stabilise(a, b)
		again.join().crash()
		again.beats(nil)
		a.beats(kerr.FencedInstanceID)

		changed.join()
		b.join()
		changed.is(3, 2)
		changed.crash()
		changed.beats(kerr.RebalanceInProgress)
		changed.join()
		b.join().is(4, 0)
	})
}

func TestAnAssignmentThatWasNotStoredIsNotSent(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a := newClient("a").join()
		a.store.failure = kerr.NotCoordinator
		a.sync()
		if !errors.Is(a.err, kerr.NotCoordinator) || a.share != "" {
			t.Errorf("it has the share %q, and %v", a.share, a.err)
		}
	})
}

func TestAStoredGroupThatIsCutShortIsRemoved(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a := newClient("a").join().sync()
		a.crash()
		whole := a.store.Load("g")
		for n := range whole {
			a.store.Save("g", whole[:n])
			a.beats(kerr.UnknownMemberID)
		}
	})
}
