package config

import "math"

// ClusterLimits bound what may be defined in all vhosts together.
type ClusterLimits struct {
	// Most has the highest number of each kind of object that has a limit: vhost, queue, exchange, shovel, policy and
	// operator_policy.
	Most map[string]int64
	// DisabledTypes are the types of queue and of exchange that cannot be declared.
	DisabledTypes []string
}

func most(kind string) setter {
	return func(d *draft, e entry) error {
		if e.value == "infinity" {
			delete(d.ClusterLimits.Most, kind)
			return nil
		}
		n, err := integer(0, math.MaxInt32)(e.value)
		if err != nil {
			return isNot(e.value, "a whole number of at least 0, or infinity")
		}
		if d.ClusterLimits.Most == nil {
			d.ClusterLimits.Most = map[string]int64{}
		}
		d.ClusterLimits.Most[kind] = int64(n)
		return nil
	}
}

func typeEnabled(name string) setter {
	return func(d *draft, e entry) error {
		enabled, err := boolean(e.value)
		if !enabled {
			d.ClusterLimits.DisabledTypes = append(d.ClusterLimits.DisabledTypes, name)
		}
		return err
	}
}

var clusterLimitKeys = []key{
	{name: "vhost_max", usual: "`infinity`", about: "vhosts", set: most("vhost")},
	{name: "cluster_queue_limit", usual: "`infinity`", about: "queues and streams, each partition of a topic among them", set: most("queue")},
	{name: "cluster_exchange_limit", usual: "`infinity`", about: "exchanges, counting the seven that each vhost starts with", set: most("exchange")},
	{name: "runtime_parameters.limits.shovel", usual: "`infinity`", about: "shovels", set: most("shovel")},
	{name: "runtime_parameters.limits.policy", usual: "`infinity`", about: "policies", set: most("policy")},
	{name: "runtime_parameters.limits.operator_policy", usual: "`infinity`", about: "operator policies", set: most("operator_policy")},
	{name: "queue_types.classic.enabled", usual: "`true`", about: "`false` refuses new classic queues",
		term: "rabbit.classic_queues_enabled",
		set:  typeEnabled("classic")},
	{name: "queue_types.quorum.enabled", usual: "`true`", about: "new quorum queues",
		term: "rabbit.quorum_queues_enabled",
		set:  typeEnabled("quorum")},
	{name: "queue_types.stream.enabled", usual: "`true`", about: "new streams and topics",
		term: "rabbit.stream_queues_enabled",
		set:  typeEnabled("stream")},
	{name: "exchange_types.local_random.enabled", usual: "`true`", about: "new `x-local-random` exchanges",
		term: "rabbit.local_random_exchange_enabled",
		set:  typeEnabled("x-local-random")},
}

// finishConnectionLimit makes one limit for the node out of RabbitMQ's limit for each listener.
func (d *draft) finishConnectionLimit() {
	total := 0
	for _, l := range d.Listeners {
		if l.Protocol == AMQP {
			total += d.connectionsPerListener
		}
	}
	if total > 0 && (d.MaxConnections == 0 || total < d.MaxConnections) {
		d.MaxConnections = total
	}
}
