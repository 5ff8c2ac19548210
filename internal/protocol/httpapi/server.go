package httpapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/metrics"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Server serves the API on any number of listeners, with or without TLS.
type Server struct {
	broker  *broker.Broker
	options Options
	logger  *slog.Logger
	routes  router
	metrics *metrics.Handler
	console http.Handler
	// consoleRoutes are the routes that shadow no name.
	consoleRoutes router
	started       time.Time
	// totals has the node and the vhosts, apart from the other objects, so that many busy queues do not shorten their history.
	totals, objects history
	traffic         inspect.TrafficSums

	closing     context.Context
	stop        context.CancelFunc
	running     sync.WaitGroup
	rebalancing atomic.Bool   // see beginRebalance
	loading     chan struct{} // see loadMessages

	mu      sync.Mutex
	servers []*http.Server
}

// A listenerKind says how a request came.
type listenerKind uint8

const (
	viaPublicPort  listenerKind = iota
	viaOwnerSocket              // needs no login, since only the owner can open it
	viaMetricsPort              // needs no login, and leads only to the metrics
	viaConsole                  // no listener: the console, for a user who has logged in
)

// NewServer returns a server that has no listener yet.
func NewServer(b *broker.Broker, options Options) *Server {
	options.MaxBody = cmp.Or(options.MaxBody, defaultMaxBody)
	options.PathPrefix = strings.Trim(options.PathPrefix, "/")
	if options.PathPrefix != "" {
		options.PathPrefix = "/" + options.PathPrefix
	}
	s := &Server{broker: b, options: options, logger: options.Logger, routes: newRouter(allRoutes), started: time.Now()}
	s.consoleRoutes, s.loading = s.routes.withoutShadowing(), make(chan struct{}, 1)
	s.metrics = metrics.NewHandler(b, metrics.Options{Version: options.Version, PerObject: options.MetricsPerObject, KafkaVhost: options.KafkaVhost})
	s.closing, s.stop = context.WithCancel(context.Background())
	s.running.Go(s.sampleUntilClosed)
	s.running.Go(func() {
		<-s.closing.Done()
		s.metrics.Close()
	})
	inspect.ServeNodeDescription(b, s.describeForPeer)
	return s
}

// Serve accepts clients, who must log in, from a listener until Close.
func (s *Server) Serve(listener net.Listener) { s.serve(listener, viaPublicPort) }

// ServeOwner is Serve for the data directory's socket. Whoever can open it acts as catalog.Owner.
func (s *Server) ServeOwner(listener net.Listener) { s.serve(listener, viaOwnerSocket) }

// ServeMetrics is Serve for a port that has only the metrics, and asks for no login.
func (s *Server) ServeMetrics(listener net.Listener) { s.serve(listener, viaMetricsPort) }

func (s *Server) serve(listener net.Listener, by listenerKind) {
	port := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handle(w, r, by) }),
		BaseContext:       func(net.Listener) context.Context { return s.closing },
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ConnState: s.limitConnections(by),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers = append(s.servers, port)
	s.running.Go(func() {
		if err := port.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.logger.Error("no longer accepting HTTP clients", "address", listener.Addr(), "error", err)
		}
	})
}

// limitConnections closes new connections while the listener has maxConnections, or the node's listeners have used up their
// quota of file descriptors. The owner's socket is exempt from that quota.
func (s *Server) limitConnections(by listenerKind) func(net.Conn, http.ConnState) {
	var open atomic.Int64
	quota := listener.NewDescriptorQuota(s.logger, s.broker.Cluster() != nil)
	warnings := rate.Sometimes{Interval: 10 * time.Second}
	return func(socket net.Conn, state http.ConnState) {
		switch state {
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
			quota.Leave()
		case http.StateNew:
			fits := quota.Enter(socket) || by == viaOwnerSocket
			if open.Add(1) > maxConnections {
				fits = false
				warnings.Do(func() {
					s.logger.Warn("turning HTTP connections away", "peer", socket.RemoteAddr(), "limit", maxConnections)
				})
			}
			if !fits {
				socket.Close()
			}
		default:
		}
	}
}

// Close stops accepting, lets the replies that are under way finish, and closes every connection
// but those that were handed to Tunnel.
func (s *Server) Close() (err error) {
	s.stop()
	s.mu.Lock()
	ports := s.servers
	s.servers = nil
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for _, port := range ports {
		if port.Shutdown(ctx) != nil {
			err = errors.Join(err, port.Close())
		}
	}
	s.running.Wait()
	return err
}

func (s *Server) handle(w http.ResponseWriter, raw *http.Request, by listenerKind) {
	r := newRequest(s, w, raw.WithContext(raw.Context())) // a copy, since the server looks at the type of its own one's body
	body := &reservingBody{ReadCloser: r.Body, request: r}
	r.Body = body
	defer func() { body.reservation.Release() }()
	if by != viaPublicPort || !r.servePage() {
		r.reply(r.dispatch(by))
	}
}

func (r *request) dispatch(by listenerKind) (any, error) {
	// EscapedPath alone would turn %2F into a slash if any other byte were left unescaped.
	path := cmp.Or(r.URL.RawPath, r.URL.EscapedPath())
	if by == viaPublicPort {
		var prefixed bool
		path, prefixed = strings.CutPrefix(path, r.server.options.PathPrefix+"/")
		if !prefixed {
			return nil, errNotFound
		}
	}
	routes := r.server.routes
	if by == viaConsole {
		routes = r.server.consoleRoutes
	}
	found, allowed := routes.find(r.Request, path)
	if allowed == nil || by == viaMetricsPort && !strings.HasPrefix(path, "/metrics") {
		return nil, errNotFound
	}
	if err := r.checkOrigin(allowed); err != nil {
		return nil, err
	}
	if found == nil {
		r.w.Header().Set("Allow", strings.Join(allowed, ", "))
		if r.Method == http.MethodOptions {
			return status(http.StatusOK), nil
		}
		return nil, &failure{http.StatusMethodNotAllowed, "method_not_allowed", "this path takes " + strings.Join(allowed, ", ")}
	}
	return r.consistently(found, by, func() (any, error) { return r.serveRoute(found, by) })
}

// serveRoute logs the caller in, authorises them, and runs the route's handler.
func (r *request) serveRoute(found *route, by listenerKind) (any, error) {
	if by == viaOwnerSocket || by == viaMetricsPort {
		r.caller.Principal = catalog.Owner
		r.caller.Origin.Protocol = audit.Socket
	} else if found.needs != anyone {
		if err := r.logIn(); err != nil {
			return nil, err
		}
	}
	if err := r.authorise(found.needs); err != nil {
		return nil, err
	}
	if err := r.readURL(); err != nil {
		return nil, err
	}
	return found.handle(r)
}
