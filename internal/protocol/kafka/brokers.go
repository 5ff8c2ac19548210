package kafka

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// The attributes by which the nodes of a cluster know each other's Kafka listeners.
const (
	// startedAttribute is set once a node has announced whatever listeners it has.
	startedAttribute = "kafka.started"
	vhostAttribute   = "kafka.vhost"
	plainAttribute   = "kafka.tcp"
	secureAttribute  = "kafka.ssl"
)

const (
	// loneBroker is the id of a node that is in no cluster. It keeps that as the first member of one.
	loneBroker = 0
	noBroker   = -1
	// listedFor is the silence after which a node is no longer among the brokers, and clients hang up on it. That is
	// somewhat longer than its lease, without which it answers nothing.
	listedFor = 2 * time.Second
)

func brokerID(node uint64) int32 { return int32(node - raftgroup.First.Node()) }

// attributes returns the attribute with the address of the listener of this name and kind, and that for the first of its kind.
func (e Endpoint) attributes() (named, first string) {
	first = plainAttribute
	if e.Secure {
		first = secureAttribute
	}
	return first + "." + e.Name, first
}

// announce tells the other nodes where to send clients for this one.
func (s *Server) announce(listener net.Addr, endpoint Endpoint) {
	node := s.broker.Cluster()
	if node == nil {
		return
	}
	host, port, _ := net.SplitHostPort(endpoint.Advertised)
	ownHost, ownPort, _ := net.SplitHostPort(listener.String())
	if net.ParseIP(ownHost).IsUnspecified() {
		ownHost = "" // the other nodes fill in the host by which they reach this one
	}
	address := net.JoinHostPort(cmp.Or(host, ownHost), cmp.Or(port, ownPort))
	named, first := endpoint.attributes()
	for _, attribute := range []string{named, first} {
		if _, known := s.announced.LoadOrStore(attribute, address); !known {
			node.SetAttribute(attribute, address)
		}
	}
	node.SetAttribute(vhostAttribute, s.options.Vhost)
}

// A brokerList is the brokers as one client is to see them, and each shard's replicas.
type brokerList struct {
	server     *Server
	brokers    []brokerAddress // by id
	controller int32
	clusterID  string

	// In a cluster.
	layout      *membership.Layout
	seen        membership.View
	replicaSets map[uint32]replicaSet
}

type brokerAddress struct {
	id, port int32
	host     string
}

func (c *connection) listBrokers() *brokerList {
	l, node := &brokerList{server: c.server, controller: loneBroker}, c.broker.Cluster()
	if node == nil {
		host, port := c.address()
		l.brokers, l.clusterID = []brokerAddress{{loneBroker, port, host}}, c.broker.ClusterName()
		return l
	}
	l.layout, l.seen, l.replicaSets = node.Layout(), node.View(), map[uint32]replicaSet{}
	// Any broker will do for a controller. Every node names the oldest that is up.
	l.clusterID, l.controller = l.layout.Cluster, brokerID(node.ID())
	named, first := c.endpoint.attributes()
	for _, m := range l.layout.Members {
		seen := l.seen[m.ID]
		address := cmp.Or(seen.Attributes[named], seen.Attributes[first])
		if m.ID == node.ID() { // its own report may not have come back yet
			own, _ := c.server.announced.Load(named)
			address, _ = own.(string)
		} else if seen.Stopped || seen.Maintenance || seen.Silence >= listedFor || c.server.hasEnded(c.ctx, m.ID) ||
			seen.Attributes[vhostAttribute] != c.server.options.Vhost {
			continue
		}
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			continue // it has no listener of this kind
		}
		memberHost, _, _ := net.SplitHostPort(m.Address)
		number, _ := strconv.ParseUint(port, 10, 16) // its settings have been checked
		l.brokers = append(l.brokers, brokerAddress{brokerID(m.ID), int32(number), cmp.Or(host, memberHost)})
		if seen.Up() {
			l.controller = min(l.controller, brokerID(m.ID))
		}
	}
	return l
}

func (l *brokerList) find(id int32) (_ brokerAddress, listed bool) {
	if i := slices.IndexFunc(l.brokers, func(p brokerAddress) bool { return p.id == id }); i >= 0 {
		return l.brokers[i], true
	}
	return brokerAddress{id: noBroker, port: -1}, false
}
