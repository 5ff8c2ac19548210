// Package amqpwire is the AMQP 0-9-1 codec, in RabbitMQ's dialect: frames and methods.
//
// Parsing trusts nothing: bad bytes give an error that names the cause, never a panic or an
// allocation larger than the input. Functions named Parse return slices of their input, and do not
// allocate; a method's Decode copies, so that its result outlives the read buffer. Functions named
// Append add to a buffer and return it. All numbers are big-endian.
//
// The package does no I/O and has no state. Which frame may follow which is the connection's
// business.
package amqpwire

//go:generate go run ./gen methods_gen.go
