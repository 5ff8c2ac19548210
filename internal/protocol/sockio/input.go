package sockio

import (
	"context"
	"errors"
	"os"
	"time"

	pool "github.com/libp2p/go-buffer-pool"
)

const (
	// minBuffer and maxBuffer bound the size of a buffer. A protocol must take something from Unread
	// before that has maxBuffer bytes, so it parses a longer frame in pieces.
	minBuffer = 4 << 10
	maxBuffer = 256 << 10
	// The read buffer shrinks back to minBuffer after this long with nothing to read.
	bufferIdle = time.Second
)

// Fill waits for the client, and adds what it sends to Unread. It also returns after Wake, and with
// the reason after Interrupt. A failed read is a [Hangup].
func (c *Conn) Fill() error {
	c.awaitingClient.Store(true)
	defer c.awaitingClient.Store(false)
	for shrink := len(c.buffer) > minBuffer || c.filled; ; shrink = false {
		if shrink || c.hasDeadline {
			var deadline time.Time
			if shrink {
				deadline = time.Now().Add(bufferIdle)
			}
			_ = c.socket.SetReadDeadline(deadline) // it fails only on a closed socket, as the read will
			c.hasDeadline = shrink
		}
		// This comes after setting the deadline, which may have replaced the one by which Wake ends a read.
		if c.ctx.Err() != nil || c.woken.Load() {
			return context.Cause(c.ctx)
		}
		err := c.ReadMore()
		if err == nil {
			c.silentTicks.Store(0)
			return nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return Hangup{err}
		}
		c.hasDeadline = true
		if len(c.Unread) < minBuffer {
			c.resizeBuffer(minBuffer)
		}
	}
}

// ReadMore reads once, and unlike Fill ignores Wake and Interrupt, as a [CloseHandshake] must.
// The buffer grows only when real bytes
// have filled it, never on the size that a frame claims.
func (c *Conn) ReadMore() error {
	if c.filled || c.buffer == nil {
		c.resizeBuffer(min(max(8*len(c.buffer), minBuffer), maxBuffer))
	}
	kept := copy(c.buffer, c.Unread)
	n, err := c.socket.Read(c.buffer[kept:])
	c.Unread, c.filled = c.buffer[:kept+n], kept+n == len(c.buffer)
	if n > 0 {
		c.bytesRead.Add(uint64(n))
		return nil
	}
	return err
}

// BytesRead counts from the start of the connection. Any goroutine may call it.
func (c *Conn) BytesRead() uint64 { return c.bytesRead.Load() }

func (c *Conn) resizeBuffer(size int) {
	if size != len(c.buffer) {
		buffer := pool.Get(size)
		c.Unread = buffer[:copy(buffer, c.Unread)]
		pool.Put(c.buffer)
		c.buffer = buffer
	}
}
