// Package pack keeps backlogs in immutable files.
//
// A pack holds blocks of many queues, so that one sync covers them all. A block is a run of one
// queue's messages, and is the unit of reading. A pack has no index: the shard's manifest says
// where each block is, and a pack that no manifest names is garbage.
//
// Every block and every shared body has a checksum that also covers its place, so a read returns
// what was written or a [record.DamageError]. A [Dir] is safe for concurrent use; a [Block] or a
// [Writer] belongs to one goroutine at a time.
package pack
