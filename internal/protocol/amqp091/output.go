package amqp091

import (
	"net"
	"sync"
	"time"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// output collects a connection's frames and writes them in as few system calls as it can. Its
// lock also guards the parts of the connection and its channels that deliveries and confirms use.
type output struct {
	sync.Mutex
	socket net.Conn
	pulse  *pulse
	failed func(error)
	short  shortcut

	tail    []byte // frames are appended here
	pending chunks // what comes before tail
	spare   chunks // the emptied lists of the last write
	nextCap int    // for the next buffer

	replies int    // bytes of answers, not yet written or being written
	total   uint64 // bytes ever written
	stalled line
	writing bool // the writer is running
	wrote   bool // more than a heartbeat, since the last was due
	dead    bool
	drained chan struct{} // closed after the next write, for a reader that waits
}

type chunks struct {
	pieces  net.Buffers
	size    int
	buffers [][]byte // that go back to the pool once the pieces are written
}

// The methods from here to send need the lock.

func (o *output) size() int { return o.pending.size + len(o.tail) }

// reserve makes room in tail for n bytes. Earlier bytes stay where they are.
func (o *output) reserve(n int) {
	if cap(o.tail)-len(o.tail) >= n {
		return
	}
	o.cut()
	buffer := pool.Get(max(n, o.nextCap, minBuffer))
	o.pending.buffers = append(o.pending.buffers, buffer)
	o.tail, o.nextCap = buffer[:0], min(4*cap(buffer), maxBuffer)
}

func (o *output) cut() {
	if len(o.tail) > 0 {
		o.pending.add(o.tail)
		o.tail = o.tail[len(o.tail):]
	}
}

func (c *chunks) add(piece []byte) {
	c.pieces = append(c.pieces, piece)
	c.size += len(piece)
}

// emptied gives the buffers back to the pool, and keeps the lists unless they are long.
func (c *chunks) emptied() chunks {
	for _, buffer := range c.buffers {
		pool.Put(buffer)
	}
	if cap(c.pieces) > 64 {
		return chunks{}
	}
	clear(c.pieces)
	clear(c.buffers)
	return chunks{pieces: c.pieces[:0], buffers: c.buffers[:0]}
}

// methodRoom holds any method but for the few of the handshake, which grow tail by themselves.
const methodRoom = 1024

// method appends an answer, or a notice of our own.
func (o *output) method(channel uint16, m amqpwire.Method) {
	o.reserve(methodRoom)
	before := len(o.tail)
	o.tail = m.Append(o.tail, channel)
	o.replies += len(o.tail) - before
}

// content appends a message's header and body. With keep, a large body is not copied.
func (o *output) content(channel uint16, properties, body []byte, frameMax int, keep bool) {
	step := frameMax - amqpwire.FrameOverhead
	framing := 32 + len(properties)
	if !keep || len(body) < shard.LargeMessage {
		framing += amqpwire.FrameOverhead
		if len(body) > step {
			framing += len(body) / step * amqpwire.FrameOverhead
		}
		o.reserve(framing + len(body))
		o.tail = amqpwire.AppendBody(amqpwire.AppendContentHeader(o.tail, channel, len(body), properties), channel, body, frameMax)
		return
	}
	o.reserve(framing + (len(body)/step+1)*amqpwire.FrameOverhead)
	o.tail = amqpwire.AppendContentHeader(o.tail, channel, len(body), properties)
	for ; len(body) > 0; body = body[min(step, len(body)):] {
		piece := body[:min(step, len(body))]
		o.tail = amqpwire.AppendFrameStart(o.tail, amqpwire.FrameBody, channel, len(piece))
		o.cut()
		o.pending.add(piece)
		o.tail = append(o.tail, amqpwire.FrameEnd)
	}
}

// answer appends a method with content that the client asked for.
func (o *output) answer(channel uint16, m amqpwire.Method, properties, body []byte, frameMax int, keep bool) {
	o.method(channel, m)
	o.content(channel, properties, body, frameMax, keep)
	o.replies += len(properties) + len(body)
}

// flush has what was appended written.
func (o *output) flush() {
	if !o.writing && o.size() > 0 && !o.writeHere() {
		o.startWriter()
	}
}

func (o *output) startWriter() {
	if !o.writing {
		o.writing = true
		go o.write()
	}
}

// writeHere tries the shortcut, and says whether that has left the writer nothing to do.
func (o *output) writeHere() bool {
	if o.pending.size > 0 || o.dead || !o.stalled.empty() {
		return false
	}
	size := len(o.tail)
	o.tail = o.short.write(o.tail)
	o.total += uint64(size - len(o.tail))
	if len(o.tail) > 0 {
		return false
	}
	o.pending, o.tail, o.nextCap = o.pending.emptied(), nil, 0
	o.replies, o.wrote = 0, o.wrote || size > amqpwire.FrameOverhead
	return true
}

// send appends a method of the connection, and has it written.
func (o *output) send(m amqpwire.Method) {
	o.Lock()
	defer o.Unlock()
	o.method(0, m)
	o.flush()
}

// write is the writer. Between writes it refills the output from the consumers that found it full.
func (o *output) write() {
	o.Lock()
	defer o.Unlock()
	for more := true; more; more = o.size() > 0 {
		if o.size() > 0 {
			o.writeOnce()
		}
		o.stalled.resume(o, resumeAtOnce, func() bool { return o.size() < deliveryWindow && !o.dead })
	}
	o.writing = false
	o.signalDrained()
	if !o.stalled.empty() && !o.dead {
		time.AfterFunc(resumeEvery, o.resumeMore)
	}
}

func (o *output) resumeMore() {
	o.Lock()
	defer o.Unlock()
	o.startWriter()
}

func (o *output) writeOnce() {
	o.cut()
	batch, replies, dead := o.pending, o.replies, o.dead
	o.pending, o.spare, o.tail, o.nextCap = o.spare, chunks{}, nil, min(batch.size, maxBuffer)
	o.Unlock()

	var err error
	if !dead {
		err = o.transmit(batch.pieces, batch.size > replyWindow)
	}
	if err != nil {
		o.failed(hangup{err})
	}
	spare := batch.emptied()

	o.Lock()
	o.spare = spare
	o.replies -= replies
	o.total += uint64(batch.size)
	o.wrote, o.dead = o.wrote || batch.size > amqpwire.FrameOverhead, dead || err != nil
	o.signalDrained()
}

// transmit writes pieces. A long write, for which the reader may be waiting, goes in steps that
// each count as a heartbeat.
func (o *output) transmit(pieces net.Buffers, long bool) error {
	if len(pieces) == 1 && !long { // writev's calls outgrow a new goroutine's stack, which is then copied
		_, err := o.socket.Write(pieces[0])
		return err
	}
	for len(pieces) > 0 {
		n := len(pieces)
		if long {
			n = min(n, 4)
		}
		step := pieces[:n]
		if _, err := step.WriteTo(o.socket); err != nil {
			return err
		}
		pieces = pieces[n:]
		if long {
			o.pulse.beat()
		}
	}
	return nil
}

func (o *output) signalDrained() {
	if o.drained != nil {
		o.pulse.beat() // the reader is waiting for the client to read, and it has
		close(o.drained)
		o.drained = nil
	}
}

// waitFor flushes, and waits until done holds. It returns false if cancel is closed first.
func (o *output) waitFor(done func() bool, cancel <-chan struct{}) bool {
	o.Lock()
	for o.flush(); !done(); o.Lock() {
		o.drained = make(chan struct{})
		drained := o.drained
		o.Unlock()
		select {
		case <-drained:
		case <-cancel:
			return false
		}
	}
	o.Unlock()
	return true
}

// finish waits for the writer to end, which the socket's write deadline ensures.
func (o *output) finish() { o.waitFor(func() bool { return !o.writing }, nil) }
