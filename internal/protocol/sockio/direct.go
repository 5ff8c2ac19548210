package sockio

import (
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/base/listener"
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

// enableDirectWrites does so only for plain TCP: a write through TLS or a WebSocket could block.
func (o *Output) enableDirectWrites(socket net.Conn) {
	if tcp := listener.PlainTCP(socket); tcp != nil {
		o.raw, _ = tcp.SyscallConn() // which fails only on a nil socket
		o.writeTail = func(fd uintptr) bool {
			n, _ := syscall.Write(int(fd), o.tail) // the writer will meet any error again, and report it
			o.tail = o.tail[max(n, 0):]
			return true
		}
	}
}

// writeDirectly writes what the socket takes without blocking, and reports whether that was the whole output.
func (o *Output) writeDirectly() bool {
	size := len(o.tail)
	if o.raw == nil || o.failed || o.pending.size > 0 || size > directBytes || o.Stalled.Len() > 0 || !mayWriteDirectly() {
		return false
	}
	_ = o.raw.Write(o.writeTail) // the writer will meet any error again
	o.written += uint64(size - len(o.tail))
	if len(o.tail) > 0 {
		return false
	}
	o.pending, o.tail, o.nextCap = o.pending.emptied(), nil, 0
	o.replies, o.wrote = 0, o.wrote || size > len(o.heartbeat)
	return true
}
