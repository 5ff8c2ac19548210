// Package backlog stores the backlogs of one shard: which messages each queue has, in what order,
// and whether they lie in memory or in a pack.
//
// A message has a position in its queue, which never changes and is never reused. A queue is a list of extents, each a
// run of positions with a bitmap of the dead (removed) ones, plus a cursor and the set of requeued positions behind it.
// A message is taken, as a rule by a consumer, if it is behind the cursor and neither dead nor requeued. So memory
// grows with extents and requeues, not with messages. A stream is a queue that is read at any position, and loses
// messages from the front (stream.go) or, if it is compacted, when its extents are rewritten (rewrite.go).
//
// A new extent is dirty: it is in memory only. A [PackJob] writes extents into a pack, and a [BlockLoad] reads one back
// into a bounded cache. An operator reads through a [Peek], and may take a message out of turn (withdraw.go). A backup
// or a check opens a read-only store on the same packs (export.go).
//
// The shard's lock guards everything here, unless a method says that it needs no lock. Apart from Restore's check of
// their headers, no pack is read or written under it: a PackJob, a BlockLoad or a Peek is planned under the lock and
// run without it, and the first two are then installed under it. Only one PackJob exists at a time.
package backlog
