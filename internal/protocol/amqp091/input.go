package amqp091

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// input is what has been read from a socket. The buffer grows only when real bytes have filled
// it, never on the size that a frame claims, and shrinks when the client goes quiet.
type input struct {
	buffer []byte
	unread []byte        // within buffer
	filled bool          // the last read left no room
	total  atomic.Uint64 // bytes ever read
}

// next returns a frame that has arrived whole, which is valid until the next fill.
func (in *input) next(limit int) (frame amqpwire.Frame, ok bool, err error) {
	// RabbitMQ tolerates clients that forget to count a frame's overhead, so some do.
	frame, size, err := amqpwire.ParseFrame(in.unread, limit+amqpwire.FrameOverhead)
	if err != nil {
		return frame, false, raise(amqpwire.FrameError, "%v", err)
	}
	if size > len(in.unread) {
		return frame, false, nil
	}
	in.unread = in.unread[size:]
	return frame, true, nil
}

// read waits for more bytes.
func (in *input) read(from io.Reader) error {
	if in.filled || in.buffer == nil {
		in.resize(min(max(8*len(in.buffer), minBuffer), maxBuffer))
	}
	kept := copy(in.buffer, in.unread)
	n, err := from.Read(in.buffer[kept:])
	in.unread, in.filled = in.buffer[:kept+n], kept+n == len(in.buffer)
	if n > 0 {
		in.total.Add(uint64(n))
		return nil
	}
	return err
}

func (in *input) resize(size int) {
	if size != len(in.buffer) {
		buffer := pool.Get(size)
		in.unread = buffer[:copy(buffer, in.unread)]
		pool.Put(in.buffer)
		in.buffer = buffer
	}
}

func (in *input) release() {
	pool.Put(in.buffer)
	in.buffer, in.unread = nil, nil
}

// fill waits for more bytes from the client, or for a nudge or an interrupt.
func (c *connection) fill() error {
	c.pulse.listen()
	defer c.pulse.pause()
	for shrink := len(c.in.buffer) > minBuffer || c.in.filled; ; shrink = false {
		if shrink || c.hasDeadline {
			var deadline time.Time
			if shrink {
				deadline = time.Now().Add(bufferIdle)
			}
			_ = c.socket.SetReadDeadline(deadline) // it fails only on a closed socket, as the read will
			c.hasDeadline = shrink
		}
		// After the deadline is set, or that could undo the one by which a nudge ends a read.
		if c.life.Err() != nil || c.nudged.Load() {
			return context.Cause(c.life)
		}
		err := c.in.read(c.socket)
		if err == nil {
			c.pulse.beat()
			return nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return hangup{err}
		}
		c.hasDeadline = true
		if len(c.in.unread) < minBuffer {
			c.in.resize(minBuffer)
		}
	}
}
