// Package amqpclient is the AMQP 0-9-1 client of shovels, and of the migrate, publish, consume and bench commands. It
// does not decode properties, so it can receive whatever a broker has accepted, and send it on byte for byte.
//
// A [Conn] returns methods as they arrive, and leaves their meaning to its caller. The socket is read only on demand,
// so a caller that stops reading holds the broker back, and nothing piles up in memory. Most callers use channel 1
// alone. The load generator opens more with [CallEach], and reads with [Conn.EachFrame], which allocates nothing.
//
// Any goroutine may write; Conn.writing keeps the writes apart. Only one goroutine at a time may read, as Next,
// EachFrame, Call, Expect and the methods that open or close do. After Listen or Incoming, the reader is a goroutine
// that the Conn owns, and that Close ends.
package amqpclient
