package listener

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Connection is a protocol's end of a socket.
type Connection interface {
	// Serve returns once the connection is over, and its socket closed.
	Serve()
	// Shutdown makes Serve return soon, and does not wait for that.
	Shutdown()
}

// An Acceptor accepts connections from some listeners, and serves each until it ends or the Acceptor is closed.
type Acceptor struct {
	logger   *slog.Logger
	quota    *DescriptorQuota
	warnings rate.Sometimes
	running  sync.WaitGroup

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[Connection]struct{} // nil once closed
}

// NewAcceptor returns an Acceptor with no listener yet. A clustered node keeps more descriptors from its clients.
func NewAcceptor(logger *slog.Logger, clustered bool) *Acceptor {
	return &Acceptor{logger: logger, quota: NewDescriptorQuota(logger, clustered), warnings: rate.Sometimes{Interval: 10 * time.Second}, connections: map[Connection]struct{}{}}
}

// Listen admits what a listener accepts, until Close.
func (a *Acceptor) Listen(listener net.Listener, connect func(net.Conn) Connection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = append(a.listeners, listener)
	a.running.Go(func() {
		for {
			socket, err := listener.Accept()
			switch {
			case err == nil:
				a.Admit(socket, connect(socket))
			case errors.Is(err, net.ErrClosed):
				return
			default:
				a.warnings.Do(func() { a.logger.Error("cannot accept a connection", "error", err) })
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
}

// Admit serves a connection on a goroutine of its own, or else closes its socket.
func (a *Acceptor) Admit(socket net.Conn, c Connection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.connections == nil {
		socket.Close()
		return
	}
	if !a.quota.Enter(socket) {
		a.quota.Leave()
		socket.Close()
		return
	}
	a.connections[c] = struct{}{}
	a.running.Go(func() {
		c.Serve()
		a.quota.Leave()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.connections, c)
	})
}

// StopListening closes the listeners, and leaves the connections. Listen may be called again.
func (a *Acceptor) StopListening() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, listener := range a.listeners {
		listener.Close()
	}
	a.listeners = nil
}

// Close stops accepting, shuts every connection down, and waits for them to end.
func (a *Acceptor) Close() (err error) {
	a.mu.Lock()
	for _, listener := range a.listeners {
		err = errors.Join(err, listener.Close())
	}
	for c := range a.connections {
		c.Shutdown()
	}
	a.listeners, a.connections = nil, nil
	a.mu.Unlock()
	a.running.Wait()
	return err
}
