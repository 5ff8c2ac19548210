// Package raftgroup drives the Raft groups of a node over their one write-ahead log. It alone imports Raft.
// What it promises is stated by the scripts in testdata.
//
// One goroutine, the commit loop, takes each machine's proposals, sends them to the followers, writes them, and syncs once
// for all groups (commitloop.go). Whatever arrives during a sync shares the next, so batches grow with the load and there is
// no timer to tune. On a lone node the loop then applies what is committed; in a cluster each group's applier does
// (applier.go). Raft itself waits for neither, so heartbeats and replication go on meanwhile (advance.go, stall.go). A machine
// sees the same Apply calls whether an entry is fresh, comes from a leader, or is being replayed after a crash.
//
// A checkpoint saves each machine's state in its group's manifest, after which the log before it
// can go. It runs beside the commit loop, on its caller's goroutine.
//
// In a cluster the host also exchanges Raft's messages (transport.go), tells machines when they lead
// (leadership.go), brings each group that it leads to its target members (reconfigure.go), keeps the entries
// that a follower still lacks (retainedlog.go, followers.go), and copies a whole state where those are gone
// (snapshot_send.go, snapshot_fetch.go).
//
// A stopped node's files are read, past any damage, by [Examine].
//
// # Locks
//
// In the order in which they are taken:
//
//  1. Host.filesMu keeps checkpoints, the opening and installing of snapshots, and the end of Remove apart.
//     The commit loop never takes it. A machine's Checkpoint and Pin are called with it alone.
//  2. group.machineMu, with which a machine's Apply, Lead, Follow and Replace are called. They may be called on any goroutine.
//  3. Host.mu guards Raft, the groups and the transport. It is held across no write and no sync. Proposals, Lead and Follow are
//     called with it, so Proposals may run beside Apply. No machine's method may call the host, except Wake and WakeSoon, which
//     take no lock.
//  4. outgoingSnapshots.mu, with which a Snapshot's Release is called.
//  5. The machines' own locks. A machine must not hold one while it calls the host, again except to wake it.
//  6. group.mu, which lets a checkpoint read a group's vote and members without Host.mu.
package raftgroup
