// Package broker is what every protocol talks to. It authorises a request in the catalog, routes it, and takes it to
// the shard of each queue. The operators' tools, under admin, are built on its exported methods.
//
// A [Broker] owns the data directory and these goroutines: the commit loop; housekeeping, for flushes, checkpoints
// and compaction; the mover, for dead letters, retries and messages that fall due; one that deletes unused queues;
// and one that watches memory and disk.
//
// What differs between a single node and a cluster is behind two interfaces: topology for the node, and submitter for
// a client's batches. What only another node knows is asked of it (peers.go), or of a queue's leader (leader.go).
//
// A Broker is safe for concurrent use. A [Client] and its [Batch]es belong to one goroutine. A request that is
// refused returns a [refusal.Error]; any other error is a fault of the node.
//
// The Broker has no lock of its own. Locks are taken in this order, and any may be skipped:
//
//  1. The catalog's mutation mutex, under which queues may be closed and connections reviewed.
//  2. A shard's lock; or the mutex of the connections' registry, of the alarms, or of a replySender. None of these is
//     taken under another.
//  3. A connection's output lock, which a delivery, a confirm and a sum of traffic take.
//  4. Those under which no other is taken: a clusterSubmitter's, the reply addresses', the publishers', the drop
//     ledger's, a link's, and the catalog's state lock.
//
// No call to another node is made under any of them but the first.
package broker
