// Package bench measures AMQP 0-9-1 brokers: the scenarios, the load generator that runs them,
// and the report that compares two brokers.
//
// It sends every broker the same traffic and, except for the header that delays a message, knows nothing of usagi. It
// reports a figure only for a run in which every message arrived once, intact, and in order or, if it was delayed, not
// early. The generator shares its cores with the broker, so it works in batches: except in the scenarios that are about
// single messages, no message costs an allocation, a system call or a reading of the clock.
//
// Scenarios run one at a time. Each connection is read by a single goroutine, and a producer and its consumer share
// only an inFlightWindow. The package signals only process groups that it started.
package bench
