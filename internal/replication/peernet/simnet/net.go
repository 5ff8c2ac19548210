package simnet

import (
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

const (
	minDelay = 50 * time.Microsecond
	maxDelay = time.Millisecond
)

// A route is one direction between two hosts.
type route struct{ from, to string }

// Net is some hosts and what lies between them.
type Net struct {
	seed uint64

	mu       sync.Mutex
	changed  sync.Cond        // of the hosts or of what is cut
	hosts    map[string]*host // those that are on
	cut      map[route]bool
	isolated map[string]bool
	names    map[string][]string
	delays   map[route]*rand.Rand
	conns    map[*conn]struct{} // both ends, until both are gone
	sentTo   map[string]int     // bytes, by host
}

// New returns a network with no hosts.
func New(seed uint64) *Net {
	n := &Net{
		seed: seed, hosts: map[string]*host{}, cut: map[route]bool{}, isolated: map[string]bool{},
		names: map[string][]string{}, delays: map[route]*rand.Rand{}, conns: map[*conn]struct{}{}, sentTo: map[string]int{},
	}
	n.changed.L = &n.mu
	return n
}

// TakeSentTo returns how many bytes have been sent to a host since it was last asked.
func (n *Net) TakeSentTo(name string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer delete(n.sentTo, name)
	return n.sentTo[name]
}

// SetName has a name stand for some hosts, as in DNS. Only LookupHost knows it.
func (n *Net) SetName(name string, hosts ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[name] = hosts
}

// Host returns the network as a host sees it, and boots that host if it is not on. Its addresses
// are "name:port". A boot resets the connections that peers still hold to an earlier one.
func (n *Net) Host(name string) peernet.Network {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		n.hosts[name] = &host{net: n, name: name, listeners: map[int]*listener{}}
		for c := range n.conns {
			if c.host.name == name {
				c.send(segment{reset: true})
			}
		}
		n.flow()
	}
	return n.hosts[name]
}

// Cut stalls the bytes that go from one host to another, and dials either way, until Heal.
func (n *Net) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[route{from, to}] = true
}

// Isolate cuts a host off from all others in both directions, until Heal.
func (n *Net) Isolate(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated[name] = true
}

// Heal undoes every Cut and Isolate. What was stalled goes on.
func (n *Net) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cut)
	clear(n.isolated)
	n.flow()
}

// Reset breaks the connections between two hosts at both ends, and drops what has not been read.
func (n *Net) Reset(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if r := c.route(); r == (route{a, b}) || r == (route{b, a}) {
			c.vanish(syscall.ECONNRESET)
		}
	}
}

// PowerOff makes a host's listeners and connections vanish, with what they had yet to deliver. Its
// peers are not told. The host's Network fails from now on, even after another boot.
func (n *Net) PowerOff(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.hosts[name]
	if h == nil {
		return
	}
	delete(n.hosts, name)
	for c := range n.conns {
		if c.host == h {
			c.vanish(syscall.ENETDOWN)
		}
	}
	for _, l := range h.listeners {
		l.shut()
	}
	n.changed.Broadcast()
}

func (n *Net) passable(r route) bool {
	apart := r.from != r.to && (n.isolated[r.from] || n.isolated[r.to])
	return n.hosts[r.to] != nil && !n.cut[r] && !apart
}

func (n *Net) flow() {
	for c := range n.conns {
		c.pump()
	}
	n.changed.Broadcast()
}

// delay draws from a source for each route, so that traffic on one does not change another's.
func (n *Net) delay(r route) time.Duration {
	if n.delays[r] == nil {
		hash := fnv.New64a()
		hash.Write([]byte(r.from + ":" + r.to))
		n.delays[r] = rand.New(rand.NewPCG(n.seed, hash.Sum64()))
	}
	return minDelay + time.Duration(n.delays[r].Int64N(int64(maxDelay-minDelay)))
}

// wake returns a function that signals the waiters, for a timer or a context, which do not hold n.mu.
func (n *Net) wake(waiters *sync.Cond) func() {
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		waiters.Broadcast()
	}
}

// waitUntil waits for a signal, but not past a time, unless that is zero.
func (n *Net) waitUntil(waiters *sync.Cond, until time.Time) {
	if !until.IsZero() {
		defer time.AfterFunc(time.Until(until), n.wake(waiters)).Stop()
	}
	waiters.Wait()
}
