package peernet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

const (
	dialTimeout     = time.Second
	acceptTimeout   = 5 * time.Second
	incompatibleFor = 5 * time.Second
)

var errDialTimeout = fmt.Errorf("no answer in %v: %w", dialTimeout, os.ErrDeadlineExceeded)

// dial makes a link to the node at an address.
func (m *Mesh) dial(caller context.Context, address string, h hello) (*Link, error) {
	ctx, release := m.untilClosed(caller)
	defer release()
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, errDialTimeout)
	defer cancel()
	who := "the node at " + address
	if h.Purpose != forJoining {
		who = fmt.Sprintf("node %d at %s", h.Expects, address)
	}
	failed := func(err error) error {
		if caller.Err() != nil {
			return caller.Err()
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return unreachable(who, err)
	}

	conn, err := m.network.Dial(ctx, address)
	if err != nil {
		return nil, failed(err)
	}
	s := &socket{Conn: conn}
	secured := tls.Client(s, m.credentials.tls)
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	peer, err := m.dialHandshake(s, secured, address, h)
	if !keep() || s.failed {
		conn.Close()
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("it hung up, so it is stopping or that is no usagi cluster port: %w", err)
		}
		return nil, failed(err)
	}
	if err != nil {
		conn.Close()
		if m.noteOtherVersion(peer, address, err) {
			err = failed(err)
		}
		return nil, err
	}
	return m.startLink(s, secured, peer, h.Purpose != forJoining)
}

func (m *Mesh) dialHandshake(s *socket, secured *tls.Conn, address string, h hello) (Identity, error) {
	switch err := secured.Handshake(); {
	case s.failed:
		return Identity{}, err
	case err != nil || secured.ConnectionState().NegotiatedProtocol != protocolName:
		return Identity{}, refusal.New(refusal.Denied, "%s is no usagi cluster port: give the address that the node there has as --cluster", address)
	case !m.credentials.sharedWith(secured.ConnectionState()):
		return Identity{}, errWrongSecret(address)
	}
	h.From, h.Address = m.self(), m.advertised
	if err := writeGreeting(secured, h); err != nil {
		return Identity{}, err
	}
	response, err := readGreeting[helloReply](secured)
	if err == nil && response.Refused != nil {
		err = response.Refused.err()
	}
	return response.From, err
}

func errWrongSecret(address string) error {
	return refusal.New(refusal.Denied, "the node at %s has a different cluster secret: give every node a copy of the same --cluster-secret-file", address)
}

func (m *Mesh) acceptAll() {
	limiter := newHandshakeLimiter()
	for {
		conn, err := m.listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) {
				return
			}
			m.logLimits[cannotAccept].Do(func() { m.logger.Error("cannot accept a connection from a node", "error", err) })
			time.Sleep(50 * time.Millisecond)
			continue
		}
		release := limiter.acquire(conn)
		m.running.Go(func() {
			link, serve := m.accept(conn)
			release()
			if link != nil {
				defer link.Close()
				serve(link)
			}
		})
	}
}

// A logKind is a kind of line in the log. Each has its own rate limit, so that a port scanner cannot hide a node with the
// wrong secret.
type logKind int

const (
	cannotAccept logKind = iota
	notANode
	wrongSecret
	badGreeting
	wrongVersion
	wrongNode
	logKinds
)

// accept returns the link that a connection becomes and the function that serves it, or else closes the connection.
func (m *Mesh) accept(conn net.Conn) (*Link, func(*Link)) {
	ctx, cancel := context.WithTimeout(m.ctx, acceptTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	s := &socket{Conn: conn}
	secured := tls.Server(s, m.credentials.tls)
	known := m.peerAddresses() // before Admit is asked, lest a node that is removed just after that keep its link
	peer, serve := m.acceptHandshake(ctx, s, secured)
	if !keep() || serve == nil {
		conn.Close()
		return nil, nil
	}
	_, wasPeer := known[peer.Node]
	link, _ := m.startLink(s, secured, peer, wasPeer) // the peer sees the connection close
	return link, serve
}

// acceptHandshake is the acceptor's half of the handshake. If that fails, the function that it returns is nil.
func (m *Mesh) acceptHandshake(ctx context.Context, s *socket, secured *tls.Conn) (Identity, func(*Link)) {
	address := s.RemoteAddr().String()
	logRefusal := func(kind logKind, reason error) {
		m.logLimits[kind].Do(func() {
			m.logger.Warn("refused a connection to the cluster port", "peer", address, "reason", reason.Error())
		})
	}
	switch err := secured.Handshake(); {
	case s.failed: // a health check, or a node that gave up
		return Identity{}, nil
	case err != nil || secured.ConnectionState().NegotiatedProtocol != protocolName:
		logRefusal(notANode, errors.New("it is no usagi node, and this port is only for the nodes of a cluster"))
		return Identity{}, nil
	case !m.credentials.sharedWith(secured.ConnectionState()):
		logRefusal(wrongSecret, errWrongSecret(address))
		return Identity{}, nil
	}

	var serve func(*Link)
	h, err := readGreeting[hello](secured)
	response := helloReply{From: m.self()}
	if s.failed || response.From.Cluster != "" && !m.awaitStart(ctx) {
		return Identity{}, nil
	}
	if m.noteOtherVersion(h.From, address, err) {
		_ = writeGreeting(secured, response) // its version tells the peer why
		return Identity{}, nil
	}
	if err != nil {
		logRefusal(badGreeting, err)
	} else {
		m.noteCaller(h)
		serve, err = m.chooseServer(h, response.From)
		if err != nil && !refusal.Is(err, refusal.Unavailable) { // as when a founder is called by one that was quicker
			logRefusal(wrongNode, err)
		}
	}
	if err != nil {
		response.Refused = new(failureOf(err))
	}
	if writeGreeting(secured, response) != nil {
		serve = nil
	}
	return h.From, serve
}

// noteOtherVersion reports whether a greeting failed with a versionError. If so it logs that, and records it for
// [Mesh.Incompatible].
func (m *Mesh) noteOtherVersion(peer Identity, address string, err error) bool {
	if _, is := errors.AsType[versionError](err); !is {
		return false
	}
	m.logLimits[wrongVersion].Do(func() {
		m.logger.Error("refused a node of an incompatible release", "node", peer.Name, "peer", address, "reason", err.Error())
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.peers[peer.Node]; known && peer.Cluster == m.identity.Cluster {
		m.incompatible[peer.Node] = time.Now()
	}
	return true
}

// Incompatible reports whether a peer was refused for its protocol version in the last few seconds, with no link
// made since. A running node is refused far more often than that, since it keeps asking for a lease.
func (m *Mesh) Incompatible(node uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return time.Since(m.incompatible[node]) < incompatibleFor
}

// chooseServer returns the function that is to serve the sender of a hello, or the reason to refuse it.
func (m *Mesh) chooseServer(h hello, self Identity) (func(*Link), error) {
	if err := h.check(self); err != nil {
		return nil, err
	}
	if m.admit != nil && h.From.isOf(self.Cluster) {
		if err := m.admit(h.From); err != nil {
			return nil, err
		}
	}
	if h.Purpose == forService {
		return m.service(h.Service)
	}
	return func(link *Link) { m.serveCalls(link, h.Purpose) }, nil
}
