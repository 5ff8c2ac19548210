// Package fieldtable holds AMQP 0-9-1's field tables, in RabbitMQ's dialect. They are the form of a message's headers and of the
// arguments of queues, exchanges and bindings, whichever protocol set them.
//
// A [Table] stays in its encoded form, so every value keeps its type and a lookup allocates nothing. [ParseTable] trusts
// nothing: bad bytes give an error that names the cause. The package does no I/O and has no state.
package fieldtable
