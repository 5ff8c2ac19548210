package kafka

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// form makes a stable group of one, whose assignment is the group's name, and returns the request by which it asks for that.
func (l rawClient) form(group string) *kmsg.SyncGroupRequest {
	l.Helper()
	r := joinRequest(group, "t")
	r.SessionTimeoutMillis = int32(2 * patience.Milliseconds())
	joined, err := l.join(r)
	must(l, err)
	member := kmsg.SyncGroupRequest{Group: group, Generation: joined.Generation, MemberID: joined.MemberID}
	leader := member
	leader.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: []byte(group)}}
	must(l, kerr.ErrorForCode(l.call(&leader).(*kmsg.SyncGroupResponse).ErrorCode))
	return &member
}

// goesOn wants the group's coordinator, once it has one, to take a member's heartbeat and to know its assignment.
func (s *testNode) goesOn(member *kmsg.SyncGroupRequest, among ...*testNode) {
	s.Helper()
	var lines []rawClient
	for _, site := range among {
		lines = append(lines, site.dial())
	}
	answers := func(code int16) bool {
		if code != kerr.NotCoordinator.Code {
			must(s, kerr.ErrorForCode(code))
		}
		return code == 0
	}
	beat := &kmsg.HeartbeatRequest{Group: member.Group, Generation: member.Generation, MemberID: member.MemberID}
	s.await("a coordinator knows the member", func() bool {
		return slices.ContainsFunc(lines, func(l rawClient) bool {
			if !answers(l.call(beat).(*kmsg.HeartbeatResponse).ErrorCode) {
				return false
			}
			synced := l.call(member).(*kmsg.SyncGroupResponse)
			return answers(synced.ErrorCode) && string(synced.MemberAssignment) == member.Group
		})
	})
}

func (s *testNode) storedGroups() (names []string) {
	for _, stored := range s.broker.LedGroupStores() {
		for _, name := range stored.Names() {
			names = append(names, name.Group)
		}
	}
	slices.Sort(names)
	return names
}

// crashed returns another broker, on what a loss of power would leave of this one's disk.
func (s *testNode) crashed() *testNode {
	s.diskLost = true
	return startOn(s.TB, s.options.FS.(*crashfs.FS).Crash(rand.New(rand.NewPCG(1, 1))), "/data", small)
}

func TestAGroupIsStoredUntilItsLastMemberLeaves(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	stays, leaves := s.dial().form("stays"), s.dial().form("leaves")
	s.broker.LedGroupStores()[0].Set(shard.GroupName{Vhost: "another", Group: "stays"}, []byte("from when the listener served that vhost"))
	s.restart()
	s.goesOn(leaves, s)
	s.dial().call(&kmsg.LeaveGroupRequest{Group: leaves.Group, MemberID: leaves.MemberID})
	if stored := s.storedGroups(); !slices.Equal(stored, []string{"stays"}) {
		t.Errorf("the stored groups are %v", stored)
	}
	s.restart()
	if listed, err := s.admin().ListGroups(s.ctx); err != nil || len(listed) != 1 || listed["stays"].State != "Stable" {
		t.Errorf("the groups are %v, %v", listed, err)
	}
	s.goesOn(stays, s)
}

func TestAGroupOutlivesALossOfPower(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	member := s.dial().form("g")
	after := s.crashed()
	after.goesOn(member, after)
}

func groupsKeepTheirMembersAsTheClusterGrowsAndFails(t *testing.T) {
	f := newCluster(t)
	f.topic("t", 1)
	names := strings.Split("abcdefghijkl", "")
	var members []*kmsg.SyncGroupRequest
	for _, name := range names {
		members = append(members, f.dial().form(name))
	}
	f.grow(t)
	for _, member := range members {
		f.goesOn(member, f.nodes...)
	}
	f.await("each group is stored once, and not all in one place", func() bool {
		stored := slices.Concat(f.storedGroups(), f.nodes[1].storedGroups(), f.nodes[2].storedGroups())
		return slices.Equal(slices.Sorted(slices.Values(stored)), names) && len(f.storedGroups()) < len(names)
	})
	lost := slices.IndexFunc(f.nodes, func(s *testNode) bool { return len(s.storedGroups()) > 0 })
	f.nodes[lost].stop()
	for _, member := range members {
		f.goesOn(member, f.other(int32(lost)), f.other(int32(lost+1)))
	}
}

func TestANegativeOffsetIsKeptAsItWasCommitted(t *testing.T) {
	s := start(t)
	offsets, lags := []int64{-2, -1, -1001, math.MinInt64, math.MaxInt64, 0}, []uint64{1, 1, 1, 1, 0, 1}
	s.topic("t", len(offsets))
	s.fill("t", int32(len(offsets)), "v")
	must(t, s.commit(s.admin(), "g", 1))
	var commit kadm.Offsets
	for n, offset := range offsets {
		commit.AddOffset("t", int32(n), offset, -1)
	}
	must(t, s.admin().CommitAllOffsets(s.ctx, "g", commit))
	s = s.crashed()
	for _, from := range []string{"log", "manifest"} {
		if got := s.committed(s.admin(), "g"); !slices.Equal(got, offsets) {
			t.Errorf("from the %s, the offsets are %v", from, got)
		}
		s.restart()
	}
	for n, described := range s.describe().Groups[0].Offsets {
		if described.Lag != lags[n] {
			t.Errorf("the offset %d has a lag of %d", offsets[n], described.Lag)
		}
	}
	_, err := s.admin().DeleteGroup(s.ctx, "g")
	must(t, err)
	if len(s.describe().Groups) > 0 {
		t.Errorf("after its deletion the group is %+v", s.describe().Groups)
	}
}
