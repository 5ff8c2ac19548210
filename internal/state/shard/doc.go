// Package shard is the state machine of messages: it stores many queues and delivers their messages to consumers. A queue
// costs no goroutine, timer or file descriptor.
//
// In a durable shard, a change that must survive a crash is a record that is proposed to the log and takes effect in
// [Shard.Apply], the same way live and in recovery (records.go, recover.go). The local shard has no log, and applies the
// same records at once. Consumers, their credit, unsettled deliveries and transient messages are in memory only;
// livequeue.go says which state is which.
//
// A queue is made of lanes: one backlog for each priority, and others for messages that are held until they are due
// (lanes.go, schedule.go). Refusal and de-duplication act before the log (guards.go). Expiry and length limits act on the
// lanes' heads (maintenance.go). Dead letters, retries and messages that fall due are handed to the broker's mover
// (moves.go). A stream (stream.go) is read by cursors (cursor.go) or pulled from (pull.go), and may keep Kafka's
// producers, committed offsets and group members (producers.go, offsets.go, groupstore.go). It may take part in
// Kafka's transactions (enlist.go, aborted.go, transactionstore.go), and be compacted by key (cleaning.go, cleaner.go).
//
// In a cluster only the leading replica has consumers and proposes (leadership.go). It takes each batch that another node
// forwards exactly once (accept.go), delivers to consumers on other nodes (remote.go), and sends other shards their part
// of a batch, or a whole queue, through an outbox (outbox.go, relocate.go, redirect.go). A backup or a check reads a shard's files
// through an [Offline] shard, and [Merge] makes one shard of many.
//
// # Promises
//
// A persistent message is confirmed and delivered only once it is committed. A batch is committed whole or not at all. A
// message that may have been delivered before is flagged as redelivered.
//
// # Locks
//
// Shard.mu, "the lock" in these comments, guards a shard with its queues, consumers and backlogs. Exported methods take
// it, and unexported ones expect it unless they say otherwise. Except in Restore, it is released around every read,
// write and wait, after which a queue may turn out to be closed. Shard.unlock first dispatches all that has become
// ready, so any call into a shard may deliver messages to any of its consumers.
//
// Locks are taken in this order, and any may be skipped:
//
//  1. The catalog's mutation mutex. Its holder waits for the commit loop, which therefore never takes it.
//  2. The locks of raftgroup, or else that of a consumer of another node's queue, which reads this replica (replica.go).
//  3. The lock under which the catalog's log entries are applied, or else Shard.diskMu, which Apply takes to flush.
//  4. Shard.mu. A running node never holds those of two shards.
//  5. Whatever a callback takes: a connection's output lock and then the buffer quota's, a link's, the drop ledger's.
//     Also the [Directory]'s, the [Budget]'s and that of the packs' descriptors, and the lock of the shard's own group
//     in raftgroup, which saving a checkpoint takes under Shard.diskMu.
//
// The callbacks that run under Shard.mu are a [Sink]'s methods, Options.Dropped and Fail, and the functions passed to
// Submit, Accept, Get and DryRun.Count. They must not block, though a sink may try a non-blocking write to its socket, and
// must not call a shard or change the catalog. Nor may a shard be called under a lock of level 5, or under the catalog's
// state lock.
package shard
