package node

import (
	"sync"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/config"
)

// A maintenanceSwitch closes the ports of clients and opens them again. They are really closed, since that is all that a load
// balancer's or an orchestrator's TCP probe can see.
type maintenanceSwitch struct {
	node    *Node
	wanted  []config.Listener // in the order of the node's listeners
	servers []server

	mu      sync.Mutex
	retired bool // the node is stopping
}

func (m *maintenanceSwitch) set(on bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch core := m.node.core; {
	case m.retired:
		return refusal.New(refusal.Unavailable, "the node is stopping")
	case on == core.UnderMaintenance():
	case on:
		core.SetMaintenance(true)
		for _, s := range m.servers {
			if s.stopListening != nil {
				s.stopListening()
			}
		}
	default:
		reopened, err := m.reopen()
		if err != nil {
			return refusal.New(refusal.Unavailable, "the node stays under maintenance: %v", err)
		}
		core.SetMaintenance(false)
		for _, l := range reopened {
			serverOf(m.servers, l).serve(l)
		}
	}
	return nil
}

// reopen opens all of the clients' ports, or none. Each gets the address that it had, even if the system chose that.
func (m *maintenanceSwitch) reopen() (reopened []listener, _ error) {
	for i, old := range m.node.listeners {
		if serverOf(m.servers, old).stopListening == nil {
			continue
		}
		wanted := m.wanted[i]
		wanted.Addr = old.Addr().String()
		l, err := m.node.listenFor(wanted)
		if err != nil {
			for _, l := range reopened {
				l.Close()
			}
			return nil, err
		}
		reopened = append(reopened, l)
	}
	return reopened, nil
}

// retire keeps any port from being opened while the servers are closed.
func (m *maintenanceSwitch) retire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retired = true
}
