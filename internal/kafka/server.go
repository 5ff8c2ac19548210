package kafka

import (
	"crypto/tls"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/accept"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/kafka/group"
)

// nodeID is the broker's, as clients know it.
const nodeID = 0

// Options configure a Server.
type Options struct {
	Logger *slog.Logger
	Vhost  string
	// HandshakeTimeout is how long a client that needs to log in may take over that.
	HandshakeTimeout time.Duration
}

// Server serves Kafka's protocol on any number of listeners, with or without TLS.
type Server struct {
	broker  *broker.Broker
	options Options
	door    *accept.Door
	groups  *group.Coordinator
}

// NewServer returns a server that has no listener yet.
func NewServer(b *broker.Broker, options Options) *Server {
	return &Server{broker: b, options: options, door: accept.NewDoor(options.Logger), groups: group.NewCoordinator()}
}

// Serve accepts clients from a listener until Close. advertised is the host and port at which they
// are told to find the broker. Where either is empty, each is told the one by which it came.
func (s *Server) Serve(listener net.Listener, advertised string) {
	s.door.Listen(listener, func(socket net.Conn) accept.Connection { return newConnection(s, socket, advertised) })
}

// Close stops accepting, answers what is on its way to the disk, and closes every connection.
func (s *Server) Close() error {
	defer s.groups.Close()
	return s.door.Close()
}

// address is where the client is told to find the broker.
func (c *connection) address() (host string, port int32) {
	host, number, _ := net.SplitHostPort(c.advertised)
	ownHost, ownNumber, _ := net.SplitHostPort(c.socket.LocalAddr().String())
	if state := c.tlsState(); host == "" && state != nil {
		host = state.ServerName // which the certificate is for
	}
	if host == "" {
		host = ownHost
	}
	if number == "" {
		number = ownNumber
	}
	n, _ := strconv.ParseUint(number, 10, 16) // the settings have been checked
	return host, int32(n)
}

func (c *connection) tlsState() *tls.ConnectionState {
	if secure, ok := c.socket.(*tls.Conn); ok {
		return new(secure.ConnectionState())
	}
	return nil
}
