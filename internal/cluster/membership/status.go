package membership

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// This file has what the commands and pages that describe the cluster need. It changes nothing.

// A Status is all that a node knows of its cluster at one moment.
type Status struct {
	*Layout
	View View
	// Viewed is when the View came, or zero if none has since the node started.
	Viewed time.Time
	// Own is the node's latest report, whether or not anybody has received it.
	Own Report
	// Lapse is how long the node has been without a lease. It is negative while it has one.
	Lapse time.Duration
}

// Status returns what the node knows now, without asking any other.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	return Status{n.Layout(), n.view, n.viewedAt, n.report, n.lapse()}
}

// Voters returns a shard's voters according to its leader, or else its best replica that is up, or else the layout.
func (s Status) Voters(number uint32) []raftgroup.ID {
	status, led := s.View.Leader(number)
	if !led {
		status, _ = s.View[s.bestSurvivor(number, s.View).Node()].Replica(number)
	}
	if len(status.Voters) == 0 {
		return s.Shards[number].Replicas
	}
	return status.Voters
}

// StoredMember is what a stopped node's data directory says of its place in a cluster.
type StoredMember struct {
	Name string
	// Others are the addresses of the other members.
	Others []string
	// Shards are the data shards of which it has a replica.
	Shards []uint32
}

// ReadStoredMember fails with fs.ErrNotExist for a directory that is not a member's.
func ReadStoredMember(files vfs.FS, dir string) (StoredMember, error) {
	id, err := readIdentity(files, dir)
	delete(id.Peers.Addresses, id.Node)
	delete(id.Replicas, Catalog)
	return StoredMember{id.Name, slices.Sorted(maps.Values(id.Peers.Addresses)), slices.Sorted(maps.Keys(id.Replicas))}, err
}
