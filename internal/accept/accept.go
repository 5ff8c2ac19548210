package accept

import (
	"errors"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// spareDescriptors are kept from connections, so that the storage can always open its files.
const spareDescriptors = 100

// open counts the connections of all doors, since descriptors are the process's.
var open atomic.Int64

// A Connection is one that a door has admitted.
type Connection interface {
	// Serve returns once it is over, and its socket closed.
	Serve()
	// Shutdown makes Serve return soon, and does not wait for that.
	Shutdown()
}

// Door has some listeners, and the connections that came by them.
type Door struct {
	logger     *slog.Logger
	capacity   int64
	complaints rate.Sometimes
	running    sync.WaitGroup

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[Connection]struct{} // nil once closed
}

// NewDoor returns a door that has no listener yet.
func NewDoor(logger *slog.Logger) *Door {
	return &Door{logger: logger, capacity: capacity(), complaints: rate.Sometimes{Interval: 10 * time.Second}, connections: map[Connection]struct{}{}}
}

func capacity() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	descriptors := int64(min(limit.Cur, math.MaxInt32))
	return max(descriptors-spareDescriptors, descriptors/2)
}

// Listen admits what a listener accepts, until Close.
func (d *Door) Listen(listener net.Listener, connect func(net.Conn) Connection) {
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
func (d *Door) Admit(socket net.Conn, c Connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.connections == nil {
		socket.Close()
		return
	}
	if open.Add(1) > d.capacity {
		d.complaints.Do(func() {
			d.logger.Error("turning connections away: raise the limit on open files (ulimit -n)",
				"peer", socket.RemoteAddr().String(), "connections", d.capacity)
		})
		open.Add(-1)
		socket.Close()
		return
	}
	d.connections[c] = struct{}{}
	d.running.Go(func() {
		c.Serve()
		open.Add(-1)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.connections, c)
	})
}

// Close stops accepting, shuts every connection down, and waits for them to end.
func (d *Door) Close() (err error) {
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
