package config

import "testing"

func TestVhostDefaultsAreReadAsRabbitMQReadsThem(t *testing.T) {
	c := loadText(t, `
default_users.ops.vhost_pattern = ^t
default_users.ops.password = secret
default_users.ops.tags = monitoring, management
default_users.ops.configure = ^c
default_users.first\.last.read = ^r
default_policies.operator.a.queue_pattern = ^q
default_policies.operator.a.expires = 1d1h30m
default_policies.operator.a.message_ttl = 1.5s
default_policies.operator.a.max_length_bytes = 1MB
default_policies.operator.mirrors.vhost_pattern = .*
default_policies.operator.mirrors.classic_queues.ha_mode = all
default_limits.vhosts.1.pattern = 1$
default_limits.vhosts.1.max_queues = 3
`)
	same(t, c.VhostDefaults, VhostDefaults{
		Users: map[string]*DefaultUser{
			"ops":        {VhostPattern: "^t", Password: "secret", Tags: []string{"monitoring", "management"}, Configure: "^c", Write: ".*", Read: ".*"},
			"first.last": {VhostPattern: ".*", Configure: ".*", Write: ".*", Read: "^r"},
		},
		Policies: map[string]*DefaultPolicy{"a": {
			VhostPattern: ".*", QueuePattern: "^q", ApplyTo: "all",
			Definition: map[string]int64{"expires": 91_800_000, "message-ttl": 1500, "max-length-bytes": 1 << 20},
		}},
		Limits: map[string]*DefaultLimits{"1": {VhostPattern: "1$", Limits: map[string]int64{"max-queues": 3}}},
	})
	same(t, len(c.Notices), 2)
}

func TestWrongDefaultsAndLimitsStopTheStart(t *testing.T) {
	for line, want := range map[string]string{
		"default_users.a.vhost_pattern = (":                    "regular expression",
		"default_users.a.pasword = s3cret":                     "default_users.a.password",
		"default_policies.operator.a.expires = 0s":             "a time from 1ms",
		"default_policies.operator.a.message_ttl = 1 hour":     "a time from 0s",
		"default_policies.operator.a.message_ttl = 9999999d":   "ten years",
		"default_policies.operator.a.apply_to = exchanges":     "classic_queues",
		"default_limits.vhosts.a.max_queues = 0":               "at least 1",
		"vhost_max = -1":                                       "or infinity",
		"message_interceptors.incoming.set_header_time = true": "no such key",
	} {
		site{mainFile: line}.refused(t, want)
	}
}

func TestClusterLimitsMayBeZero(t *testing.T) {
	c := loadText(t, "cluster_queue_limit = 0\nvhost_max = infinity\nqueue_types.stream.enabled = false\nqueue_types.quorum.enabled = true")
	same(t, c.ClusterLimits, ClusterLimits{Most: map[string]int64{"queue": 0}, DisabledTypes: []string{"stream"}})
}

func TestAnOldPluginTurnsItsInterceptorOn(t *testing.T) {
	c := site{
		mainFile:                   "message_interceptors.incoming.set_header_timestamp.overwrite = true",
		"rabbitmq/enabled_plugins": "[rabbitmq_message_timestamp,rabbitmq_routing_node_stamp].",
	}.load(t, Flags{})
	same(t, c.Interceptors, Interceptors{Timestamp: Interceptor{On: true, Overwrite: true}, RoutingNode: Interceptor{On: true}})
	same(t, len(c.Notices), 0)
}

func TestTheLowerLimitOnConnectionsHolds(t *testing.T) {
	const listeners = "listeners.tcp.1 = 5672\nlisteners.tcp.2 = 5673\nranch_connection_max = 10\n"
	for more, want := range map[string]int{"": 20, "connection_max = 15": 15, "connection_max = 25": 20} {
		same(t, loadText(t, listeners+more).MaxConnections, want)
	}
}

func TestTheTimestampPluginsOwnTermIsApplied(t *testing.T) {
	c := site{"rabbitmq/advanced.config": "[{rabbitmq_message_timestamp, [{overwrite_timestamps, true}]}]."}.load(t, Flags{})
	same(t, c.Interceptors.Timestamp, Interceptor{On: true, Overwrite: true})
}
