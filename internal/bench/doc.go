// Package bench measures AMQP 0-9-1 brokers: the scenarios, the load generator that runs them,
// and the report that compares two brokers.
//
// It knows nothing of usagi, and sends every broker the same traffic. A figure is given only for
// a run in which every message arrived once, in order and intact. The generator shares its cores
// with the broker, so it works in batches: but for the scenarios that are about single messages,
// no message costs an allocation, a system call or a reading of the clock.
//
// Trials run one at a time. Within one, each connection is read by a single goroutine, and the
// producer and the consumer share only a flight. The package signals only process groups that it
// started.
package bench
