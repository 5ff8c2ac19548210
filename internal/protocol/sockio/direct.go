package sockio

import (
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// Starting a writer wakes another thread, which takes longer than a short write does. So when the node
// is quiet, whoever has produced a little output writes it, without waiting for the socket. That may be
// under a shard's lock, so the whole process makes one such write in each directEvery at most: a busy
// node leaves nearly all writing to the writers.
const (
	directBytes = minBuffer
	directEvery = 50 * time.Microsecond
)

var (
	epoch      = time.Now()
	nextDirect atomic.Int64 // nanoseconds from epoch
)

func mayWriteDirectly() bool {
	now, next := time.Since(epoch), nextDirect.Load()
	return int64(now) >= next && nextDirect.CompareAndSwap(next, int64(now+directEvery))
}

// writeDirectly tries a direct write, and reports whether that has left the writer nothing to do.
func (o *Output) writeDirectly() bool {
	if o.pending.size > 0 || o.failed || o.Stalled.Len() > 0 {
		return false
	}
	size := len(o.tail)
	o.tail = o.direct.write(o.tail)
	o.written += uint64(size - len(o.tail))
	if len(o.tail) > 0 {
		return false
	}
	o.pending, o.tail, o.nextCap = o.pending.emptied(), nil, 0
	o.replies, o.wrote = 0, o.wrote || size > len(o.heartbeat)
	return true
}

// A directWriter writes what a socket takes without blocking. The output lock guards it.
type directWriter struct {
	socket  syscall.RawConn // nil for one that cannot be written so, as with TLS
	data    []byte
	attempt func(fd uintptr) (done bool) // made once, since it escapes
}

func (w *directWriter) open(socket net.Conn) {
	if tcp, plain := socket.(*net.TCPConn); plain {
		w.socket, _ = tcp.SyscallConn() // which fails only on a nil socket
		w.attempt = func(fd uintptr) bool {
			n, _ := syscall.Write(int(fd), w.data) // the writer will meet any error again, and report it
			w.data = w.data[max(n, 0):]
			return true
		}
	}
}

// write returns the part of data that is left to the writer.
func (w *directWriter) write(data []byte) (rest []byte) {
	if w.socket == nil || len(data) > directBytes || !mayWriteDirectly() {
		return data
	}
	w.data = data
	_ = w.socket.Write(w.attempt) // as above
	rest, w.data = w.data, nil
	return rest
}
