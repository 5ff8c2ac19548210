// Package shard is the state machine of messages: it keeps many queues and hands their messages
// to consumers. A queue costs it no goroutine, timer or descriptor.
//
// In a durable shard, a change that must outlive a crash is a record that is proposed to the log,
// and takes effect in [Shard.Apply], the same way live and in recovery (recover.go). The local
// shard has no log, and applies the same records at once. Consumers, their credit, who holds which
// message, and whatever happens to a transient message are in memory only.
//
// A queue is made of lanes, for its priorities and for the messages that it holds until they are
// due (lanes.go, schedule.go). Expiry and length limits act on their heads (tend.go), refusal and
// de-duplication act before the log (admit.go), and whatever must go elsewhere is posted for the
// broker to move (post.go, moves.go). A stream is a queue that is read by cursors (cursor.go) or pulled
// from (pull.go), and emptied by retention (retention.go). It may also take batches of records
// (append.go), and keep its readers' places (bookmarks.go). Their groups' members are kept beside it (memberships.go).
//
// In a cluster only the replica that leads has consumers and proposes (lead.go). It takes other nodes'
// batches once each (accept.go), lends them deliveries (loans.go), and sends other shards their part of
// a step, or a whole queue, through an outbox (outbox.go, leave.go).
//
// A backup or a check reads a shard's files through an [Offline] one, and [Merge] makes one shard of many.
//
// It promises that a persistent message is confirmed and delivered only once committed, that a
// batch is committed whole or not at all, and that a message which may have been delivered before
// says so.
//
// One mutex guards a shard, and is never held across I/O. Callers bring work in batches, and
// everything that a batch made ready is dispatched as the lock is released. [Sink] methods and
// completion callbacks run under it, so they must neither block nor call the shard.
package shard
