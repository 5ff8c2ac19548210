package apitypes

// ClusterStatus is what one node knows of its cluster.
type ClusterStatus struct {
	Name string `json:"name"`
	// Node is the one that responds.
	Node string `json:"node"`
	// Clustered is false for a single node, which is then the only member, and has no shards to show.
	Clustered bool `json:"clustered"`
	// CutOff says that the node is out of touch with the majority. The members and the places of the replicas
	// are then as they were at KnownAt, and all that may have changed since is Unknown.
	CutOff  bool  `json:"cut_off"`
	KnownAt int64 `json:"known_at"`
	// ForeignCallers are the addresses of another cluster's members that take this node for one of theirs.
	ForeignCallers []string `json:"foreign_callers,omitempty"`
	// AwaitsMembers says that it has been given a size of more than one, and that no other node has ever joined it.
	AwaitsMembers bool `json:"awaits_members,omitempty"`
	// Replicas is how many each data shard is to have, if there are so many nodes.
	Replicas int          `json:"replicas"`
	Nodes    []Member     `json:"nodes"`  // oldest first
	Shards   []Shard      `json:"shards"` // by number; the first has the definitions
	Moving   []Relocation `json:"moving"`
}

// Running counts the nodes that are known to be at work.
func (c ClusterStatus) Running() (nodes int) {
	for _, m := range c.Nodes {
		if m.Running() {
			nodes++
		}
	}
	return nodes
}

// The states of a Member. A node that is cut off can say of another only whether it reaches it.
const (
	Up          = "up"
	Stopping    = "stopping"
	Down        = "down"
	CutOff      = "cut_off"
	Reachable   = "reachable"
	Unreachable = "unreachable"
)

// The values of Member.Standing, which say what an operator wants of the node.
const (
	Active  = "active"
	Drained = "drained"
	Leaving = "leaving"
)

// Member is a node of a cluster.
type Member struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Standing string `json:"standing"`
	State    string `json:"state"`
	// Since is when it started, if it is Up, and when it was last heard from, if it is Down or CutOff.
	Since int64 `json:"since"`
	// Maintenance says that it runs, but serves no clients and leads only what no other can.
	Maintenance bool `json:"maintenance,omitempty"`
	// Incompatible says that it is Down or Unreachable only because it runs a release with another cluster protocol.
	Incompatible bool `json:"incompatible,omitempty"`
	// Alarm is the resource that it is short of, for which it blocks the publishers of every node.
	Alarm string `json:"alarm,omitempty"`
	// Leads and Holds are numbers of shards.
	Leads []int `json:"leads"`
	Holds []int `json:"holds"`
	// Queues counts those that it serves: in the shards that it leads, and its own that are not durable.
	Queues int `json:"queues"`
}

// Running says that the node is known to be at work, with or without a majority.
func (m Member) Running() bool { return m.State != Down && m.State != Unreachable }

// BeingDrained says that an operator has taken work off the node, in either way.
func (m Member) BeingDrained() bool { return m.Maintenance || m.Standing != Active }

// The states of a Shard.
const (
	Healthy  = "healthy"
	Degraded = "degraded" // it works, but some replica is not in step
	Electing = "electing"
	NoQuorum = "no_quorum"
	Unknown  = "unknown"
)

// Shard is a group of replicas, with the queues that they hold.
type Shard struct {
	Number int    `json:"number"`
	State  string `json:"state"`
	Leader string `json:"leader,omitempty"`
	// Spare is how many more of its nodes may fail before it stops.
	Spare    int       `json:"spare"`
	Queues   int       `json:"queues"`
	Replicas []Replica `json:"replicas"`
	// Awaits says what it is waiting for before it has the replicas and the leader that it should.
	Awaits string `json:"awaits,omitempty"`
}

// The states of a Replica, beside Down and Unknown.
const (
	Leader  = "leader"
	InStep  = "in_step"
	Behind  = "behind"
	Copying = "copying" // a snapshot
	Silent  = "silent"  // its node is up, but its leader does not hear from it
	Waiting = "waiting" // for a leader
)

// Replica is one node's copy of a shard.
type Replica struct {
	Node  string `json:"node"`
	State string `json:"state"`
	// Voter is false while a new one catches up.
	Voter   bool `json:"voter"`
	Leaving bool `json:"leaving,omitempty"`
	// Lag is the committed entries of the log that it lacks. An entry is a batch of messages or acks.
	Lag uint64 `json:"lag"`
	// Copied and Size are the bytes of the snapshot that it is Copying.
	Copied int64 `json:"copied_bytes,omitempty"`
	Size   int64 `json:"snapshot_bytes,omitempty"`
	// Term and Index are those of its last entry. The higher term, and then the higher index, has more.
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Current says that the replica has all, or nearly all, that its shard has confirmed.
func (r Replica) Current() bool { return r.State == Leader || r.State == InStep }

// Relocation is a queue that is being relocated from one shard to another.
type Relocation struct {
	Vhost string `json:"vhost"`
	Queue string `json:"queue"`
	From  int    `json:"from"`
	To    int    `json:"to"`
}

// Progress is how far an operation on the cluster has come with one of its steps.
type Progress struct {
	Step  string `json:"step,omitempty"` // what is being counted
	Count int    `json:"count"`
	Total int    `json:"total"`
	// Waiting says for what, if that is known.
	Waiting string `json:"waiting,omitempty"`
	// Done marks the last report. With an Error it ended early, and what it had begun goes on.
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`
}
