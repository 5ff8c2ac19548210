// Package sockio is the socket half of a protocol that pushes messages to its clients: pooled input,
// bounded output that is written in batches, heartbeats, and the order of closing. It knows no
// protocol, and nothing of the broker.
//
// A [Conn] has one goroutine of the protocol's, the reader. A second goroutine, the writer, exists
// only while there is something to write. On a quiet node a short output is written without it, by
// whoever made it (direct.go).
//
// Every buffer is bounded. A client that does not read is sent no more deliveries ([Output.Full]),
// and if it goes on asking, is no longer read ([Conn.FlushReplies]).
//
// # Locks
//
// The input belongs to the reader. The [Output] is guarded by its own mutex, the output lock, which
// a protocol also uses for whatever deliveries and confirms touch. This package takes no other lock
// of the broker's while it holds that one. It releases it for a write that can block, and to resume
// a [Waiter], who will take a shard's lock. The direct write is made with it held, and cannot block.
package sockio
