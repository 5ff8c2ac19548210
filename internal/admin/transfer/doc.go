// Package transfer replays, moves or deletes the messages that an operator has chosen in a queue.
//
// A message is published and acked in one batch, so a crash leaves it in one queue or the other, and a transfer
// never makes a queue drop its head. Whatever a report counts is on disk. In a cluster the work is done by the
// queue's leader, to which any other node delegates it (delegate.go).
//
// A [Transfer] and its client belong to one goroutine. The tests are in package broker, whose crash tests use it too.
package transfer
