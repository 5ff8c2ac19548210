// Package group keeps the members of Kafka's consumer groups, and takes them through rebalances. A group's offsets are
// kept by the shards.
//
// In the classic protocol (classic.go), all members join again whenever one comes or goes. The oldest is then told of
// the others and assigns the partitions, and each syncs to learn its assignment. What they tell each other is opaque here.
//
// In the consumer protocol of KIP-848 (consumer.go), the coordinator works out a target for each member (assignors.go),
// and moves it there in the responses to its heartbeats (reconcile.go). A partition is given out only once its last owner
// has said that it has let go, or has been removed. A group that has members of both protocols runs on this one (mixed.go).
//
// A group is saved in a [Store] before its members learn their ids, their generation or their
// assignments. It is removed from there with its last member. So after a restart, or with another coordinator, members go on
// with the partitions that they have. One that had to join anew would start from its last commit or, with none, skip to
// the end of the partition.
//
// One mutex guards a [Coordinator], and its timers take it too. A store takes its shard's lock under it, and the
// [Catalog] its own. Errors are kerr's, or wrap them.
package group
