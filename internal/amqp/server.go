package amqp

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/wire"
)

// Server serves AMQP on any number of listeners, with or without TLS.
type Server struct {
	broker     *broker.Broker
	options    Options
	logger     *slog.Logger
	properties wire.Table
	capacity   int
	complaints rate.Sometimes

	running sync.WaitGroup
	adopted atomic.Uint64

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*connection]struct{} // nil once closed
}

// NewServer returns a server that has no listener yet.
func NewServer(b *broker.Broker, options Options) *Server {
	return &Server{
		broker: b, options: options, logger: options.Logger, properties: serverProperties(options.Version),
		capacity: connectionCapacity(), complaints: rate.Sometimes{Interval: 10 * time.Second},
		connections: map[*connection]struct{}{},
	}
}

// Serve accepts clients from a listener until Close.
func (s *Server) Serve(listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.running.Go(func() { s.accept(listener) })
}

// Adopt serves a socket on which another door has already authenticated a user, who may be the
// catalog's Owner. The client logs in with External.
func (s *Server) Adopt(socket net.Conn, user string) {
	c := newConnection(s, socket)
	if c.vouchedFor = &user; socket.RemoteAddr().Network() == "unix" {
		c.name = fmt.Sprintf("local:%d -> %s", s.adopted.Add(1), s.broker.Options().Name) // such a peer has no address
	}
	s.admit(c)
}

func connectionCapacity() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	descriptors := int(min(limit.Cur, math.MaxInt32))
	return max(descriptors-spareDescriptors, descriptors/2)
}

func (s *Server) accept(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.admit(newConnection(s, socket))
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.complaints.Do(func() { s.logger.Error("cannot accept a connection", "error", err) })
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (s *Server) admit(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connections == nil {
		c.socket.Close()
		return
	}
	if len(s.connections) >= s.capacity {
		s.complaints.Do(func() {
			s.logger.Error("turning connections away: raise the limit on open files (ulimit -n)",
				"peer", c.peer(), "connections", len(s.connections))
		})
		c.socket.Close()
		return
	}
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
	})
}

// Close stops accepting, closes every connection with 320, and waits for them to end.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	for _, listener := range s.listeners {
		err = errors.Join(err, listener.Close())
	}
	for c := range s.connections {
		c.interrupt(errShutdown)
	}
	s.listeners, s.connections = nil, nil
	s.mu.Unlock()
	s.running.Wait()
	return err
}
