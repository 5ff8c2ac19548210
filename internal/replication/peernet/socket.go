package peernet

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	pool "github.com/libp2p/go-buffer-pool"
)

const (
	pingEvery  = 500 * time.Millisecond
	maxSilence = 2 * time.Second
	// finalWait is the last part of maxSilence, which is waited for in a read of its own.
	finalWait = 100 * time.Millisecond
	// writeSize is how much is gathered for one write.
	writeSize = 256 << 10
)

var errSilent = fmt.Errorf("nothing came from it for %v: %w", maxSilence, os.ErrDeadlineExceeded)

// A socket is the connection under TLS. Once its link is up it times reads, and buffers what TLS writes until flush. So many
// records share a write, and TLS never waits for the network with its writer's lock held.
type socket struct {
	net.Conn
	linked bool // the handshake is over
	failed bool // the network failed during the handshake

	mu      sync.Mutex // TLS's reader may write too: an alert
	records []byte     // from the pool, and nil while idle
}

func (s *socket) Read(p []byte) (int, error) {
	if !s.linked {
		n, err := s.Conn.Read(p)
		s.failed = s.failed || err != nil
		return n, err
	}
	// A deadline that passed while this process was paused fails a read though bytes are waiting.
	// So the peer is silent only if a further, short read also fails, and does so on time.
	for wait := maxSilence - finalWait; ; wait = finalWait {
		began := time.Now()
		if err := s.SetReadDeadline(began.Add(wait)); err != nil {
			return 0, err
		}
		n, err := s.Conn.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if wait == finalWait && time.Since(began) < 2*finalWait {
			return 0, errSilent
		}
	}
}

func (s *socket) Write(p []byte) (int, error) {
	if !s.linked {
		n, err := s.Conn.Write(p)
		s.failed = s.failed || err != nil
		return n, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = pool.Get(2 * writeSize)[:0]
	}
	s.records = append(s.records, p...)
	return len(p), nil
}

// flush writes what has been buffered, if that is at least so many bytes.
func (s *socket) flush(atLeast int) error {
	s.mu.Lock()
	records := s.records
	if len(records) < atLeast {
		s.mu.Unlock()
		return nil
	}
	s.records = nil
	s.mu.Unlock()
	_, err := s.Conn.Write(records)
	pool.Put(records)
	return err
}

// takesDirectWrites says that the socket is the system's, and that nothing is left over from an earlier write.
func (s *socket) takesDirectWrites() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, tcp := s.Conn.(*net.TCPConn)
	return tcp && s.records == nil
}

// flushWithoutWaiting writes as much as the socket takes at once, and says whether that was all. The next flush meets any error again.
func (s *socket) flushWithoutWaiting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	raw, err := s.Conn.(*net.TCPConn).SyscallConn()
	if err != nil || len(s.records) == 0 {
		return err == nil
	}
	written := 0
	_ = raw.Write(func(fd uintptr) (done bool) {
		written, _ = syscall.Write(int(fd), s.records)
		return true
	})
	if written < len(s.records) {
		s.records = slices.Delete(s.records, 0, max(written, 0))
		return false
	}
	pool.Put(s.records)
	s.records = nil
	return true
}
