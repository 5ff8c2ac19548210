// Package session is the half of a protocol that faces the broker, so that a protocol's own package
// holds only a codec and a state machine.
//
// A [Publisher] is the only way by which a client's messages reach the broker. It admits each in this order:
//
//  1. The catalog's lease, checked after the read that brought the message, so that it is routed by current definitions.
//  2. Alarms. A transaction that has begun may finish, since only that frees what it holds.
//  3. The message's size.
//  4. Disk space, for a large message, request or transaction.
//  5. Memory, for as long as a transaction or an unfinished message holds it.
//  6. Throttling, after the submit and before the next read, while the disks are behind.
//
// A protocol chooses only how to wait: a [Session] blocks and tells its client, [AwaitUntil] waits up
// to a deadline, and [Send] refuses.
//
// A Session is a client that keeps a connection open and has messages pushed to it. It has any number
// of [Publishes], each numbered and confirmed in order, and of [Deliveries], each with its consumers,
// their credit and what they have not settled.
//
// # Goroutines and locks
//
// A session belongs to its connection's reader. Deliveries and confirms come from other goroutines, and
// whatever they touch is guarded by the connection's output lock (see package sockio). Locks are taken
// in this order:
//
//  1. A shard's lock, or for a queue on another node the lock of its remote subscription; or the lock
//     of the broker's list of connections.
//  2. The output lock.
//  3. The buffer quota's lock, or the lock of the client's remote state in [broker.Client.Refused].
//     Nothing is locked under those.
//
// So nobody submits, subscribes or resumes a consumer while holding the output lock.
package session
