// Package broker is the one face that a node shows to its doors, whatever their protocol. It
// authorises a request in the catalog, routes it, and takes it to the shard of each queue.
//
// It also owns the data directory and the node's goroutines: the commit loop; upkeep, for flushes,
// checkpoints and compaction; the courier, for dead letters and messages that fall due; one that
// deletes unused queues; and one for the memory and disk alarms.
//
// In a cluster the shards' leaders may be elsewhere, and batches reach them through the relay (forward.go).
// What only another node knows, such as its connections, is asked of it (peers.go).
//
// A [Broker] is safe for concurrent use. A [Client] and its [Batch]es belong to one goroutine.
// A request that is refused gives a [refusal.Error]; any other error is a fault of the node.
package broker
