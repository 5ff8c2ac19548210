package amqp091

import (
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Server serves AMQP on any number of listeners, with or without TLS.
type Server struct {
	broker     *broker.Broker
	options    Options
	properties fieldtable.Table
	warnings   rate.Sometimes
	acceptor   *listener.Acceptor
	adopted    atomic.Uint64
}

// NewServer returns a server that has no listener yet.
func NewServer(b *broker.Broker, options Options) *Server {
	return &Server{
		broker: b, options: options, properties: serverProperties(options.Version),
		warnings: rate.Sometimes{Interval: 10 * time.Second}, acceptor: listener.NewAcceptor(options.Logger, b.Cluster() != nil),
	}
}

// Serve accepts clients from a listener until Close.
func (s *Server) Serve(l net.Listener) {
	s.acceptor.Listen(l, func(socket net.Conn) listener.Connection { return newConnection(s, socket) })
}

// Adopt serves a socket for a principal who has logged in by another protocol. The client must choose EXTERNAL.
func (s *Server) Adopt(socket net.Conn, who catalog.Principal) {
	c := newConnection(s, socket)
	c.adoptedAs = &who
	if socket.RemoteAddr().Network() == "unix" {
		c.name = fmt.Sprintf("local:%d -> %s", s.adopted.Add(1), s.broker.Options().Name) // such a peer has no address
	}
	s.acceptor.Admit(socket, c)
}

// StopListening closes the listeners that Serve has been given so far.
func (s *Server) StopListening() { s.acceptor.StopListening() }

// Close stops accepting, closes every connection with 320, and waits for them to end.
func (s *Server) Close() error { return s.acceptor.Close() }
