package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// closeWait is how long a node waits for the connections that it has closed to be gone.
const closeWait = time.Second

// A ClusterConnection is a connection to any node, as it was when that node was asked.
type ClusterConnection struct {
	connections.Connection
	Node, User, Vhost string
	// Token tells it from any other in the cluster, and is what its exclusive queues give as their owner.
	Token uint64
	// Alarmed says that its node would block it if it published.
	Alarmed bool
	Held    []HeldDeliveries
}

// HeldDeliveries counts the deliveries from one queue that one consumer, or one channel's gets, have long left
// unsettled.
type HeldDeliveries struct {
	Holder
	Count int64
	Age   time.Duration // of the oldest
	// Busy says that the consumer has settled others meanwhile.
	Busy bool
}

// A Holder is a consumer or, with no Tag, a channel that uses get.
type Holder struct {
	Queue   uint64
	Channel int
	Tag     string
}

// ConnectionQuery says which connections are wanted. A field that is left empty matches any.
type ConnectionQuery struct {
	Vhost, User, Name string
	// HeldFor, if it is set, asks for Held, with the deliveries that have been unsettled for at least so long.
	HeldFor time.Duration
}

type closeRequest struct {
	Tokens map[uint64]bool
	Reason string
}

var (
	connectionsCall = broker.NewNodeCall("inspect.connections", ownConnections)
	closeCall       = broker.NewNodeCall("inspect.close", closeOwnConnections)
)

// Connections describes those of every node that responds, oldest first, and names the nodes that do not.
func Connections(b *broker.Broker, wanted ConnectionQuery) (found []ClusterConnection, unanswered []string) {
	responses, unanswered := connectionsCall.AskAll(b, wanted)
	found = slices.Concat(responses...)
	slices.SortStableFunc(found, func(a, b ClusterConnection) int { return a.Opened.Compare(b.Opened) })
	for _, p := range found {
		for _, ch := range p.Channels {
			for i := range ch.Consumers {
				markIfActive(b, p.Vhost, &ch.Consumers[i])
			}
		}
	}
	return found, unanswered
}

// markIfActive finds out whether a consumer is the single active one, which only its queue's leader knows.
func markIfActive(b *broker.Broker, vhost string, c *connections.Consumer) {
	if q := b.Catalog().Queue(vhost, c.Queue); q != nil && !c.Active && c.RemoteToken != 0 {
		state, _ := b.Inspect(q)
		c.Active = state.ActiveRemote == c.RemoteToken
	}
}

func ownConnections(b *broker.Broker, wanted ConnectionQuery) (found []ClusterConnection) {
	fits := func(wanted, value string) bool { return wanted == "" || wanted == value }
	for _, s := range b.Connections().List() {
		if !fits(wanted.Vhost, s.Vhost) || !fits(wanted.User, s.User) {
			continue
		}
		p := ClusterConnection{Connection: s.Describe(), Node: b.Options().Name, User: s.User, Vhost: s.Vhost, Token: s.Token(), Alarmed: b.Alarms().Current() != nil || b.CheckLease() != nil}
		if wanted.HeldFor > 0 {
			p.Held = heldDeliveries(s, wanted.HeldFor)
		}
		if fits(wanted.Name, p.Name) {
			found = append(found, p)
		}
	}
	return found
}

func heldDeliveries(s *connections.Entry, heldFor time.Duration) (held []HeldDeliveries) {
	var consumers []*shard.Consumer
	places, at := map[Holder]int{}, 0
	s.Unsettled(heldFor, func(u connections.Unsettled) {
		queue, _ := u.Receipt.Location()
		if who := (Holder{queue, u.Channel, u.Consumer}); held == nil || who != held[at].Holder {
			var known bool
			at, known = places[who]
			if !known {
				at, places[who] = len(held), len(held)
				held, consumers = append(held, HeldDeliveries{Holder: who, Age: time.Since(u.Since)}), append(consumers, u.Receipt.Consumer())
			}
		}
		held[at].Count++
	})
	for i, c := range consumers {
		held[i].Busy = time.Since(time.UnixMilli(c.LastSettled())) <= heldFor
	}
	slices.SortFunc(held, func(a, b HeldDeliveries) int {
		return cmp.Or(a.Channel-b.Channel, cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Queue, b.Queue))
	})
	return held
}

// CloseConnections closes the connections that have those tokens, on whichever nodes, and waits a moment for them to be gone.
func CloseConnections(b *broker.Broker, tokens map[uint64]bool, reason string) {
	if len(tokens) > 0 {
		closeCall.AskAll(b, closeRequest{tokens, reason})
	}
}

func closeOwnConnections(b *broker.Broker, d closeRequest) (gone bool) {
	closing := slices.DeleteFunc(b.Connections().List(), func(s *connections.Entry) bool { return !d.Tokens[s.Token()] })
	for _, s := range closing {
		s.Close(d.Reason)
	}
	timeout, cancel := context.WithTimeout(b.Context(), closeWait)
	defer cancel()
	for _, s := range closing {
		select {
		case <-s.Gone:
		case <-timeout.Done():
			return false
		}
	}
	return true
}
