package group

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (w *world) classic(name, protocol string) *client {
	r := JoinRequest{Client: name, Type: ConsumerType, Topics: []string{"t"}, Protocols: []Protocol{{Name: protocol}}, SessionTimeout: session, RebalanceTimeout: patience}
	return &client{T: w.TB.(*testing.T), coordinator: w.Coordinator, store: w.store, JoinRequest: r}
}

// owning sets what a cooperative member says that it has as it joins.
func (c *client) owning(numbers ...int32) *client {
	metadata := kmsg.ConsumerMemberMetadata{Version: 1, Topics: c.Topics, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "t", Partitions: numbers}}}
	c.Protocols = []Protocol{{c.Protocols[0].Name, metadata.AppendTo(nil)}}
	return c
}

// takesAll is the sync of a leader that is alone.
func (c *client) takesAll(userData string) {
	all := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{0, 1, 2, 3}}}, UserData: []byte(userData)}
	_, c.err = c.coordinator.Sync(c.Context(), "g", c.Identity, c.joined.Generation, map[string][]byte{c.Member: all.AppendTo(nil)})
}

func (c *client) gets(generation int32, want string) {
	c.Helper()
	c.sync().is(generation, 0)
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom([]byte(c.share)); err != nil || fmt.Sprint(assignment.Topics) != want {
		c.Fatalf("%s is assigned %v, %v, want %s", c.Client, assignment.Topics, err, want)
	}
}

func TestAGroupChangesItsProtocolMemberByMemberAndBack(t *testing.T) {
	inWorld(t, func(w *world) {
		old, b := w.classic("old", "cooperative-sticky"), w.peer("b", "t")
		old.join().takesAll("")
		b.beats(2, "")
		w.crash()
		old.beats(kerr.RebalanceInProgress)
		old.owning(0, 1, 2, 3).join().gets(1, "[{t [0 1]}]")
		old.commits(nil)
		b.beats(2, "")
		old.owning(0, 1).join().gets(2, "[{t [0 1]}]")
		b.beats(2, "t2 t3")
		old.beats(nil)
		w.is(Consumer, "Stable")
		if odd := w.classic("odd", "range").join(); !errors.Is(odd.err, kerr.InconsistentGroupProtocol) {
			t.Errorf("a member with nothing in common with the other classic one gets %v", odd.err)
		}

		b.Epoch = Leaving
		b.fails(nil)
		old.beats(kerr.RebalanceInProgress)
		old.join().gets(3, "[{t [0 1 2 3]}]")
		old.beats(kerr.RebalanceInProgress)
		w.is(Classic, "PreparingRebalance")
		old.commits(nil)
		old.join().is(4, 1)
	})
}

func TestAnUpgradeAnswersThoseWhoWaitToJoin(t *testing.T) {
	inWorld(t, func(w *world) {
		old, newcomer, c := w.classic("old", "range"), w.classic("newcomer", "range"), w.peer("c", "t")
		old.join().takesAll("")
		newcomer.join()
		c.beats(2, "")
		newcomer.is(1, 0)
		newcomer.gets(1, "[]")
		newcomer.beats(nil) // there is nothing to gain yet
		old.join().gets(2, "[{t [0 1]}]")
		newcomer.beats(kerr.RebalanceInProgress)
		newcomer.join().gets(2, "[{t [3]}]")
		c.beats(2, "t2")
	})
}

func TestAStaticMemberComesBackWithTheOtherProtocolToItsPartitions(t *testing.T) {
	inWorld(t, func(w *world) {
		old, next, back := w.classic("old", "range"), w.peer("next", "t"), w.classic("back", "range")
		old.Instance, next.Instance, back.Instance = "pod-0", "pod-0", "pod-0"
		old.join().takesAll("")
		next.beats(1, "t0 t1 t2 t3")
		old.beats(kerr.FencedInstanceID)
		back.join().gets(1, "[{t [0 1 2 3]}]")
		next.fails(kerr.FencedInstanceID)
	})
}

func TestAClassicMemberThatDoesNotJoinAgainIsRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		old, b := w.classic("old", "range"), w.peer("b", "t")
		old.join().takesAll("")
		for range 2 * patience / session {
			b.beats(2, "")
			old.beats(kerr.RebalanceInProgress)
			time.Sleep(session/2 + time.Millisecond)
		}
		b.beats(3, "t0 t1 t2 t3")
	})
}

func TestAGroupWithAnAssignorOfItsOwnIsNotUpgraded(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.classic("old", "stream")
		old.join().takesAll("tasks")
		w.peer("b", "t").fails(kerr.GroupIDNotFound)
		old.beats(nil)
		w.is(Classic, "Stable")
	})
}
