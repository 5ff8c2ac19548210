// Package backup writes and reads the file that holds a copy of a node or a cluster, and makes a data directory
// of one. Which moment it is a copy of is the broker's business.
//
// A backup has the catalog's snapshot and, for each shard, a state as in a manifest and the packs that this names.
// The packs are made afresh, of the messages that are still wanted. So it has no format of its own but the one
// that frames those (format.go), and a message that queues share is in it once.
//
// Writing and reading take the memory for a shard's state and one block, whatever the size of the backlog. Nothing
// in a backup is acted on until the whole has been verified.
package backup
