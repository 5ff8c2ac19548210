// Package drops counts the messages that a node discards, by cause and place, and keeps a sample of
// each of the latest keys. It is in memory only, and bounded however many places there are.
//
// A [Ledger] is safe for concurrent use. Each vhost has a lock of its own, under which no other is
// taken, so it may be used under any other. Once a place has its samples, a drop allocates nothing.
package drops
