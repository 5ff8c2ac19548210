// Package membership makes a node one of several. It owns the node's identity, its replicas of the catalog
// and of the data shards, and its knowledge of who leads which. Consensus is package replica's.
//
// What the cluster should look like is a [Layout], which lies in the catalog. The catalog's leader keeps
// that in line with the members and their reports (control.go, arrange.go), and each node brings its own
// replicas into line with it (steward.go). An operator's command only changes the layout, or the
// placements of queues, and then watches (operate.go, rebalance.go).
//
// A node routes by its own copy of the catalog, and may do so only while it holds a lease from the
// catalog's leader (lease.go). A change is finished once every holder of a lease has applied it or lost
// the lease (change.go). So a finished declare holds on every node, and a node that is cut off soon
// knows it. Leases are measured on monotonic clocks, which must run at about the same rate; no
// message's safety depends on them.
//
// A [Node] is safe for concurrent use. None of its locks is held while it calls the host or a shard.
package membership
