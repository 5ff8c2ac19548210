// Package kafka is the door for Kafka's clients. It shows the topics of one vhost, and each node as a
// broker (roster.go). Records are never forwarded: a client is sent to the node that leads a partition's
// shard, and for a group to its coordinator (coordinator.go), which reaches the offsets wherever they are.
//
// Each request is one entry of the table in requests.go. Its messages are franz-go's kmsg, and its
// records are package kbatch's business. The core's refusals become Kafka's codes in codes.go.
//
// A connection has three goroutines. One reads the next request while another handles the last, in
// order. That one sends its own answers, except those of produce requests, which the third sends as
// they reach the disk; so a producer can have many under way. Any other request waits for them.
package kafka
