// Package raftgroup drives the Raft groups of a node over their one write-ahead log. It alone
// imports Raft.
//
// One goroutine, the commit loop, takes each machine's proposals, writes them, syncs once for all
// groups, and applies what is then committed. Whatever arrives during a sync shares the next, so
// batches grow with the load and there is no timer to tune. A machine sees the same Apply calls
// whether an entry is fresh, comes from a leader, or is being replayed after a crash.
//
// A checkpoint saves each machine's state in its group's manifest, after which the log before it
// can go. It runs beside the commit loop, on its caller's goroutine.
//
// In a cluster the host also exchanges Raft's messages (peers.go), brings each group that it leads
// to the members that are wished for (steer.go), keeps the entries that a follower still lacks
// (journal.go, pace.go), and copies a whole state where those are gone (offer.go, fetch.go).
//
// A stopped node's files are read, past any damage, by [Examine].
//
// The host's turn guards every group. It is held while a machine applies, so a machine must not call
// the host but to wake it, and it is not held during a sync.
package raftgroup
