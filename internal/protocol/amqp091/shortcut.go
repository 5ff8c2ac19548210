package amqp091

import (
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// Starting a writer wakes another thread, which takes longer than a short write does. So when the node
// is quiet, whoever has produced a little output writes it, without waiting for the socket. That may be
// under a shard's lock, and so it is rationed: a busy node leaves nearly all writing to the writers.
const (
	shortcutBytes = minBuffer
	shortcutEvery = 50 * time.Microsecond
)

// A ration lets a server's connections take the shortcut once in each shortcutEvery.
type ration struct {
	epoch time.Time
	next  atomic.Int64 // nanoseconds from epoch
}

func (r *ration) take() bool {
	now, next := time.Since(r.epoch), r.next.Load()
	return int64(now) >= next && r.next.CompareAndSwap(next, int64(now+shortcutEvery))
}

// A shortcut is a connection's way of writing without a writer. It needs the output's lock.
type shortcut struct {
	ration  *ration
	socket  syscall.RawConn // nil for one that has no shortcut, as with TLS
	data    []byte
	attempt func(fd uintptr) (done bool) // made once, since it escapes
}

func (s *shortcut) open(socket net.Conn, r *ration) {
	if tcp, plain := socket.(*net.TCPConn); plain {
		s.socket, _ = tcp.SyscallConn() // which fails only on a nil socket
		s.ration, s.attempt = r, func(fd uintptr) bool {
			n, _ := syscall.Write(int(fd), s.data) // the writer will meet any error again, and report it
			s.data = s.data[max(n, 0):]
			return true
		}
	}
}

// write returns the part of data that is left to the writer.
func (s *shortcut) write(data []byte) (rest []byte) {
	if s.socket == nil || len(data) > shortcutBytes || !s.ration.take() {
		return data
	}
	s.data = data
	_ = s.socket.Write(s.attempt) // as above
	rest, s.data = s.data, nil
	return rest
}
