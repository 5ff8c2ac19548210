// Package group keeps the members of Kafka's consumer groups, and takes them through rebalances.
//
// It is Kafka's classic protocol. Whenever the members change, all of them join again; the oldest is
// then told of the others and assigns the partitions, and each syncs to learn its assignment. What they
// tell each other is opaque here. A group's offsets are kept by the shards.
//
// A group is saved in a [Store] before its members learn their assignments, and before a static member learns a
// new id. It is removed with its last member. So after a restart, or with another coordinator, members go on
// in the same generation. One that had to join anew would start from its last commit or, with none, skip to
// the end of the partition.
//
// One mutex guards a [Coordinator], and its timers take it too. A store takes its shard's lock under it.
// Errors are kerr's.
package group
