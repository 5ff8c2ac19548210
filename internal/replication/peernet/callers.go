package peernet

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// callerFor is how long a caller is remembered. A node that wants this one calls several times in that while.
const callerFor = 5 * time.Second

// A Caller is a node that has the secret and has connected to this one, but is not of this node's cluster.
type Caller struct {
	Identity
	// Address is the one that it advertises.
	Address string
}

// Callers lists those of the last few seconds, by address.
func (m *Mesh) Callers() (callers []Caller) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for caller, at := range m.callers {
		if time.Since(at) < callerFor && !caller.isOf(m.identity.Cluster) {
			callers = append(callers, caller)
		}
	}
	slices.SortFunc(callers, func(a, b Caller) int { return cmp.Compare(a.Address, b.Address) })
	return callers
}

func (m *Mesh) noteCaller(h hello) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.callers, func(_ Caller, at time.Time) bool { return time.Since(at) >= callerFor })
	if !h.From.isOf(m.identity.Cluster) && h.Address != "" { // only a node has one
		m.callers[Caller{h.From, h.Address}] = time.Now()
	}
}

func (i Identity) isOf(cluster string) bool { return cluster != "" && i.Cluster == cluster }
