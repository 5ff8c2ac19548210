// Package migrate moves a running RabbitMQ into a node: its definitions, its queues' messages, and copies of its
// streams. It is a plain client of both. The source is read over its HTTP API and over AMQP, with package amqpclient,
// so that properties stay the bytes that they were.
//
// It promises that a message is acked at the source only once it is on disk, that no more than one batch is ever in
// both brokers, and that it requeues no message that the source would then drop. Those are saved in a file (saved.go),
// which is the only state between runs: the source has whatever else is to move, and the node knows how far each stream
// has been copied.
//
// One goroutine does all the work, a queue at a time. Others only send heartbeats, and keep queues from expiring.
//
// [RunKafka], in the files named kafka, copies a Kafka's topics and groups instead. It keeps no state at all, and changes nothing at
// the source. The node takes each section of a partition only where the last one ended, so any call may be repeated.
package migrate
