// Package amqp091 is the AMQP 0-9-1 door: handshake, channels, delivery tags and confirms, with
// RabbitMQ's reply codes and texts. It has no queue logic.
//
// A connection has one goroutine, its reader. It handles every frame that a read brought, putting
// publishes and settlements in one batch, and submits that before it reads again. A method that
// expects an answer first waits for the connection's own publishes, so that a client always sees
// what it wrote. A second goroutine writes, and exists only while there is something to write. On a
// quiet node a short output is written without it, by whoever made it.
//
// Deliveries and confirms come from other goroutines, which hold a shard's lock. So whatever they
// touch is guarded by the connection's output lock, and the reader never calls the broker while it
// holds that. Everything else belongs to the reader.
//
// Every buffer is bounded. A client that does not read stops getting deliveries, and if it goes on
// asking, stops being read.
package amqp091
