package sockio

import (
	"net"
	"sync"
	"syscall"

	pool "github.com/libp2p/go-buffer-pool"
)

const (
	// deliveryWindow is the unwritten output at which consumers are passed over.
	deliveryWindow = 256 << 10
	// replyWindow is the size of the unwritten replies at which a client is no longer read.
	replyWindow = 1 << 20
)

// Output collects a connection's frames, and writes them in as few system calls as it can. Its mutex
// is the output lock, which all of its methods but Send need.
//
// A frame is added by appending it to what Reserve returns, and passing the result to Extend.
type Output struct {
	sync.Mutex
	// Stalled is the consumers that found the output Full. The writer resumes them as it makes room.
	Stalled WaitList

	conn      *Conn
	heartbeat []byte
	raw       syscall.RawConn              // nil if the socket takes no direct writes
	writeTail func(fd uintptr) (done bool) // for raw.Write; made once, since it escapes

	tail    []byte // frames are appended here
	pending chunks // what comes before tail
	spare   chunks // the emptied lists of the last write
	nextCap int    // the least size of the next buffer
	replies int    // bytes of replies that are not yet written, or are being written
	written uint64

	writing bool          // the writer is running
	wrote   bool          // something besides a heartbeat has been written since the last tick
	failed  bool          // a write has failed, and all further output is dropped
	drained chan struct{} // closed after the next write, for a reader that waits
}

type chunks struct {
	pieces  net.Buffers
	size    int
	buffers [][]byte // that go back to the pool once the pieces are written
}

// Size is the bytes that the writer has not yet taken.
func (o *Output) Size() int { return o.pending.size + len(o.tail) }

// Full reports that the output takes no more deliveries for now.
func (o *Output) Full() bool { return o.Size() >= deliveryWindow || o.failed }

// Idle reports that everything has been written.
func (o *Output) Idle() bool { return !o.writing && o.Size() == 0 }

// BytesWritten counts from the start of the connection.
func (o *Output) BytesWritten() uint64 { return o.written }

// Reserve returns the end of the output, with room to append n bytes. Appending more only costs a copy.
func (o *Output) Reserve(n int) []byte {
	if cap(o.tail)-len(o.tail) < n {
		o.addBuffer(n)
	}
	return o.tail
}

// Extend takes back what Reserve returned, with the frames that were appended to it.
func (o *Output) Extend(tail []byte) { o.tail = tail }

// ExtendWithReply is Extend for frames that the client asked for, which [Conn.FlushReplies] bounds.
func (o *Output) ExtendWithReply(tail []byte) {
	o.CountReply(len(tail) - len(o.tail))
	o.tail = tail
}

// CountReply says that so many bytes, which were added by Extend or Attach, belong to a reply.
func (o *Output) CountReply(bytes int) { o.replies += bytes }

// Attach adds bytes without copying them. They must never change.
func (o *Output) Attach(piece []byte) {
	o.cutTail()
	o.pending.add(piece)
}

// Flush has the output written. It does not wait for that.
func (o *Output) Flush() {
	if !o.writing && o.Size() > 0 && !o.writeDirectly() {
		o.startWriter()
	}
}

// Send takes the output lock, adds a reply and flushes.
func (o *Output) Send(frames []byte) {
	o.Lock()
	defer o.Unlock()
	o.ExtendWithReply(append(o.Reserve(len(frames)), frames...))
	o.Flush()
}

// addBuffer begins a new tail, so that the earlier bytes need not be copied.
func (o *Output) addBuffer(atLeast int) {
	o.cutTail()
	buffer := pool.Get(max(atLeast, o.nextCap, minBuffer))
	o.pending.buffers = append(o.pending.buffers, buffer)
	o.tail, o.nextCap = buffer[:0], min(4*cap(buffer), maxBuffer)
}

// cutTail moves the frames in tail to pending. The rest of its buffer stays as the tail.
func (o *Output) cutTail() {
	if len(o.tail) > 0 {
		o.pending.add(o.tail)
		o.tail = o.tail[len(o.tail):]
	}
}

func (c *chunks) add(piece []byte) {
	c.pieces = append(c.pieces, piece)
	c.size += len(piece)
}

// emptied returns the buffers to the pool, and keeps the lists unless they are long.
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
