// Package backup takes a copy of a running node or cluster at one moment (begin.go), writes and reads the file that
// holds it, and makes a data directory from that file. A [Backup] belongs to one goroutine.
//
// A backup has the catalog's snapshot and, for each shard, a state as in a manifest and the packs that this names.
// The packs are made afresh, of the messages that are still wanted. So it has no format of its own but the one
// that frames those (format.go), and a message that queues share is in it once.
//
// Writing and reading take the memory for a shard's state and one block, whatever the size of the backlog. Nothing
// in a backup is acted on until the whole has been verified.
package backup
