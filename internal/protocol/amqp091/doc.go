// Package amqp091 speaks AMQP 0-9-1: the handshake, channels and their methods, with RabbitMQ's reply
// codes and texts. Its codec is package amqpwire. Admission, confirms and deliveries are package
// session's, and the socket is package sockio's. It has no queue logic.
//
// A connection has one goroutine, its reader. It handles every frame that a read brought, putting
// publishes and settlements in one batch, and submits that before it reads again. A method that
// expects a reply first waits for the connection's own publishes, so that a client always sees
// what it wrote.
//
// # Locks
//
// The package has no lock of its own. It uses the connection's output lock for the output, and for
// the few fields that other goroutines read. Everything else belongs to the reader.
//
// The output lock comes after the shards' locks and after that of the broker's list of connections:
// package session gives the whole order. Deliver and the Append methods may run under a shard's lock or a
// remote subscription's, and Traffic under the list's. While it holds the output lock, this package
// calls the broker only through [session.Consumer.Accept], which may take the buffer quota's lock.
package amqp091
