package membership

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

const (
	// Catalog is the catalog's number among the shards.
	Catalog = 0
	// DefaultCopies is the number of replicas for each data shard.
	DefaultCopies = 3
	// MaxCopies is the most that can be set.
	MaxCopies = 7
)

// Layout is what the cluster should look like. It is stored as JSON.
type Layout struct {
	Cluster string `json:"cluster"`
	// Version counts its changes.
	Version uint64 `json:"version"`
	// Copies is how many replicas each data shard has, if there are so many nodes.
	Copies  int      `json:"copies"`
	Members []Member `json:"members"` // oldest first
	Shards  []Shard  `json:"shards"`  // by number
	// Neither a node's number nor a replica's generation is ever used again.
	LastNode       uint64 `json:"last_node"`
	LastGeneration uint64 `json:"last_generation"`
}

// Member is a node of the cluster.
type Member struct {
	ID      uint64      `json:"id"`
	Name    string      `json:"name"`
	Address string      `json:"address"`
	State   MemberState `json:"standing"`
	// JoinToken is that of the request by which it joined, if it did.
	JoinToken string `json:"join_token,omitempty"`
}

// MemberState is what an operator wants of a node.
type MemberState string

// The states of a member.
const (
	Active MemberState = "active"
	// Drained leads nothing, and holds only the replicas that no other node can take.
	Drained MemberState = "drained"
	// Leaving gives up all its replicas, and is then no longer a member.
	Leaving MemberState = "leaving"
)

// Shard says where a Raft group should be. Every member that has no vote on the catalog follows it as a learner.
type Shard struct {
	Replicas []raftgroup.ID `json:"replicas"`
	// Leaving are replicas that are kept until the group has removed them.
	Leaving []raftgroup.ID `json:"leaving,omitempty"`
	// Founders are the voters with which the group began.
	Founders []raftgroup.ID `json:"founders,omitempty"`
	// PastTerm, if the shard has begun again, is past those of its lost replicas. Nodes take the leader with the highest
	// term for the present one.
	PastTerm uint64 `json:"past_term,omitempty"`
	// Recoveries counts the times that the shard has been recovered from a minority, and so may have lost entries.
	Recoveries uint64 `json:"era,omitempty"`
	// Survivor is the replica from which it is being recovered, until that has made itself the only voter.
	Survivor raftgroup.ID `json:"heir,omitempty"`
}

func firstLayout(cluster string, first Member) *Layout {
	return &Layout{
		Cluster: cluster, Copies: DefaultCopies, Members: []Member{first}, LastNode: first.ID,
		Shards: []Shard{{Replicas: []raftgroup.ID{raftgroup.First}}, {Replicas: []raftgroup.ID{raftgroup.First}}},
	}
}

// decodeLayout returns an empty layout for a catalog that has none yet.
func decodeLayout(stored []byte) (l *Layout, err error) {
	l = new(Layout)
	if len(stored) > 0 {
		err = json.Unmarshal(stored, l)
	}
	if err != nil || l.Cluster != "" && (len(l.Shards) < 2 || l.Copies < 1 || l.Copies > MaxCopies) {
		err = fmt.Errorf("the cluster's layout in the catalog: %w", cmp.Or(err, record.ErrMalformed))
	}
	return l, err
}

func (l *Layout) encode() []byte {
	stored, _ := json.Marshal(l) // it cannot fail for this type
	return stored
}

// Member returns the member with a number, or nil.
func (l *Layout) Member(node uint64) *Member {
	return l.find(func(m Member) bool { return m.ID == node })
}

func (l *Layout) named(name string) *Member {
	return l.find(func(m Member) bool { return m.Name == name })
}

func (l *Layout) find(is func(Member) bool) *Member {
	if i := slices.IndexFunc(l.Members, is); i >= 0 {
		return &l.Members[i]
	}
	return nil
}

func (l *Layout) removeMember(node uint64) {
	l.Members = slices.DeleteFunc(l.Members, func(m Member) bool { return m.ID == node })
}

// On returns the shard's replica on a node, whether or not that is leaving, or zero.
func (s *Shard) On(node uint64) raftgroup.ID {
	for _, id := range slices.Concat(s.Replicas, s.Leaving) {
		if id.Node() == node {
			return id
		}
	}
	return 0
}

// targetConfig is what the layout asks of one Raft group.
func (l *Layout) targetConfig(number uint32) raftgroup.TargetConfig {
	s := &l.Shards[number]
	target := raftgroup.TargetConfig{Members: raftgroup.Members{Voters: s.Replicas}}
	for _, m := range l.Members {
		if number == Catalog && s.On(m.ID) == 0 {
			target.Learners = append(target.Learners, raftgroup.NewID(m.ID, 0))
		}
		if m.State != Active {
			target.Unfit = append(target.Unfit, m.ID)
		}
	}
	return target
}

// Recoveries is the sum of the data shards' [Shard.Recoveries].
func (l *Layout) Recoveries() (total uint64) {
	for number := Catalog + 1; number < len(l.Shards); number++ {
		total += l.Shards[number].Recoveries
	}
	return total
}
