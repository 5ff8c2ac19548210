// Package kafkatxn is the coordinator of Kafka's transactions. It gives each transactional id a producer id and an epoch,
// and takes the id's transactions through a two-phase commit, in which the streams take part (shard/enlist.go).
//
// # Promises
//
// A stream is enlisted only once the coordinator has that on disk, and is told the outcome only once the decision is. So the
// next coordinator can finish whatever this one began, and a transaction ends the same way in every stream. Where a backup or
// a salvage has left a stream enlisted in a transaction that the coordinator does not know, that is aborted (Orphans).
//
// # Locks
//
// A Coordinator lasts for one leadership of the shard that stores the ids. A request has its id's turn for as long as it
// runs, across writes and calls to other nodes. Coordinator.mu guards the maps and each id's state, and only the shard's lock
// is taken under it.
package kafkatxn
