// Package membership makes a node one of several. It owns the node's identity, its replicas of the catalog and of the
// data shards, and its knowledge of which node leads each. Consensus itself is in package raftgroup.
//
// A node that is in no cluster joins one (join.go), or founds one with others (founding.go). ready.go says when it may be relied on.
//
// A [Layout], stored in the catalog, says what the cluster should look like. The catalog's leader keeps it in line with
// the members and their reports (leaderstate.go, arrange.go), and each node brings its own replicas into line with it
// (reconciler.go). An operator's command only changes the layout or the placements of queues, and then waits for the
// result (operate.go, rebalance.go, shrink.go).
//
// A node routes by its own copy of the catalog, and may do so only while it holds a lease from the catalog's leader
// (lease.go). A change is finished once every node has applied it or lost its lease (change.go, sequence.go). So a finished declare
// holds on every node, and a node that is cut off soon knows it. Leases are measured on monotonic clocks, which must run
// at about the same rate; no message's safety depends on them.
//
// A [Node] is safe for concurrent use. [Node.Start] lists its goroutines. Its locks are:
//
//   - catalogMachine.applyMu, held while the catalog applies entries and has their effects, which lock the catalog, the
//     shards and queues.relocatingMu. The Raft host may hold its own lock when it takes this one, so no effect may wait
//     for the host;
//   - Node.renewing, held during a call for a lease. The host's lock and Node.mu are taken under it;
//   - Node.identityMu, held while the identity file is written and the mesh is given its peers;
//   - queues.placingMu, under which the directory is read;
//   - Node.mu, leaderState.mu, catalogMachine.mu, proposer.gatheringMu and queues.relocatingMu, under which no other of the broker's is taken.
//
// The scripts in testdata show all of this from outside.
package membership
