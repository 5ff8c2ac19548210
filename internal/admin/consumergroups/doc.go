// Package consumergroups shows Kafka's consumer groups to operators, deletes them, and resets their offsets, from any node.
//
// A group has no permissions of its own. As over Kafka's protocol, a user sees one if they may read one of its topics, and
// changes its offsets in the topics that they may read. Nothing is changed unless every shard's leader has said that the
// group has no member. The package has no state.
package consumergroups
