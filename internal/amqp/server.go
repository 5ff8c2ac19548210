package amqp

import (
	"errors"
	"log/slog"
	"math"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/wire"
)

// Server serves AMQP on one listener.
type Server struct {
	listener   net.Listener
	broker     *broker.Broker
	logger     *slog.Logger
	properties wire.Table
	capacity   int
	complaints rate.Sometimes

	accepting chan struct{} // closed when accept has returned
	serving   sync.WaitGroup

	mu          sync.Mutex
	connections map[*connection]struct{}
}

// Serve accepts clients until Close. version is the release that they are told about.
func Serve(listener net.Listener, b *broker.Broker, logger *slog.Logger, version string) *Server {
	s := &Server{
		listener: listener, broker: b, logger: logger, properties: serverProperties(version),
		capacity: connectionCapacity(), complaints: rate.Sometimes{Interval: 10 * time.Second},
		accepting: make(chan struct{}), connections: map[*connection]struct{}{},
	}
	go s.accept()
	return s
}

func connectionCapacity() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	descriptors := int(min(limit.Cur, math.MaxInt32))
	return max(descriptors-spareDescriptors, descriptors/2)
}

func (s *Server) accept() {
	defer close(s.accepting)
	for {
		socket, err := s.listener.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.complaints.Do(func() { s.logger.Error("cannot accept a connection", "error", err) })
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.connections) >= s.capacity {
		s.complaints.Do(func() {
			s.logger.Error("turning connections away: raise the limit on open files (ulimit -n)",
				"peer", socket.RemoteAddr().String(), "connections", len(s.connections))
		})
		socket.Close()
		return
	}
	c := newConnection(s, socket)
	s.connections[c] = struct{}{}
	s.serving.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
	})
}

// Close stops accepting, closes every connection with 320, and waits for them to end.
func (s *Server) Close() error {
	err := s.listener.Close()
	<-s.accepting
	s.mu.Lock()
	for c := range s.connections {
		c.interrupt(errShutdown)
	}
	s.mu.Unlock()
	s.serving.Wait()
	return err
}
