// Package alarms watches a node's memory and disk. It raises the alarm that blocks publishers, on every node of a
// cluster, and says how much disk is left for what the broker does by itself (room.go).
//
// A [Monitor] is safe for concurrent use. What publishers read is atomic, and the rest is under its mutex, which
// is held while it asks the disk and tells the cluster. No shard's lock is taken under that mutex.
package alarms
