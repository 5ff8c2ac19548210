package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A node that is frozen, or has lost its power or its network, closes no connection. Its partitions soon have other leaders,
// but a client asks for metadata only after an error, which its own timeouts bring after up to a minute. So the other nodes
// give their clients a harmless error: a consumer gets one for a partition, and a producer has its connection closed. The
// metadata that the client then asks for leaves the hung node out, and it gives up the requests that it has sent there.

const (
	hungReview = 100 * time.Millisecond
	// pingTimeout is longer than the nodes' views differ in age, so that none still lists a node by the time that it is found hung.
	pingTimeout = 500 * time.Millisecond
)

var errPrompted = errors.New("the client was made to connect again, so that it learns of a node that hangs")

// hungNodes has a context that ends, and is replaced, whenever a node is found to hang.
type hungNodes struct {
	untilNext atomic.Pointer[context.Context]
	end       context.CancelFunc
}

func (h *hungNodes) next() context.Context { return *h.untilNext.Load() }

func (h *hungNodes) renew() {
	endLast := h.end
	var ctx context.Context
	ctx, h.end = context.WithCancel(context.Background())
	h.untilNext.Store(&ctx)
	if endLast != nil {
		endLast()
	}
}

// watchForHungNodes pings each node once as it drops out of the list of brokers for its silence.
func (s *Server) watchForHungNodes(ctx context.Context) {
	node, pinged := s.broker.Cluster(), map[uint64]bool{}
	for tick := time.Tick(hungReview); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		if !node.Leased() { // its view is out of date
			continue
		}
		view := node.View()
		for _, m := range node.Layout().Members {
			seen, reported := view[m.ID]
			if reported && (seen.Stopped || seen.Silence < listedFor) {
				delete(pinged, m.ID)
			} else if !pinged[m.ID] {
				pinged[m.ID] = true
				s.promptIfHung(ctx, m.ID)
			}
		}
	}
}

func (s *Server) promptIfHung(ctx context.Context, node uint64) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if s.broker.Cluster().Hangs(ctx, node) {
		<-ctx.Done()
		s.hung.renew()
	}
}

// takePrompt reports, once, that a node has been found to hang since the client connected. It leaves alone a client that
// has not named its software, as all have that are recent enough to recover from the error unseen.
func (c *connection) takePrompt() bool {
	if c.untilHung.Err() == nil {
		return false
	}
	c.untilHung = c.server.hung.next()
	return c.info.product != ""
}

// prompt gives one of a fetch's partitions the error that sends a client for metadata.
func (f *fetch) prompt() {
	for _, t := range f.session.topics {
		for _, partition := range t.partitions {
			f.partOf(partition).err = kerr.NotLeaderForPartition
			return
		}
	}
}

// hangUpToPrompt ends a producer's connection, after the responses that it is owed. It sends again, in order, whatever has had
// none. Its further requests are read and dropped for a while, since closing on unread ones is a reset, which could
// destroy those responses on their way.
func (c *connection) hangUpToPrompt() {
	c.responding.Wait()
	c.prompted = true
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite() // if it is broken, the reader says so
	}
	time.AfterFunc(closeTimeout, func() { c.cancel(errPrompted) })
}
