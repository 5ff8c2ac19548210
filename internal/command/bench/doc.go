// Package bench measures AMQP 0-9-1 brokers: the scenarios, the load generator that runs them,
// and the report that compares two brokers.
//
// It sends every broker the same traffic, and but for the header that delays a message it knows
// nothing of usagi. A figure is given only for a run in which every message arrived once, intact,
// and in order or, if it was delayed, not early. The generator shares its cores
// with the broker, so it works in batches: but for the scenarios that are about single messages,
// no message costs an allocation, a system call or a reading of the clock.
//
// Trials run one at a time. Within one, each connection is read by a single goroutine, and the
// producer and the consumer share only a flight. The package signals only process groups that it
// started.
package bench
