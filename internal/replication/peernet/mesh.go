package peernet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// Options say how a node takes part in a cluster.
type Options struct {
	Network Network // TCP if nil
	// Address is the one to listen on. Advertised, if it is set, is the one that the other nodes dial.
	Address, Advertised string
	Secret              []byte
	Logger              *slog.Logger // nothing is logged if nil
	// Admit is asked about each member of the same cluster that connects. Its error is sent to that peer, whose Open or Call
	// returns it. It may be nil.
	Admit func(Identity) error
}

var (
	errClosed  = fmt.Errorf("this node is stopping: %w", net.ErrClosed)
	errNotPeer = errors.New("it is not among this node's peers")
)

// Mesh is one node's end of the connections between nodes.
type Mesh struct {
	network     Network
	listener    net.Listener // nil in a program that is no node
	advertised  string
	credentials *credentials
	admit       func(Identity) error
	logger      *slog.Logger
	logLimits   [logKinds]rate.Sometimes
	ctx         context.Context // cancelled, under mu, by Close
	cancel      context.CancelFunc
	running     sync.WaitGroup
	accepting   sync.Once
	started     chan struct{} // closed by Start

	mu        sync.RWMutex
	identity  Identity
	peers     map[uint64]string
	services  map[string]func(*Link)
	handlers  map[method]handler
	links     map[*Link]struct{}
	callLinks map[uint64]*callLink
	// incompatible has when each peer was last refused for its protocol version.
	incompatible map[uint64]time.Time
	callers      map[Caller]time.Time
}

// Listen binds the cluster port. Nothing is accepted on it before Start or StartJoining.
func Listen(options Options) (*Mesh, error) {
	m, err := newMesh(options)
	if err != nil {
		return nil, err
	}
	m.listener, err = m.network.Listen(options.Address)
	if err != nil {
		m.cancel()
		return nil, err
	}
	m.advertised = cmp.Or(options.Advertised, m.Addr())
	return m, nil
}

func newMesh(options Options) (*Mesh, error) {
	credentials, err := credentialsOf(options.Secret)
	if err != nil {
		return nil, err
	}
	m := &Mesh{
		network: cmp.Or(options.Network, TCP), credentials: credentials, admit: options.Admit,
		logger:   cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		services: map[string]func(*Link){}, handlers: map[method]handler{}, links: map[*Link]struct{}{}, callLinks: map[uint64]*callLink{},
		incompatible: map[uint64]time.Time{}, callers: map[Caller]time.Time{}, started: make(chan struct{}),
	}
	for kind := range m.logLimits {
		m.logLimits[kind].Interval = 10 * time.Second
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m, nil
}

// Addr returns the address as it was bound.
func (m *Mesh) Addr() string { return m.listener.Addr().String() }

// Advertised returns the address that the other nodes dial.
func (m *Mesh) Advertised() string { return m.advertised }

// SetIdentity says who this node is on the links that are made from now on.
func (m *Mesh) SetIdentity(identity Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.identity = identity
}

func (m *Mesh) self() Identity {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.identity
}

// SetPeers replaces the table of addresses, and breaks the links with the nodes that have left it.
func (m *Mesh) SetPeers(peers map[uint64]string) {
	m.mu.Lock()
	var broken []*Link
	for link := range m.links {
		_, was := m.peers[link.peer.Node]
		if _, is := peers[link.peer.Node]; was && !is && link.otherEnd == nil {
			broken = append(broken, link)
		}
	}
	maps.DeleteFunc(m.callLinks, func(node uint64, _ *callLink) bool { _, is := peers[node]; return !is })
	m.peers = maps.Clone(peers)
	m.mu.Unlock()
	for _, link := range broken {
		link.abort(errNotPeer)
	}
}

// peerAddresses returns a map that is replaced but never changed.
func (m *Mesh) peerAddresses() map[uint64]string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.peers
}

// Serve passes each link that is opened to a service to serve, on a goroutine of its own, and closes the link when that
// returns. Call it before Start.
func (m *Mesh) Serve(service string, serve func(*Link)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.services[service] = serve
}

func (m *Mesh) service(name string) (func(*Link), error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if serve := m.services[name]; serve != nil {
		return serve, nil
	}
	return nil, refusal.New(refusal.Unsupported, "%v has no service %q", m.identity, name)
}

// StartJoining begins to accept connections for a node of no cluster. Once the node has been given one, they wait for Start.
func (m *Mesh) StartJoining() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() == nil {
		m.accepting.Do(func() { m.running.Go(m.acceptAll) })
	}
}

// Start begins to accept connections of every kind.
func (m *Mesh) Start() {
	close(m.started)
	m.StartJoining()
}

func (m *Mesh) awaitStart(ctx context.Context) (started bool) {
	select {
	case <-m.started:
		return true
	case <-ctx.Done():
		return false
	}
}

// Open makes a new link to a node's service; ctx bounds only the making. To this node itself the
// link hands frames over in memory.
func (m *Mesh) Open(ctx context.Context, node uint64, service string) (*Link, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if self := m.self(); self.is(node) {
		return m.openLocal(self, service)
	}
	return m.dialPeer(ctx, hello{Expects: node, Service: service})
}

func (i Identity) is(node uint64) bool { return node != 0 && node == i.Node }

func (m *Mesh) dialPeer(ctx context.Context, h hello) (*Link, error) {
	address, known := m.peerAddresses()[h.Expects]
	if !known {
		return nil, unreachable(fmt.Sprintf("node %d", h.Expects), errNotPeer)
	}
	return m.dial(ctx, address, h)
}

func (m *Mesh) openLocal(self Identity, service string) (*Link, error) {
	serve, err := m.service(service)
	if err != nil {
		return nil, err
	}
	opened, served := newLink(m, self), newLink(m, self)
	opened.otherEnd, served.otherEnd = served, opened
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil, unreachable(self.String(), errClosed)
	}
	m.links[opened], m.links[served] = struct{}{}, struct{}{}
	m.running.Go(func() {
		defer served.Close()
		serve(served)
	})
	return opened, nil
}

// startLink starts a link on a connection whose handshake is over, or else closes the connection.
func (m *Mesh) startLink(s *socket, secured *tls.Conn, peer Identity, mustBePeer bool) (*Link, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var cause error
	if m.ctx.Err() != nil {
		cause = errClosed
	} else if _, is := m.peers[peer.Node]; mustBePeer && !is {
		cause = errNotPeer
	}
	if cause != nil {
		s.Close()
		return nil, unreachable(peer.String(), cause)
	}
	s.linked = true
	delete(m.incompatible, peer.Node)
	link := newLink(m, peer)
	link.stream = &stream{link: link, socket: s, tls: secured, wake: make(chan struct{}, 1)}
	m.links[link] = struct{}{}
	m.running.Go(func() {
		link.stream.run()
		m.forget(link)
	})
	return link, nil
}

func (m *Mesh) forget(links ...*Link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, link := range links {
		delete(m.links, link)
	}
}

// beginWork adds one to m.running, which Close waits for. It reports false if the mesh is closed.
func (m *Mesh) beginWork() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.ctx.Err() != nil {
		return false
	}
	m.running.Add(1)
	return true
}

// untilClosed returns a context that also ends when the mesh closes.
func (m *Mesh) untilClosed(parent context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(m.ctx, func() { cancel(errClosed) })
	if m.ctx.Err() != nil { // AfterFunc would cancel it only a little later
		cancel(errClosed)
	}
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Close closes the port and breaks every link, whatever is unsent. It waits for the serve functions
// and handlers, so none of them may call it.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.cancel()
	links := m.links
	m.links = nil
	m.mu.Unlock()
	if m.listener != nil {
		m.listener.Close()
	}
	for link := range links {
		link.abort(errClosed)
		link.dropReceived()
	}
	m.running.Wait()
}
