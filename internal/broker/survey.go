package broker

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/cluster"
	"github.com/usagi-mq/usagi/internal/replica"
)

// startedFact is when a node started, in Unix milliseconds.
const startedFact = "started"

// A surveyor puts what a node knows into an operator's terms.
type surveyor struct {
	cluster.Survey
	node *cluster.Node
}

func (s surveyor) cutOff() bool { return s.Lapse >= 0 }

func (s surveyor) member(m cluster.Member, shards []answer.Shard) answer.Member {
	described := answer.Member{Name: m.Name, Address: m.Address, Standing: string(m.Standing), Leads: []int{}, Holds: []int{}}
	switch seen := s.View[m.ID]; {
	case s.cutOff() && m.ID == s.node.ID():
		described.State, described.Since, described.Alarm = answer.CutOff, millisOf(time.Now().Add(-s.Lapse)), s.Own.Alarm
	case s.cutOff() && s.node.Mesh().Reaches(m.ID):
		described.State = answer.Reachable
	case s.cutOff():
		described.State = answer.Unreachable
	case seen.Address == "":
		described.State = answer.Down
	case !seen.Up():
		described.State, described.Since = answer.Down, millisOf(s.Viewed.Add(-seen.Silence))
	case seen.Stopping:
		described.State, described.Alarm = answer.Stopping, seen.Alarm
	default:
		described.State, described.Alarm = answer.Up, seen.Alarm
		described.Since, _ = strconv.ParseInt(seen.Facts[startedFact], 10, 64) // or else it is unknown
	}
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

func (s surveyor) shard(number uint32) answer.Shard {
	described, voters := answer.Shard{Number: int(number), State: answer.Unknown}, s.Voters(number)
	var current, up int // of the voters
	for _, id := range slices.Concat(s.Shards[number].Replicas, s.Shards[number].Leaving) {
		r := s.replica(number, id)
		r.Voter, r.Leaving = slices.Contains(voters, id), slices.Contains(s.Shards[number].Leaving, id)
		described.Replicas = append(described.Replicas, r)
		if r.Voter && r.Current() {
			current++
		}
	}
	slices.SortStableFunc(described.Replicas, func(a, b answer.Replica) int { return cmp.Compare(a.Node, b.Node) })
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
		described.State = answer.NoQuorum
	case !led:
		described.State = answer.Electing
	default:
		described.State, described.Leader, described.Spare = answer.Healthy, s.NameOf(leader.Self.Node()), max(current-majority, 0)
		described.Awaits = s.Awaits(number, s.View)
		if slices.ContainsFunc(described.Replicas, func(r answer.Replica) bool { return !r.Current() && !r.Leaving }) {
			described.State = answer.Degraded
		}
	}
	return described
}

func (s surveyor) replica(number uint32, id replica.ID) answer.Replica {
	seen := s.View[id.Node()]
	if s.cutOff() {
		if seen = (cluster.Sighting{}); id.Node() == s.node.ID() {
			seen.Report = s.Own
		}
	}
	own, _ := seen.Replica(number)
	described := answer.Replica{Node: s.NameOf(id.Node()), State: answer.Unknown, Term: own.Last.Term, Index: own.Last.Index}
	if s.cutOff() {
		return described
	}
	leader, led := s.View.Leader(number)
	var follower replica.Follower
	if i := slices.IndexFunc(leader.Followers, func(f replica.Follower) bool { return f.ID == id }); i >= 0 {
		follower = leader.Followers[i]
		// A new leader knows nothing of a replica that is away, whose own last word is then the better guide.
		described.Lag = min(follower.Behind, leader.Applied-min(own.Applied, leader.Applied))
	}
	switch {
	case !seen.Up():
		described.State = answer.Down
	case !led:
		described.State = answer.Waiting
	case leader.Self == id:
		described.State = answer.Leader
	case own.Fetching > 0:
		described.State, described.Copied, described.Size = answer.Copying, own.Fetched, own.Fetching
	case follower.InStep:
		described.State = answer.InStep
	case !follower.Present && slices.Contains(leader.Voters, id):
		described.State = answer.Silent
	default:
		described.State = answer.Behind
	}
	return described
}

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
