package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// ClusterStatus describes the cluster, or a single node. It asks no other node, and so never waits.
func ClusterStatus(b *broker.Broker) apitypes.ClusterStatus {
	status := NewOutline(b)
	for _, q := range b.Catalog().Queues() {
		if q.Hidden {
			continue
		}
		if server := status.server(q); server != nil {
			server.Queues++
		}
		if s := status.shard(q); s != nil {
			s.Queues++
		}
		if p := q.Placement(); p.To != 0 {
			status.Moving = append(status.Moving, apitypes.Relocation{Vhost: q.Vhost, Queue: q.Name, From: int(p.Shard), To: int(p.To)})
		}
	}
	slices.SortFunc(status.Moving, func(a, b apitypes.Relocation) int {
		return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Queue, b.Queue))
	})
	return status.ClusterStatus
}

// An Outline is a cluster's status without the counts of queues, and so costs the same however many there are.
type Outline struct {
	apitypes.ClusterStatus

	nodeIDs []uint64 // of the Nodes
}

// NewOutline is ClusterStatus without looking at the queues.
func NewOutline(b *broker.Broker) *Outline {
	o := &Outline{ClusterStatus: apitypes.ClusterStatus{
		Name: b.ClusterName(), Node: b.Options().Name, KnownAt: time.Now().UnixMilli(), Replicas: 1,
		Nodes: []apitypes.Member{}, Shards: []apitypes.Shard{}, Moving: []apitypes.Relocation{},
	}}
	if b.Cluster() == nil {
		self := apitypes.Member{Name: o.Node, Standing: apitypes.Active, State: apitypes.Up, Leads: []int{}, Holds: []int{}}
		self.Maintenance = b.UnderMaintenance()
		if alarm := b.Alarms().Current(); alarm != nil {
			self.Alarm = alarm.Reason
		}
		o.Nodes = append(o.Nodes, self)
		return o
	}
	s := clusterView{b.Cluster().Status(), b.Cluster()}
	o.Clustered, o.CutOff, o.KnownAt, o.Replicas = true, s.cutOff(), millisOf(s.Viewed), s.Copies
	o.AwaitsMembers = b.Cluster().AwaitsMembers()
	for _, caller := range b.Cluster().ForeignCallers() {
		o.ForeignCallers = append(o.ForeignCallers, caller.Address)
	}
	for number := range s.Shards {
		o.Shards = append(o.Shards, s.shard(uint32(number)))
	}
	members := s.Members
	if s.Member(b.Cluster().ID()) == nil { // it has joined, and has yet to receive the layout
		members = append(slices.Clip(members), membership.Member{ID: b.Cluster().ID(), Name: o.Node, Address: s.Own.Address, State: membership.Active})
	}
	for _, m := range members {
		o.Nodes, o.nodeIDs = append(o.Nodes, s.member(m, o.Shards)), append(o.nodeIDs, m.ID)
	}
	return o
}

// Member returns nil if no node has that name.
func (o *Outline) Member(name string) *apitypes.Member {
	if i := slices.IndexFunc(o.Nodes, func(m apitypes.Member) bool { return m.Name == name }); i >= 0 {
		return &o.Nodes[i]
	}
	return nil
}

// shard is nil for a queue that has no replicas.
func (o *Outline) shard(q *catalog.Queue) *apitypes.Shard {
	if number := q.Shard(); uint64(number) < uint64(len(o.Shards)) {
		return &o.Shards[number]
	}
	return nil
}

// server is nil while no node is known to serve the queue.
func (o *Outline) server(q *catalog.Queue) *apitypes.Member {
	if s := o.shard(q); s != nil {
		return o.Member(s.Leader)
	}
	if !o.Clustered {
		return &o.Nodes[0]
	}
	node, local := catalog.NodeOf(q.Shard())
	if i := slices.Index(o.nodeIDs, node); local && i >= 0 {
		return &o.Nodes[i]
	}
	return nil
}

// A QueueLocation is where a queue is.
type QueueLocation struct {
	// Node serves it, or is the only one that can. It is empty while its shard has no known leader.
	Node string
	// Members have a copy of it, and those Online are running.
	Members, Online []string
	// Shard is nil on a single node, and for a queue that is not durable.
	Shard *apitypes.Shard
}

// Locate finds a queue.
func (o *Outline) Locate(q *catalog.Queue) QueueLocation {
	location := QueueLocation{Shard: o.shard(q), Members: []string{}, Online: []string{}}
	if server := o.server(q); server != nil {
		location.Node = server.Name
	}
	for _, m := range o.Nodes {
		if m.Name == location.Node || location.Shard != nil && slices.Contains(m.Holds, location.Shard.Number) {
			location.Members = append(location.Members, m.Name)
			if m.Running() {
				location.Online = append(location.Online, m.Name)
			}
		}
	}
	return location
}
