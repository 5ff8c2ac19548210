package metrics

import (
	"math"
	"runtime"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A scrape reads each kind of object once, and only if a family asks for it.
type scrape struct {
	broker   *broker.Broker
	options  Options
	endpoint string
	vhosts   []string // if any, only their objects are listed
	process  []*dto.MetricFamily

	survey         func() *survey
	heads          func() map[uint64]shard.Head
	nodeState      *node
	clusterState   *apitypes.ClusterStatus
	queueList      []object[queue]
	connectionList []object[connections.Connection]
}

type node struct {
	alarms.Resources
	connections.Churn
	traffic                        counters.Counts
	published                      counters.Published
	activity                       *catalog.Activity
	loginsAccepted, loginsRefused  uint64
	queues, consumers, publishers  int
	openFiles, maxFiles, startedAt float64
}

type queue struct {
	*catalog.Queue
	shard.QueueState
	shard *shard.Shard // that serves it
}

func (q *queue) isStream() bool { return q.Settings().Stream != nil }

func (s *scrape) lists(vhost string) bool {
	return len(s.vhosts) == 0 || slices.Contains(s.vhosts, vhost)
}

func (s *scrape) node() *node {
	if s.nodeState != nil {
		return s.nodeState
	}
	totals, churn := s.broker.Totals()
	n := &node{
		Resources: s.broker.Alarms().Resources(), Churn: churn, activity: s.broker.Catalog().Activity(), queues: len(s.queues()),
		openFiles: s.ofProcess("process_open_fds"), maxFiles: s.ofProcess("process_max_fds"), startedAt: s.ofProcess("process_start_time_seconds"),
	}
	for _, counts := range totals {
		n.traffic.Add(&counts)
	}
	for _, q := range s.queues() {
		n.consumers += q.state.Consumers
	}
	n.published, n.publishers = s.broker.Connections().Published(), s.countPublishers()
	n.loginsAccepted, n.loginsRefused = s.broker.Auth().Logins()
	s.nodeState = n
	return n
}

// countPublishers counts the open channels that have published.
func (s *scrape) countPublishers() (n int) {
	for _, c := range s.connections() {
		for _, ch := range c.state.Channels {
			if ch.Traffic[counters.Publish] > 0 {
				n++
			}
		}
	}
	return n
}

func (s *scrape) ofProcess(name string) float64 {
	for _, f := range s.process {
		if f.GetName() == name {
			return f.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return math.NaN() // this system does not tell
}

// theNode makes a list of one, with these labels.
func theNode(labels ...string) func(*scrape) []object[node] {
	return func(s *scrape) []object[node] { return []object[node]{labelled(*s.node(), labels...)} }
}

func (s *scrape) queues() []object[queue] {
	if s.queueList == nil {
		s.queueList = s.inspect(false, "queue")
	}
	return s.queueList
}

func (s *scrape) delayingExchanges() []object[queue] { return s.inspect(true, "exchange") }

// inspect keeps to the queues that this node serves, so that a sum over a cluster counts each once.
func (s *scrape) inspect(delays bool, label string) (list []object[queue]) {
	for _, q := range s.broker.Catalog().Queues() {
		here := s.broker.Serving(q)
		if here == nil || q.IsHistory() || q.Delays != delays || !s.lists(q.Vhost) {
			continue
		}
		if state, found := here.Inspect(q.ID); found {
			list = append(list, labelled(queue{q, state, here}, label, q.Name, "vhost", q.Vhost))
		}
	}
	return list
}

func (s *scrape) queueTypes() (list []object[struct{}]) {
	for _, q := range s.queues() {
		list = append(list, labelled(struct{}{},
			"membership", "leader", "queue", q.state.Name, "queue_type", "rabbit_"+q.state.Type()+"_queue", "vhost", q.state.Vhost))
	}
	return list
}

func (s *scrape) connections() []object[connections.Connection] {
	if s.connectionList == nil {
		for _, session := range s.broker.Connections().List() {
			if s.lists(session.Vhost) {
				c := session.Describe()
				s.connectionList = append(s.connectionList, labelled(c, "connection", c.Name))
			}
		}
	}
	return s.connectionList
}

func (s *scrape) channels() (list []object[connections.Channel]) {
	for _, c := range s.connections() {
		for _, ch := range c.state.Channels {
			list = append(list, labelled(ch, "channel", apitypes.ChannelName(c.state.Name, ch.Number)))
		}
	}
	return list
}

func (s *scrape) vhostNames() (list []object[string]) {
	for _, v := range s.broker.Catalog().Vhosts() {
		if s.lists(v.Name) {
			list = append(list, labelled(v.Name, "vhost", v.Name))
		}
	}
	return list
}

func (s *scrape) exchanges() (list []object[catalog.Exchange]) {
	for _, v := range s.vhostNames() {
		for _, x := range s.broker.Catalog().ExchangesIn(v.state) {
			list = append(list, labelled(x, "exchange", x.Name, "vhost", x.Vhost))
		}
	}
	return list
}

func (s *scrape) shovels() (list []object[apitypes.ShovelStatus]) {
	for _, shovel := range s.broker.OwnShovels() {
		list = append(list, labelled(shovel, "shovel", shovel.Name, "vhost", shovel.Vhost))
	}
	return list
}

func (s *scrape) failedMoves() (list []object[int64]) {
	for _, f := range failedMoveLabels {
		list = append(list, labelled(s.broker.FailedMoves(f.cause), "cause", f.label))
	}
	return list
}

func (s *scrape) discards() (list []object[int64]) {
	for cause := range drops.Causes {
		list = append(list, labelled(s.broker.Discarded().Total(cause), "cause", cause.String()))
	}
	return list
}

// failedMoveLabels are the values of the label cause of usagi_messages_dropped_total.
var failedMoveLabels = []struct {
	cause drops.Cause
	label string
}{
	{drops.TargetMissing, "no_exchange"}, {drops.Unroutable, "no_route"}, {drops.Overflow, "queue_full"},
	{drops.Cycle, "cycle"}, {drops.DeliveryLimit, "delivery_limit"},
}

func (s *scrape) build() []object[struct{}] {
	return []object[struct{}]{labelled(struct{}{}, "go_version", runtime.Version(), "rabbitmq_version", config.CompatibleVersion, "usagi_version", s.options.Version)}
}

func (s *scrape) identity() []object[struct{}] {
	return []object[struct{}]{labelled(struct{}{},
		"rabbitmq_cluster", s.broker.ClusterName(), "rabbitmq_endpoint", s.endpoint, "rabbitmq_node", s.broker.Options().Name)}
}
