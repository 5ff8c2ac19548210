// Package inspect describes a broker to its operators: the messages in a queue (peek.go), connections, traffic,
// discarded messages, topics and the state of the cluster. It changes nothing, except in [CloseConnections].
//
// Any node can be asked. A page of messages is read by the queue's leader. Connections, publishers and drops are
// known to one node each, so all nodes are asked, and those that do not respond are left out or named.
//
// Its functions are safe for concurrent use. Only a [TrafficSums] has state, under its own mutex.
// The tests of peeking are in package broker, whose crash tests use it too.
package inspect
