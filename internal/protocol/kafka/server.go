package kafka

import (
	"cmp"
	"context"
	"crypto/x509"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
)

// Options configure a Server.
type Options struct {
	Logger *slog.Logger
	Vhost  string
	// HandshakeTimeout is how long a client that needs to log in may take over that.
	HandshakeTimeout time.Duration
	// CertificateUser, unless it is nil, names the user of a client that has a verified certificate and uses no SASL.
	CertificateUser func(*x509.Certificate) string
	// AnonymousUser, unless it is empty, is the user of a client that gives no credentials.
	AnonymousUser string
	// AutoCreateTopics creates a missing topic for a client that asks for that with its metadata.
	AutoCreateTopics bool
	// Partitions is for a topic whose client names no number. Zero stands for one.
	Partitions int
	// MaxTransactionTimeout is the longest that a producer may ask for. Zero stands for Kafka's 15 minutes.
	MaxTransactionTimeout time.Duration
	// ConsumerSessionTimeout is how long a member of the consumer protocol may be silent. Zero stands for Kafka's 45 s.
	ConsumerSessionTimeout time.Duration
}

// Server serves Kafka's protocol on any number of listeners, with or without TLS.
type Server struct {
	broker   *broker.Broker
	options  Options
	acceptor *listener.Acceptor
	groups   *group.Coordinator
	creating sync.Mutex // held while a topic is created by use

	fetchSessions sessionCache

	// In a cluster.
	hung       hungNodes
	announced  sync.Map // this node's addresses, by the name of the attribute
	ended      sync.Map // the members that refuse connections
	listening  atomic.Bool
	warnings   rate.Sometimes
	reviewer   sync.WaitGroup
	endReviews context.CancelFunc
}

// NewServer returns a server that has no listener yet.
func NewServer(b *broker.Broker, options Options) *Server {
	s := &Server{
		broker: b, options: options, acceptor: listener.NewAcceptor(options.Logger, b.Cluster() != nil),
		warnings: rate.Sometimes{Interval: time.Minute},
	}
	s.groups = group.NewCoordinator(s.storeOf, groupCatalog{s})
	s.hung.renew()
	b.SetGroupCoordinator(liveGroups{s})
	var ctx context.Context
	ctx, s.endReviews = context.WithCancel(context.Background())
	if b.Cluster() == nil {
		s.reviewGroups(nil, 0)
	} else {
		s.reviewer.Go(func() { s.keepReviewingGroups(ctx) })
		s.reviewer.Go(func() { s.watchForHungNodes(ctx) })
	}
	return s
}

// An Endpoint is how clients and the other nodes know a listener.
type Endpoint struct {
	// Name, which may be empty, pairs it with listeners of other nodes.
	Name string
	// Advertised is the host and port at which its clients are told to find the broker. Where either is empty, each is told
	// the one by which it came or, in a cluster, the listener's.
	Advertised string
	// Secure says that it has TLS.
	Secure bool
}

// Serve accepts clients from a listener until Close.
func (s *Server) Serve(l net.Listener, endpoint Endpoint) {
	s.listening.Store(true)
	s.announce(l.Addr(), endpoint)
	s.acceptor.Listen(l, func(socket net.Conn) listener.Connection { return newConnection(s, socket, endpoint) })
}

// StopListening closes the listeners that Serve has been given so far.
func (s *Server) StopListening() { s.acceptor.StopListening() }

// Close stops accepting, responds to what is on its way to the disk, and closes every connection.
func (s *Server) Close() error {
	defer s.groups.Close()
	s.endReviews()
	s.reviewer.Wait()
	return s.acceptor.Close()
}

// address is where the client is told to find a lone node.
func (c *connection) address() (host string, port int32) {
	host, number, _ := net.SplitHostPort(c.endpoint.Advertised)
	ownHost, ownNumber, _ := net.SplitHostPort(c.socket.LocalAddr().String())
	if state := listener.PeerOf(c.socket).TLS; state != nil {
		host = cmp.Or(host, state.ServerName) // which the certificate is for
	}
	n, _ := strconv.ParseUint(cmp.Or(number, ownNumber), 10, 16) // the settings have been checked
	return cmp.Or(host, ownHost), int32(n)
}
