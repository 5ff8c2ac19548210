// Package group keeps the members of Kafka's consumer groups, and takes them through rebalances.
//
// It is Kafka's classic protocol. Whenever the members change, all of them join again; the oldest is
// then told of the others and shares out the partitions, and each syncs to learn its share. What they
// tell each other is opaque here. Members are in memory only, so after a restart, or with another
// coordinator, they join anew; a group's offsets are the shards' to keep.
//
// One mutex guards a [Coordinator], and its timers take it too. Errors are kerr's.
package group
