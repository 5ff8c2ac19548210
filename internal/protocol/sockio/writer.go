package sockio

import (
	"context"
	"net"
	"time"
)

// At most resumeAtOnce stalled consumers are resumed after each write, or after each resumeEvery if they have nothing
// to write. Otherwise all would be resumed while their queue reads a block, only to be passed over again.
const (
	resumeAtOnce = 256
	resumeEvery  = time.Millisecond
)

// FlushReplies has the output written, and waits while too many replies lie unread. Deliveries do not
// count: a client may well finish a long write before it reads them.
func (c *Conn) FlushReplies() error {
	// Its heartbeats go unread meanwhile, so it shows that it is alive by reading.
	c.awaitingClient.Store(true)
	defer c.awaitingClient.Store(false)
	if !c.Output.flushUntil(func() bool { return c.Output.replies <= replyWindow }, c.ctx.Done()) {
		return context.Cause(c.ctx)
	}
	return nil
}

// flushUntil takes the output lock, flushes, and waits until done holds. It returns false if cancel is closed first.
func (o *Output) flushUntil(done func() bool, cancel <-chan struct{}) bool {
	o.Lock()
	o.Flush()
	for !done() {
		o.drained = make(chan struct{})
		drained := o.drained
		o.Unlock()
		select {
		case <-drained:
		case <-cancel:
			return false
		}
		o.Lock()
	}
	o.Unlock()
	return true
}

func (o *Output) startWriter() {
	if !o.writing {
		o.writing = true
		go o.runWriter()
	}
}

// runWriter writes until the output is empty. Between writes it refills that from the stalled consumers.
func (o *Output) runWriter() {
	o.Lock()
	defer o.Unlock()
	for more := true; more; more = o.Size() > 0 {
		if o.Size() > 0 {
			o.writeOnce()
		}
		o.Stalled.Resume(o, resumeAtOnce, func() bool { return !o.Full() })
	}
	o.writing = false
	o.signalDrained()
	if o.Stalled.Len() > 0 && !o.failed {
		time.AfterFunc(resumeEvery, o.restartWriter)
	}
}

func (o *Output) restartWriter() {
	o.Lock()
	defer o.Unlock()
	o.startWriter()
}

// writeOnce releases the output lock while it writes.
func (o *Output) writeOnce() {
	o.cutTail()
	batch, replies, failed := o.pending, o.replies, o.failed
	o.pending, o.spare, o.tail, o.nextCap = o.spare, chunks{}, nil, min(batch.size, maxBuffer)
	o.Unlock()
	var err error
	if !failed {
		err = o.conn.transmit(batch.pieces, batch.size > replyWindow)
	}
	if err != nil {
		o.conn.Interrupt(Hangup{err})
	}
	spare := batch.emptied()
	o.Lock()
	o.spare = spare
	o.replies -= replies
	o.written += uint64(batch.size)
	o.wrote, o.failed = o.wrote || batch.size > len(o.heartbeat), failed || err != nil
	o.signalDrained()
}

// transmit writes pieces. A long write, for which the reader may be waiting, goes in steps that
// each show that the client is alive.
func (c *Conn) transmit(pieces net.Buffers, long bool) error {
	if len(pieces) == 1 && !long { // writev's calls outgrow a new goroutine's stack, which is then copied
		_, err := c.socket.Write(pieces[0])
		return err
	}
	for len(pieces) > 0 {
		n := len(pieces)
		if long {
			n = min(n, 4)
		}
		step := pieces[:n]
		if _, err := step.WriteTo(c.socket); err != nil {
			return err
		}
		pieces = pieces[n:]
		if long {
			c.silentTicks.Store(0)
		}
	}
	return nil
}

func (o *Output) signalDrained() {
	if o.drained != nil {
		o.conn.silentTicks.Store(0) // the reader is waiting for the client to read, and it has
		close(o.drained)
		o.drained = nil
	}
}
