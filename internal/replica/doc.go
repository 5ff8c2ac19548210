// Package replica drives the Raft groups of a node over their one write-ahead log. It alone
// imports Raft. Every group has a single voter today.
//
// One goroutine, the commit loop, takes each machine's proposals, writes them, syncs once for all
// groups, and applies what is then committed. Whatever arrives during a sync shares the next, so
// batches grow with the load and there is no timer to tune. A machine sees the same Apply calls
// whether an entry is fresh or is being replayed after a crash.
//
// A checkpoint saves each machine's state in its group's manifest, after which the log before it
// can go. It runs beside the commit loop, on its caller's goroutine.
package replica
