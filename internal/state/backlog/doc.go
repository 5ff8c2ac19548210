// Package backlog stores the backlogs of one shard: which messages each queue has, in what order,
// and whether they lie in memory or in a pack.
//
// A message has a position in its queue, which never changes and is never given to another. A
// queue is a list of extents, each a run of positions with a bitmap of the settled ones, plus a
// cursor and the requeued positions behind it. Whatever is behind the cursor, unsettled and not
// requeued is with a consumer. So memory grows with extents and requeues, not with messages.
// A stream is a queue that is read anywhere and settled only from the front (stream.go).
//
// An extent is born dirty, in memory only. A [PackJob] moves extents into a pack, and a [BlockLoad] brings
// one back into a bounded cache. An operator reads through a [Peek], and may take a message out of
// turn (withdraw.go). A backup or a check reads a store of its own, on the same packs (export.go).
//
// The shard's lock guards everything here, and nothing here does I/O under it: a PackJob or a BlockLoad is
// planned under the lock, run without it and installed under it again. Only one PackJob exists at a
// time.
package backlog
