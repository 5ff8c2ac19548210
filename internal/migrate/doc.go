// Package migrate moves a running RabbitMQ into a node: its definitions, its queues' messages, and copies
// of its streams. It is a plain client of both. The source is read over its HTTP API and over AMQP, with
// package wire, so that properties stay the bytes that they were.
//
// It promises that a message is acked at the source only once the node has it, and that no more than one
// batch is ever in both. It keeps no state between runs: the source has what is still to move, and the node
// knows how far each stream has been copied.
//
// One goroutine does all the work, a queue at a time. Another only sends heartbeats.
package migrate
