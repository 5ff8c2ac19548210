package session

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker/connections"
)

// Listed is a protocol's part in showing a connection to operators. Any goroutine may call its methods.
type Listed interface {
	// Describe adds what only the protocol knows, at least its name. If it adds no Channels, each of the session's
	// Deliveries is shown as one, since operators find consumers under channels.
	Describe(*connections.Connection)
	// MessageCountsLocked sums the counts that were given to NewPublishes and NewDeliveries. The output lock is held.
	MessageCountsLocked() counters.Counts
	// Disconnect begins to close the connection, and tells the client why.
	Disconnect(reason string)
}

// Register lists the connection, unless that would pass a limit. From then on it is closed if its user or its vhost is
// deleted, and its consumers are checked again when permissions change.
func (s *Session) Register(protocol Listed) error { return s.Client().Register(handle{s, protocol}) }

// handle implements [connections.Handle].
type handle struct {
	session  *Session
	protocol Listed
}

func (h handle) Close(reason string) { h.protocol.Disconnect(reason) }

func (h handle) Review() { h.session.Review() }

func (h handle) Unsettled(heldFor time.Duration, visit func(connections.Unsettled)) {
	h.session.visitUnsettled(heldFor, visit)
}

func (h handle) Traffic() counters.Counts {
	s := h.session
	s.out.Lock()
	defer s.out.Unlock()
	counts := h.protocol.MessageCountsLocked()
	counts[counters.BytesIn], counts[counters.BytesOut] = s.conn.BytesRead(), s.out.BytesWritten()
	return counts
}

func (h handle) Describe() connections.Connection {
	s, socket := h.session, h.session.conn.Socket()
	described := connections.Connection{
		Name: listener.NameOf(socket), Peer: listener.PeerOf(socket), Opened: s.opened, Blocked: s.blocked.Load(), Traffic: h.Traffic(),
	}
	h.protocol.Describe(&described)
	if described.Channels == nil {
		s.out.Lock()
		all := slices.Clone(s.deliveries)
		s.out.Unlock()
		for _, d := range all {
			described.Channels = append(described.Channels, d.Describe())
		}
	}
	return described
}

// Describe returns the deliveries as operators see them. Any goroutine may call it, without the output lock.
func (d *Deliveries) Describe() connections.Channel {
	described := connections.Channel{Number: int(d.number), Consumers: d.describeConsumers()}
	d.session.out.Lock()
	defer d.session.out.Unlock()
	described.GlobalPrefetch, described.Unacked, described.Traffic = d.Limit(), d.Unsettled(), *d.traffic
	return described
}
