package httpapi

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	defaultMaxBody = 20 << 20
	// maxDefinitions bounds an import, which only an administrator can send.
	maxDefinitions = 128 << 20
	// maxValues bounds any other body, of which each value takes many times its bytes. No frame of AMQP holds more.
	maxValues = 150_000
	maxHeader = 64 << 10
	// maxConnections is for each listener.
	maxConnections = 1024

	headerTimeout = 10 * time.Second
	// stallTimeout is how long a client may take to send or to read each stallUnit bytes of a body or a reply.
	stallTimeout = 30 * time.Second
	stallUnit    = 64 << 10
	idleTimeout  = 2 * time.Minute
	// closeTimeout is how long Close waits for the replies that are under way.
	closeTimeout = 2 * time.Second
)

// Options configure a Server. Only Logger is required.
type Options struct {
	Logger  *slog.Logger
	Version string // usagi's own
	// Listeners are all of the node's, for the overview and the health checks.
	Listeners []Listener
	// ClusterSize is the number of nodes that the cluster is to have, if one has been asked for.
	ClusterSize int
	// KafkaVhost is the one whose topics Kafka's clients see, if some listener is theirs.
	KafkaVhost string
	// Tunnel takes over a socket on which a user who has logged in here now speaks AMQP.
	Tunnel func(conn net.Conn, who catalog.Principal)
	// ShovelBacklog is shovel.Supervisor.Backlog. Without it, no backlog is known.
	ShovelBacklog func(ctx context.Context, s catalog.Shovel, pending int, since time.Time) (backlog int, known bool)
	// Shutdown begins to stop the node.
	Shutdown func()
	// Reset begins to restart the node without its data, and Join as a member of another's cluster, unless it is one. Both are
	// set, or neither.
	Reset func() error
	Join  func(ctx context.Context, node string) (restarting bool, _ error)
	// SetMaintenance closes or opens the ports of clients, and tells the broker.
	SetMaintenance func(on bool) error
	// SetLogLevel changes the least that the node logs.
	SetLogLevel func(slog.Level)

	// MetricsPerObject makes /metrics the same as /metrics/per-object.
	MetricsPerObject bool

	// PathPrefix comes before every path, except on the owner's socket and the metrics port.
	PathPrefix string
	// CORSOrigins are the sites whose pages may call the API. "*" is any site, but then only with a
	// login that the page itself supplies. CORSMaxAge is how long a browser may remember that.
	CORSOrigins []string
	CORSMaxAge  time.Duration
	// Headers are added to every reply, such as Strict-Transport-Security.
	Headers http.Header
	// MaxBody is the most bytes in a request, other than an import of definitions: 20 MiB if zero.
	MaxBody int64
}

// Listener describes one of the node's ports.
type Listener struct {
	Protocol *config.Protocol
	Addr     net.Addr
	TLS      bool
	// Certificates, if set, returns those that the listener currently presents, for the check of their expiry.
	Certificates func() []*x509.Certificate
}
