package sockio

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	pool "github.com/libp2p/go-buffer-pool"
)

// A Conn is a client's socket with its buffers. Its methods are the reader's, unless they say otherwise.
type Conn struct {
	// Unread is what has been read and not yet parsed. The protocol slices off what it takes, which
	// stays valid until the next Fill.
	Unread []byte
	Output Output

	socket net.Conn
	ctx    context.Context // is cancelled, with the reason, when the connection must end
	cancel context.CancelCauseFunc
	woken  atomic.Bool

	buffer      []byte // holds Unread
	filled      bool   // the last read left no room in buffer
	hasDeadline bool   // the socket may have a read deadline
	bytesRead   atomic.Uint64

	// silentTicks counts the half intervals for which the reader has been awaitingClient in vain. While
	// the reader is busy or blocked, the client's silence proves nothing and is not counted. Only the
	// client can reset the count: the reader may break off its wait any number of times.
	silentTicks    atomic.Int32
	awaitingClient atomic.Bool
	heartbeats     *time.Timer // guarded by the output lock; nil unless they are running
}

// New takes over a socket. heartbeat is a frame that the client accepts at any time, and ignores.
func New(socket net.Conn, heartbeat []byte) *Conn {
	c := &Conn{socket: socket}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.Output.conn, c.Output.heartbeat = c, heartbeat
	c.Output.enableDirectWrites(socket)
	return c
}

// A Hangup is a reason to close a connection without sending a closing frame, because nobody is there to read one.
type Hangup struct{ Cause error }

func (h Hangup) Error() string { return h.Cause.Error() }

func (h Hangup) Unwrap() error { return h.Cause }

// IsHangup reports whether the reason for a connection's end is a Hangup.
func IsHangup(reason error) bool {
	_, is := errors.AsType[Hangup](reason)
	return is
}

// Context is cancelled, with the reason as its cause, when the connection must end. Any goroutine may call it.
func (c *Conn) Context() context.Context { return c.ctx }

// Interrupt makes the reader end the connection, whatever it is waiting for. Any goroutine may call it.
func (c *Conn) Interrupt(reason error) {
	c.cancel(reason)
	c.Wake()
}

// Wake makes Fill return without new bytes, until the reader has called Woken. Any goroutine may call it.
func (c *Conn) Wake() {
	c.woken.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // it fails only on a closed socket
}

// Woken reports whether Wake has been called since it was last asked.
func (c *Conn) Woken() bool { return c.woken.Swap(false) }

// Socket is for asking about addresses and certificates. Any goroutine may call it.
func (c *Conn) Socket() net.Conn { return c.socket }

// A CloseHandshake is the last exchange with a client. The zero CloseHandshake closes the socket at once.
type CloseHandshake struct {
	// Frames are written after whatever is still in the output.
	Frames []byte
	// Timeout is how long the client has to read all that, and to reply.
	Timeout time.Duration
	// AwaitReply, if set, reads with ReadMore up to the client's last frame. Closing a socket with
	// unread bytes resets it, and the client might then never see why it was closed.
	AwaitReply func()
}

// Close ends the connection. release frees what the client held, and then chooses the handshake: in that
// order, so that a client which reconnects at once finds everything back in place. Heartbeats go on
// while release runs, since it may wait for the disk.
func (c *Conn) Close(reason error, release func() CloseHandshake) {
	c.cancel(reason)
	handshake := release()
	c.stopHeartbeats()
	if len(handshake.Frames) > 0 {
		c.Output.Send(handshake.Frames)
	}
	_ = c.socket.SetDeadline(time.Now().Add(handshake.Timeout)) // it fails only on a closed socket
	if handshake.AwaitReply != nil {
		handshake.AwaitReply()
	}
	c.Output.flushUntil(func() bool { return !c.Output.writing }, nil) // the deadline ends the writer
	c.socket.Close()
	pool.Put(c.buffer)
	c.buffer, c.Unread = nil, nil
}
