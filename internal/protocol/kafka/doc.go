// Package kafka speaks Kafka's protocol. It shows the topics of one vhost, and each node as a broker
// (brokers.go). Records are never forwarded: a client is sent to the node that leads a partition's shard,
// and for a group to its coordinator (coordinator.go), which reaches the offsets wherever they are.
//
// Each request is one entry of the table in requests.go. Its messages are franz-go's kmsg, and its
// records are parsed by package kafkabatch and admitted by package session. The core's refusals become
// Kafka's codes in codes.go. Nothing is pushed to a client, so responses are written straight to the socket.
//
// A connection has three goroutines. The reader reads the next request while the handler handles the
// last, in order. The handler sends its own responses, except those of produce requests, which the
// third sends as they reach the disk; so a producer can have many under way. Any other request waits for them.
//
// A connection's mutex guards only what operators read, and nothing else is locked under it.
package kafka
