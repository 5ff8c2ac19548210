package shovel

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/wire"
)

// mostHeld bounds the bytes of a shovel's messages, but for one that is larger by itself.
const mostHeld = 16 << 20

// A socket is not read while too much of what it has brought is still in memory, since the AMQP client would buffer a
// whole prefetch, however large. It keeps the heartbeat's deadline itself, as the client's would run out meanwhile,
// and also while a write waits for an alarm to end.
type socket struct {
	net.Conn
	silence atomic.Int64 // the longest that is borne, or zero

	unclaimed, held atomic.Int64
	room            chan struct{}
	unbarred        chan struct{}
	unbar           func()

	lost atomic.Pointer[error]

	greeted bool        // by the reader alone
	foreign atomic.Bool // what came first was no method
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn, room: make(chan struct{}, 1), unbarred: make(chan struct{})}
	s.unbar = sync.OnceFunc(func() { close(s.unbarred) })
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	for barred := true; barred && s.held.Load() > 0 && s.held.Load()+s.unclaimed.Load() >= mostHeld; {
		select {
		case <-s.room:
		case <-s.unbarred:
			barred = false
		}
	}
	s.listen()
	n, err := s.Conn.Read(p)
	if n > 0 && !s.greeted {
		s.greeted = true
		s.foreign.Store(p[0] != wire.FrameMethod)
	}
	if s.unclaimed.Add(int64(n)); err != nil {
		s.lost.CompareAndSwap(nil, new(err))
		s.Close() // which ends a write that waits
	}
	return n, err
}

func (s *socket) listen() {
	if silence := s.silence.Load(); silence > 0 {
		_ = s.Conn.SetReadDeadline(time.Now().Add(time.Duration(silence))) // if the socket is closed, the read says so
	}
}

func (s *socket) expectHeartbeats(interval time.Duration) {
	s.silence.Store(int64(2 * interval))
	s.listen()
}

// SetReadDeadline ignores the AMQP client.
func (*socket) SetReadDeadline(time.Time) error { return nil }

func (s *socket) Close() error {
	s.unbar()
	return s.Conn.Close()
}

// claim charges a delivery with all that has been read since the last. The shares are rough, but their sum is exact.
func (s *socket) claim() (bytes int64) {
	bytes = s.unclaimed.Load()
	s.held.Add(bytes)
	s.unclaimed.Add(-bytes)
	return bytes
}

func (s *socket) release(bytes int64) {
	s.held.Add(-bytes)
	select {
	case s.room <- struct{}{}:
	default:
	}
}

// failure is why reading has ended, if it has.
func (s *socket) failure() error {
	switch lost := s.lost.Load(); {
	case lost == nil || errors.Is(*lost, net.ErrClosed):
		return nil
	case errors.Is(*lost, io.EOF):
		return errors.New("the other side has closed the connection")
	case errors.Is(*lost, os.ErrDeadlineExceeded):
		return fmt.Errorf("no heartbeat has come for %v", time.Duration(s.silence.Load()))
	default:
		return *lost
	}
}
