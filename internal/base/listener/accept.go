package listener

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Connection is one that a door has admitted.
type Connection interface {
	// Serve returns once it is over, and its socket closed.
	Serve()
	// Shutdown makes Serve return soon, and does not wait for that.
	Shutdown()
}

// Acceptor has some listeners, and the connections that came by them.
type Acceptor struct {
	logger     *slog.Logger
	quota      *DescriptorQuota
	complaints rate.Sometimes
	running    sync.WaitGroup

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[Connection]struct{} // nil once closed
}

// NewAcceptor returns a door that has no listener yet.
func NewAcceptor(logger *slog.Logger, clustered bool) *Acceptor {
	return &Acceptor{logger: logger, quota: NewDescriptorQuota(logger, clustered), complaints: rate.Sometimes{Interval: 10 * time.Second}, connections: map[Connection]struct{}{}}
}

// Listen admits what a listener accepts, until Close.
func (d *Acceptor) Listen(listener net.Listener, connect func(net.Conn) Connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listeners = append(d.listeners, listener)
	d.running.Go(func() {
		for {
			socket, err := listener.Accept()
			switch {
			case err == nil:
				d.Admit(socket, connect(socket))
			case errors.Is(err, net.ErrClosed):
				return
			default:
				d.complaints.Do(func() { d.logger.Error("cannot accept a connection", "error", err) })
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
}

// Admit serves a connection on a goroutine of its own, or else closes its socket.
func (d *Acceptor) Admit(socket net.Conn, c Connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.connections == nil {
		socket.Close()
		return
	}
	if !d.quota.Enter(socket) {
		d.quota.Leave()
		socket.Close()
		return
	}
	d.connections[c] = struct{}{}
	d.running.Go(func() {
		c.Serve()
		d.quota.Leave()
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.connections, c)
	})
}

// Close stops accepting, shuts every connection down, and waits for them to end.
func (d *Acceptor) Close() (err error) {
	d.mu.Lock()
	for _, listener := range d.listeners {
		err = errors.Join(err, listener.Close())
	}
	for c := range d.connections {
		c.Shutdown()
	}
	d.listeners, d.connections = nil, nil
	d.mu.Unlock()
	d.running.Wait()
	return err
}
