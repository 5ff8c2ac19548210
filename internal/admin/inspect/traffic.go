package inspect

import (
	"maps"
	"sync"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/connections"
)

// Traffic is what the clients of some nodes have done.
type Traffic struct {
	// Vhosts and Churn are as [broker.Broker.Totals] returns them.
	Vhosts map[string]counters.Counts
	Churn  connections.Churn
	// Users have what each has open.
	Users map[string]connections.OpenCounts

	// These leave out whatever has had no traffic.
	Exchanges map[ExchangeName]Flow
	Channels  map[ChannelID]counters.Counts
	// Unanswered names the nodes that could not be reached.
	Unanswered []string
}

type (
	// ExchangeName tells an exchange from any other that exists.
	ExchangeName struct{ Vhost, Name string }
	// Flow counts the messages that have entered an exchange, and those that it has passed on.
	Flow struct{ In, Out uint64 }
	// A ChannelID is a channel of the [ClusterConnection] with that token or, with channel zero, the whole connection.
	ChannelID struct {
		Token   uint64
		Channel int
	}
)

// Detail is how much of a Traffic is wanted. Each includes those before it.
type Detail uint8

// The details.
const (
	ByVhost Detail = iota
	ByExchange
	ByChannel
)

// A trafficReport is one node's, since it last started.
type trafficReport struct {
	Node, Boot uint64
	Traffic
}

var trafficCall = broker.NewNodeCall("inspect.traffic", ownTraffic)

// TrafficSums keeps the nodes' last reports, so that no sum falls when a node stops, or leaps when one responds again.
// The zero value is ready for use.
type TrafficSums struct {
	mu     sync.Mutex
	latest map[uint64]*trafficReport
	ended  Traffic // of nodes that have since restarted or left
}

// Sum adds up the traffic of all nodes. One that cannot be reached has nothing open, and its last known counts.
func (h *TrafficSums) Sum(b *broker.Broker, detail Detail) Traffic {
	reports, unanswered := trafficCall.AskAll(b, detail)
	if b.Cluster() == nil {
		return reports[0].Traffic
	}
	sum := Traffic{Users: map[string]connections.OpenCounts{}, Exchanges: map[ExchangeName]Flow{}, Channels: map[ChannelID]counters.Counts{}, Unanswered: unanswered}
	h.mu.Lock()
	defer h.mu.Unlock()
	for node := range h.latest {
		if b.Cluster().Layout().Member(node) == nil && node != b.Cluster().ID() {
			h.end(node)
		}
	}
	for _, r := range reports {
		h.record(r, detail)
		for user, open := range r.Users {
			open.Connections += sum.Users[user].Connections
			open.Channels += sum.Users[user].Channels
			sum.Users[user] = open
		}
	}
	sum.addTotals(&h.ended)
	for _, r := range h.latest {
		sum.addTotals(&r.Traffic)
		if detail >= ByExchange {
			for name, flow := range r.Exchanges {
				sum.Exchanges[name] = Flow{sum.Exchanges[name].In + flow.In, sum.Exchanges[name].Out + flow.Out}
			}
		}
		if detail >= ByChannel {
			maps.Copy(sum.Channels, r.Channels)
		}
	}
	return sum
}

func (h *TrafficSums) record(r trafficReport, detail Detail) {
	switch old := h.latest[r.Node]; {
	case h.latest == nil:
		h.latest = map[uint64]*trafficReport{}
	case old == nil:
	case old.Boot != r.Boot:
		h.end(r.Node)
	case detail < ByExchange:
		r.Exchanges, r.Channels = old.Exchanges, old.Channels
	case detail < ByChannel:
		r.Channels = old.Channels
	}
	h.latest[r.Node] = &r
}

func (h *TrafficSums) end(node uint64) {
	h.ended.addTotals(&h.latest[node].Traffic)
	delete(h.latest, node)
}

func (t *Traffic) addTotals(more *Traffic) {
	if t.Vhosts == nil {
		t.Vhosts = map[string]counters.Counts{}
	}
	for vhost, counts := range more.Vhosts {
		counts.Add(new(t.Vhosts[vhost]))
		t.Vhosts[vhost] = counts
	}
	t.Churn.ConnectionsOpened += more.Churn.ConnectionsOpened
	t.Churn.ConnectionsClosed += more.Churn.ConnectionsClosed
	t.Churn.ChannelsOpened += more.Churn.ChannelsOpened
	t.Churn.ChannelsClosed += more.Churn.ChannelsClosed
	t.Churn.QueuesDeclared += more.Churn.QueuesDeclared
	t.Churn.QueuesCreated += more.Churn.QueuesCreated
	t.Churn.QueuesDeleted += more.Churn.QueuesDeleted
}

func ownTraffic(b *broker.Broker, detail Detail) (r trafficReport) {
	if b.Cluster() != nil {
		r.Node, r.Boot = b.Cluster().ID(), b.Cluster().Boot()
	}
	r.Vhosts, r.Churn = b.Totals()
	r.Users = b.Connections().OpenByUser()
	if detail >= ByExchange {
		r.Exchanges = exchangeFlows(b)
	}
	if detail >= ByChannel {
		r.Channels = channelTraffic(b)
	}
	return r
}

func exchangeFlows(b *broker.Broker) map[ExchangeName]Flow {
	flows := map[ExchangeName]Flow{}
	for _, v := range b.Catalog().Vhosts() {
		for _, x := range b.Catalog().ExchangesIn(v.Name) {
			if flow := (Flow{x.Traffic.In.Load(), x.Traffic.Out.Load()}); flow != (Flow{}) {
				flows[ExchangeName{x.Vhost, x.Name}] = flow
			}
		}
	}
	return flows
}

func channelTraffic(b *broker.Broker) map[ChannelID]counters.Counts {
	channels := map[ChannelID]counters.Counts{}
	for _, s := range b.Connections().List() {
		connection, token := s.Describe(), s.Token()
		channels[ChannelID{Token: token}] = connection.Traffic
		for _, ch := range connection.Channels {
			if ch.Traffic != (counters.Counts{}) {
				channels[ChannelID{token, ch.Number}] = ch.Traffic
			}
		}
	}
	return channels
}
