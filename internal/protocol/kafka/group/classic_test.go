package group

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const session, patience = 10 * time.Second, time.Minute

// A client is one member, with the last that it was told.
type client struct {
	*testing.T
	coordinator *Coordinator
	store       *memoryStore
	JoinRequest
	joined  Joined
	share   string
	err     error
	waiting bool
	hangUp  context.CancelFunc
}

func script(t *testing.T, run func(newClient func(name string, protocols ...string) *client)) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryStore{saved: map[string][]byte{}}
		c := NewCoordinator(func(string) (Store, error) { return store, nil }, &testCatalog{})
		run(func(name string, protocols ...string) *client {
			a := JoinRequest{Client: name, Type: "consumer", Topics: []string{"t"}, SessionTimeout: session, RebalanceTimeout: patience}
			for _, p := range append(protocols, "range") {
				a.Protocols = append(a.Protocols, Protocol{Name: p})
			}
			return &client{T: t, coordinator: c, store: store, JoinRequest: a}
		})
		time.Sleep(2*patience + emptyRetention)
		synctest.Wait()
		if len(c.Names()) > 0 || c.weight != 0 || len(store.saved) > 0 {
			t.Errorf("when all have gone there are %v, of %d bytes, and %d stored", c.Names(), c.weight, len(store.saved))
		}
	})
}

func (c *client) begin(call func(context.Context)) *client {
	var ctx context.Context
	ctx, c.hangUp = context.WithCancel(c.Context())
	c.waiting = true
	go func() {
		call(ctx)
		c.waiting = false
	}()
	synctest.Wait()
	return c
}

func (c *client) join() *client {
	return c.begin(func(ctx context.Context) {
		c.joined, c.err = c.coordinator.Join(ctx, "g", c.JoinRequest)
		c.Member = c.joined.Member
	})
}

// sync gives each member its own id for an assignment, if it is the leader.
func (c *client) sync() *client {
	assignments := map[string][]byte{}
	for _, m := range c.joined.Members {
		assignments[m.Member] = []byte(m.Client)
	}
	return c.begin(func(ctx context.Context) {
		synced, err := c.coordinator.Sync(ctx, "g", c.Identity, c.joined.Generation, assignments)
		c.share, c.err = string(synced.Assignment), err
	})
}

func (c *client) beats(want error) {
	c.Helper()
	if err := c.coordinator.Heartbeat("g", c.Identity, c.joined.Generation); !errors.Is(err, want) {
		c.Errorf("a heartbeat of %s gives %v, want %v", c.Client, err, want)
	}
}

func (c *client) commits(want error) {
	c.Helper()
	if err := c.coordinator.MayCommit("g", c.Identity, c.joined.Generation); !errors.Is(err, want) {
		c.Errorf("a commit of %s gives %v, want %v", c.Client, err, want)
	}
}

func (c *client) is(generation int32, leads int) {
	c.Helper()
	synctest.Wait()
	if c.waiting || c.err != nil || c.joined.Generation != generation || len(c.joined.Members) != leads {
		c.Fatalf("%s has %+v and %v (waiting: %v), want generation %d, leading %d", c.Client, c.joined, c.err, c.waiting, generation, leads)
	}
}

// stabilise takes a leader and a newcomer to generation 2.
func stabilise(a, b *client) {
	a.join().sync()
	b.join()
	a.join()
	b.sync()
	a.sync()
}

func TestARebalanceWaitsForEveryMemberAndThenForTheLeader(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b := newClient("a", "sticky", "round"), newClient("b", "round")
		a.join().sync().is(1, 1)
		if !b.join().waiting {
			t.Fatal("a generation began without a")
		}
		a.beats(kerr.RebalanceInProgress)
		a.commits(nil) // for what it is about to give up
		stale := *a
		a.join().is(2, 2)
		b.is(2, 0)
		stale.commits(kerr.IllegalGeneration)
		b.commits(kerr.RebalanceInProgress)
		if !b.sync().waiting || b.joined.Protocol != "round" {
			t.Errorf("b has %+v", b)
		}
		a.sync()
		if a.share != "a" || b.share != "b" {
			t.Errorf("the shares are %q and %q", a.share, b.share)
		}
		b.join().is(2, 0) // it has only missed its response
		a.beats(nil)

		odd := newClient("odd")
		odd.Protocols[0].Name = "sticky"
		if !errors.Is(odd.join().err, kerr.InconsistentGroupProtocol) {
			t.Errorf("a member with nothing in common gets %v", odd.err)
		}
		a.beats(nil)
	})
}

func TestASilentMemberIsDroppedButOneThatWaitsIsNot(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b, c := newClient("a"), newClient("b"), newClient("c")
		stabilise(a, b)
		time.Sleep(session - time.Second)
		b.beats(nil)
		time.Sleep(2 * time.Second)
		a.beats(kerr.UnknownMemberID)
		b.beats(kerr.RebalanceInProgress)
		b.join().sync().is(3, 1)

		c.join()
		for range patience/session*2 - 1 { // b lives, but is too busy to join
			time.Sleep(session / 2)
			b.beats(kerr.RebalanceInProgress)
		}
		time.Sleep(session / 2)
		c.is(4, 1)
		b.beats(kerr.UnknownMemberID)
	})
}

func TestALeaderThatMakesNoAssignmentIsReplaced(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b := newClient("a"), newClient("b")
		a.join().sync()
		b.join()
		a.join()
		b.sync()
		for range patience/session*2 - 1 {
			time.Sleep(session / 2)
			a.beats(nil)
		}
		time.Sleep(session / 2)
		synctest.Wait()
		if !errors.Is(b.err, kerr.RebalanceInProgress) {
			t.Fatalf("b has %v", b.err)
		}
		b.join().is(3, 1)
	})
}

func TestANewcomerThatHangsUpLeavesNoGhost(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a := newClient("a")
		a.join().sync()
		newClient("b").join().hangUp()
		synctest.Wait()
		a.join().is(2, 1)
	})
}

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	script(t, func(newClient func(string, ...string) *client) {
		a, b, again := newClient("a"), newClient("b"), newClient("again")
		a.Instance, again.Instance = "pod-0", "pod-0"
		stabilise(a, b)
		again.join().sync().is(2, 0)
		if again.share != "a" || again.joined.Leader == again.Member {
			t.Errorf("it has the share %q, and %+v", again.share, again.joined)
		}
		a.beats(kerr.FencedInstanceID)
		b.beats(nil)
		if err := a.coordinator.Leave("g", Identity{Instance: "pod-0"}); err != nil {
			t.Error(err)
		}
		b.join().is(3, 1)
	})
}
