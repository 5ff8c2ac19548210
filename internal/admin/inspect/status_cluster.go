package inspect

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// A clusterView turns what one node knows of its cluster into the API's terms.
type clusterView struct {
	membership.Status
	node *membership.Node
}

func (s clusterView) cutOff() bool { return s.Lapse >= 0 }

func (s clusterView) member(m membership.Member, shards []apitypes.Shard) apitypes.Member {
	described := apitypes.Member{Name: m.Name, Address: m.Address, Standing: string(m.State), Leads: []int{}, Holds: []int{}}
	switch seen := s.View[m.ID]; {
	case s.cutOff() && m.ID == s.node.ID():
		described.State, described.Since, described.Alarm = apitypes.CutOff, millisOf(time.Now().Add(-s.Lapse)), s.Own.Alarm
	case s.cutOff() && s.node.Mesh().Reaches(m.ID):
		described.State = apitypes.Reachable
	case s.cutOff():
		described.State = apitypes.Unreachable
	case seen.Address == "":
		described.State = apitypes.Down
	case !seen.Up():
		described.State, described.Since = apitypes.Down, millisOf(s.Viewed.Add(-seen.Silence))
	case seen.Stopping:
		described.State, described.Alarm = apitypes.Stopping, seen.Alarm
	default:
		described.State, described.Alarm = apitypes.Up, seen.Alarm
		described.Since, _ = strconv.ParseInt(seen.Attributes[broker.StartedAttribute], 10, 64) // or else it is unknown
	}
	described.Maintenance = !s.cutOff() && described.Running() && s.View[m.ID].Maintenance
	if m.ID == s.node.ID() {
		described.Maintenance = s.Own.Maintenance
	}
	described.Incompatible = !described.Running() && s.node.Mesh().Incompatible(m.ID)
	for _, shard := range shards {
		if shard.Leader == m.Name {
			described.Leads = append(described.Leads, shard.Number)
		}
		if s.Shards[shard.Number].On(m.ID) != 0 {
			described.Holds = append(described.Holds, shard.Number)
		}
	}
	return described
}

func (s clusterView) shard(number uint32) apitypes.Shard {
	described, voters := apitypes.Shard{Number: int(number), State: apitypes.Unknown}, s.Voters(number)
	var current, up int // of the voters
	for _, id := range slices.Concat(s.Shards[number].Replicas, s.Shards[number].Leaving) {
		r := s.replica(number, id)
		r.Voter, r.Leaving = slices.Contains(voters, id), slices.Contains(s.Shards[number].Leaving, id)
		described.Replicas = append(described.Replicas, r)
		if r.Voter && r.Current() {
			current++
		}
	}
	slices.SortStableFunc(described.Replicas, func(a, b apitypes.Replica) int { return cmp.Compare(a.Node, b.Node) })
	if s.cutOff() {
		return described
	}
	for _, id := range voters {
		if s.View[id.Node()].Up() {
			up++
		}
	}
	majority := len(voters)/2 + 1
	switch leader, led := s.View.Leader(number); {
	case up < majority: // a leader that says otherwise is about to step down
		described.State = apitypes.NoQuorum
	case !led:
		described.State = apitypes.Electing
	default:
		described.State, described.Leader, described.Spare = apitypes.Healthy, s.NameOf(leader.Self.Node()), max(current-majority, 0)
		described.Awaits = s.Awaits(number, s.View)
		if slices.ContainsFunc(described.Replicas, func(r apitypes.Replica) bool { return !r.Current() && !r.Leaving }) {
			described.State = apitypes.Degraded
		}
	}
	return described
}

func (s clusterView) replica(number uint32, id raftgroup.ID) apitypes.Replica {
	seen := s.View[id.Node()]
	if s.cutOff() {
		seen = (membership.LastReport{})
		if id.Node() == s.node.ID() {
			seen.Report = s.Own
		}
	}
	own, _ := seen.Replica(number)
	described := apitypes.Replica{Node: s.NameOf(id.Node()), State: apitypes.Unknown, Term: own.Last.Term, Index: own.Last.Index}
	if s.cutOff() {
		return described
	}
	leader, led := s.View.Leader(number)
	var follower raftgroup.Follower
	if i := slices.IndexFunc(leader.Followers, func(f raftgroup.Follower) bool { return f.ID == id }); i >= 0 {
		follower = leader.Followers[i]
		// A new leader knows nothing of a replica that is away, whose own last report is then the better guide.
		described.Lag = min(follower.Behind, leader.Applied-min(own.Applied, leader.Applied))
	}
	switch {
	case !seen.Up():
		described.State = apitypes.Down
	case !led:
		described.State = apitypes.Waiting
	case leader.Self == id:
		described.State = apitypes.Leader
	case own.Fetching > 0:
		described.State, described.Copied, described.Size = apitypes.Copying, own.Fetched, own.Fetching
	case follower.InStep:
		described.State = apitypes.InStep
	case !follower.Present && slices.Contains(leader.Voters, id):
		described.State = apitypes.Silent
	default:
		described.State = apitypes.Behind
	}
	return described
}

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
