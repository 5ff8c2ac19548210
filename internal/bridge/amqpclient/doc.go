// Package amqpclient is the AMQP 0-9-1 client of the parts that carry other people's messages. It does not decode
// properties, so it can receive whatever a broker has accepted, and send it on byte for byte.
//
// A [Conn] has one channel at a time, and hands over methods as they come: what they mean is its user's business. One
// goroutine at a time may read, which is what Next, Call, Expect and whatever opens or closes do. Any may write. The
// socket is read only on demand, so a user that stops asking holds the broker back, and buffers nothing.
package amqpclient
