package metrics

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

var families = slices.Concat(nodeFamilies, queueFamilies, lagFamilies, clientFamilies, clusterFamilies, shovelFamilies, doctorFamilies)

// identity is part of every scrape, since dashboards join on it.
var identity = []source{
	info((*scrape).build, "rabbitmq_build_info", "The versions of usagi, and of the RabbitMQ that it stands in for."),
	info((*scrape).identity, "rabbitmq_identity_info", "The names of the node and of its cluster."),
}

// erlangFamilies are those of RabbitMQ's for which there are no figures here.
var erlangFamilies = []string{
	"node_persister_metrics", "ra_metrics", "auth_attempt_detailed_metrics", "connection_metrics", "channel_process_metrics",
	"channel_queue_exchange_metrics", "queue_exchange_metrics", "exchange_bindings", "exchange_names",
}

var nodeFamilies = []source{
	family[node]{name: "connection_churn_metrics", objects: theNode(), metrics: []metric[node]{
		{"rabbitmq_connections_opened_total", "Connections opened.",
			func(n *node) float64 { return float64(n.ConnectionsOpened) }},
		{"rabbitmq_connections_closed_total", "Connections closed.",
			func(n *node) float64 { return float64(n.ConnectionsClosed) }},
		{"rabbitmq_channels_opened_total", "Channels opened.",
			func(n *node) float64 { return float64(n.ChannelsOpened) }},
		{"rabbitmq_channels_closed_total", "Channels closed.",
			func(n *node) float64 { return float64(n.ChannelsClosed) }},
		{"rabbitmq_queues_declared_total", "Declares of queues, new or not, except passive ones.",
			func(n *node) float64 { return float64(n.QueuesDeclared) }},
		{"rabbitmq_queues_created_total", "Queues created.",
			func(n *node) float64 { return float64(n.QueuesCreated) }},
		{"rabbitmq_queues_deleted_total", "Queues deleted.",
			func(n *node) float64 { return float64(n.QueuesDeleted) }},
	}},
	family[node]{name: "node_coarse_metrics", objects: theNode(), metrics: []metric[node]{
		{"rabbitmq_process_resident_memory_bytes", "Memory in use, as the alarm measures it.",
			func(n *node) float64 { return float64(n.Memory) }},
		{"rabbitmq_disk_space_available_bytes", "Free space on the data directory's disk.",
			func(n *node) float64 { return float64(n.DiskFree) }},
		{"rabbitmq_process_open_fds", "Open files and sockets.",
			func(n *node) float64 { return n.openFiles }},
	}},
	family[node]{name: "node_metrics", objects: theNode(), metrics: []metric[node]{
		{"rabbitmq_resident_memory_limit_bytes", "The memory above which publishers are blocked.",
			func(n *node) float64 { return float64(n.MemoryWatermark) }},
		{"rabbitmq_disk_space_available_limit_bytes", "The free space below which publishers are blocked.",
			func(n *node) float64 { return float64(n.DiskFreeLimit) }},
		{"rabbitmq_process_max_fds", "The limit on open files and sockets.",
			func(n *node) float64 { return n.maxFiles }},
		{"rabbitmq_erlang_uptime_seconds", "The age of the process.",
			func(n *node) float64 { return float64(time.Now().UnixMilli())/1000 - n.startedAt }},
	}},
	family[node]{name: "auth_attempt_metrics", objects: theNode(), metrics: []metric[node]{
		{"rabbitmq_auth_attempts_total", "Attempts to log in, over AMQP and HTTP.",
			func(n *node) float64 { return float64(n.loginsAccepted + n.loginsRefused) }},
		{"rabbitmq_auth_attempts_succeeded_total", "Logins accepted.",
			func(n *node) float64 { return float64(n.loginsAccepted) }},
		{"rabbitmq_auth_attempts_failed_total", "Logins refused.",
			func(n *node) float64 { return float64(n.loginsRefused) }},
	}},
	family[node]{objects: theNode(), metrics: []metric[node]{
		{"rabbitmq_connections", "Open connections.",
			func(n *node) float64 { return float64(n.ConnectionsOpened - n.ConnectionsClosed) }},
		{"rabbitmq_channels", "Open channels.",
			func(n *node) float64 { return float64(n.ChannelsOpened - n.ChannelsClosed) }},
		{"rabbitmq_consumers", "Consumers.",
			func(n *node) float64 { return float64(n.consumers) }},
		{"rabbitmq_queues", "Queues that this node serves.",
			func(n *node) float64 { return float64(n.queues) }},
		{"rabbitmq_alarms_memory_used_watermark", "1 while the memory alarm is up.",
			func(n *node) float64 { return oneIf(n.MemoryAlarm) }},
		{"rabbitmq_alarms_free_disk_space_watermark", "1 while the disk alarm is up.",
			func(n *node) float64 { return oneIf(n.DiskAlarm) }},
	}},
	family[node]{objects: theNode("protocol", "amqp091"), keepLabels: true, metrics: append(
		trafficMetrics(func(n *node) *counters.Counts { return &n.traffic }, "rabbitmq_global_messages_", map[counters.Kind]string{
			counters.Publish: "received", counters.Confirm: "confirmed", counters.Return: "unroutable_returned", counters.Drop: "unroutable_dropped",
			counters.Deliver: "delivered_consume_manual_ack", counters.DeliverNoAck: "delivered_consume_auto_ack",
			counters.Get: "delivered_get_manual_ack", counters.GetNoAck: "delivered_get_auto_ack", counters.GetEmpty: "get_empty",
			counters.Redeliver: "redelivered", counters.Ack: "acknowledged",
		}), []metric[node]{
			{"rabbitmq_global_messages_delivered_total", "Deliveries of every kind.",
				func(n *node) float64 { return float64(n.traffic.Deliveries()) }},
			{"rabbitmq_global_messages_routed_total", "Copies of messages routed to queues.",
				func(n *node) float64 { return float64(n.activity.Routed.Load()) }},
			{"rabbitmq_global_messages_received_confirm_total", "Messages published by clients that wanted a confirm.",
				func(n *node) float64 { return float64(n.published.ToConfirm) }},
			{"rabbitmq_global_publishers", "Open channels that have published.",
				func(n *node) float64 { return float64(n.publishers) }},
			{"rabbitmq_global_consumers", "Consumers.",
				func(n *node) float64 { return float64(n.consumers) }},
		}...,
	)},
	deaths(message.Rejected), deaths(message.Expired), deaths(message.Overflowed), deaths(message.OverDelivered),
	family[int64]{objects: (*scrape).failedMoves, keepLabels: true, metrics: []metric[int64]{
		{"usagi_messages_dropped_total", "Dead letters and delayed messages that reached no queue.", asFloat[int64]},
	}},
	family[int64]{objects: (*scrape).discards, keepLabels: true, metrics: []metric[int64]{
		{"usagi_messages_discarded_total", "Messages discarded, for any cause.", asFloat[int64]},
	}},
	family[string]{name: "vhost_status", objects: (*scrape).vhostNames, unsummed: true, metrics: []metric[string]{
		{"rabbitmq_cluster_vhost_status", "1 for each vhost.", one[string]},
	}},
}

var queueFamilies = []source{
	family[queue]{name: "queue_coarse_metrics", objects: (*scrape).queues, metrics: []metric[queue]{
		{"rabbitmq_queue_messages_ready", "Messages ready for a consumer.",
			func(q *queue) float64 { return float64(q.Ready) }},
		{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet settled.",
			func(q *queue) float64 { return float64(q.Unsettled()) }},
		{"rabbitmq_queue_messages", "Messages ready or unacked.",
			func(q *queue) float64 { return float64(q.Backlog()) }},
		{"usagi_queue_messages_delayed", "Messages that wait for a delay or a retry.",
			func(q *queue) float64 { return float64(q.Held) }},
		{"usagi_queue_messages_parked", "Messages that passed the default delivery limit, and wait for an operator.",
			func(q *queue) float64 { return float64(q.Parked) }},
	}},
	family[queue]{name: "queue_consumer_count", objects: (*scrape).queues, metrics: []metric[queue]{
		{"rabbitmq_queue_consumers", "Consumers.",
			func(q *queue) float64 { return float64(q.Consumers) }},
	}},
	family[queue]{name: "queue_metrics", objects: (*scrape).queues, metrics: []metric[queue]{
		{"rabbitmq_queue_messages_ready_bytes", "Bytes in the bodies of ready messages.",
			func(q *queue) float64 { return float64(q.ReadyBytes()) }},
		{"rabbitmq_queue_messages_unacked_bytes", "Bytes in the bodies of unacked messages.",
			func(q *queue) float64 { return float64(q.UnsettledBytes()) }},
		{"rabbitmq_queue_messages_bytes", "Bytes in the bodies of ready and unacked messages.",
			func(q *queue) float64 { return float64(q.BacklogBytes()) }},
		{"usagi_queue_messages_delayed_bytes", "Bytes in the bodies of delayed messages.",
			func(q *queue) float64 { return float64(q.HeldBytes) }},
		{"usagi_queue_messages_parked_bytes", "Bytes in the bodies of parked messages.",
			func(q *queue) float64 { return float64(q.ParkedBytes) }},
	}},
	family[queue]{name: "queue_delivery_metrics", objects: (*scrape).queues, total: allQueues, metrics: slices.Concat(
		trafficMetrics(queueTraffic, "rabbitmq_queue_", deliveryNames),
		trafficMetrics(queueTraffic, "rabbitmq_queue_", map[counters.Kind]string{counters.Publish: "messages_published"}),
	)},
	family[struct{}]{name: "queue_coarse_metrics", objects: (*scrape).queueTypes, unsummed: true, metrics: []metric[struct{}]{
		{"rabbitmq_queue_info", "The type of each queue.", one[struct{}]},
	}},
	family[catalog.Exchange]{name: "exchange_metrics", objects: (*scrape).exchanges, unsummed: true, metrics: []metric[catalog.Exchange]{
		{"rabbitmq_exchange_messages_published_total", "Messages published to the exchange.",
			func(x *catalog.Exchange) float64 { return float64(x.Traffic.In.Load()) }},
		{"usagi_exchange_messages_routed_total", "Copies of them routed to queues.",
			func(x *catalog.Exchange) float64 { return float64(x.Traffic.Out.Load()) }},
	}},
	family[queue]{name: "exchange_metrics", objects: (*scrape).delayingExchanges, metrics: []metric[queue]{
		{"usagi_exchange_messages_delayed", "Messages that wait in an x-delayed-message exchange.",
			func(q *queue) float64 { return float64(q.Ready + q.Held) }},
	}},
}

var clientFamilies = []source{
	family[connections.Connection]{name: "connection_coarse_metrics", objects: (*scrape).connections, total: allConnections, metrics: trafficMetrics(
		func(c *connections.Connection) *counters.Counts { return &c.Traffic }, "rabbitmq_connection_",
		map[counters.Kind]string{counters.BytesIn: "incoming_bytes", counters.BytesOut: "outgoing_bytes"},
	)},
	family[connections.Channel]{name: "channel_metrics", objects: (*scrape).channels, metrics: []metric[connections.Channel]{
		{"rabbitmq_channel_consumers", "Consumers.",
			func(c *connections.Channel) float64 { return float64(len(c.Consumers)) }},
		{"rabbitmq_channel_messages_unacked", "Messages delivered and not yet settled.",
			func(c *connections.Channel) float64 { return float64(c.Unacked) }},
		{"rabbitmq_channel_messages_unconfirmed", "Messages published and not yet confirmed.",
			func(c *connections.Channel) float64 { return float64(c.Unconfirmed) }},
		{"rabbitmq_channel_messages_uncommitted", "Messages in an open transaction.",
			func(c *connections.Channel) float64 { return float64(c.Uncommitted) }},
		{"rabbitmq_channel_acks_uncommitted", "Acks in an open transaction.",
			func(c *connections.Channel) float64 { return float64(c.UncommittedAcks) }},
		{"rabbitmq_consumer_prefetch", "The prefetch of a new consumer.",
			func(c *connections.Channel) float64 { return float64(c.Prefetch) }},
		{"rabbitmq_channel_prefetch", "The prefetch that the channel's consumers share.",
			func(c *connections.Channel) float64 { return float64(c.GlobalPrefetch) }},
	}},
	family[connections.Channel]{name: "channel_exchange_metrics", objects: (*scrape).channels, total: allChannels, metrics: trafficMetrics(
		channelTraffic, "rabbitmq_channel_messages_", map[counters.Kind]string{
			counters.Publish: "published", counters.Confirm: "confirmed", counters.Return: "unroutable_returned", counters.Drop: "unroutable_dropped",
		},
	)},
	family[connections.Channel]{name: "channel_queue_metrics", objects: (*scrape).channels, total: allChannels,
		metrics: trafficMetrics(channelTraffic, "rabbitmq_channel_", deliveryNames)},
}

// shovelFamilies have the shovels of this node, so that a sum over a cluster counts each once.
var shovelFamilies = []source{
	family[apitypes.ShovelStatus]{objects: (*scrape).shovels, keepLabels: true, metrics: []metric[apitypes.ShovelStatus]{
		{"usagi_shovel_up", "1 while the shovel is connected at both ends, and nothing holds it up.",
			func(s *apitypes.ShovelStatus) float64 {
				return oneIf(s.State == apitypes.ShovelRunning && s.Hindrance == "")
			}},
		{"usagi_shovel_forwarded_total", "Messages that the shovel's destination has confirmed.",
			func(s *apitypes.ShovelStatus) float64 { return float64(s.Forwarded) }},
		{"usagi_shovel_pending", "Messages that the shovel has taken, and its destination has not yet confirmed.",
			func(s *apitypes.ShovelStatus) float64 { return float64(s.Pending) }},
	}},
}

// deliveryNames are the same for a queue and for a channel.
var deliveryNames = map[counters.Kind]string{
	counters.Deliver: "messages_delivered_ack", counters.DeliverNoAck: "messages_delivered", counters.Redeliver: "messages_redelivered",
	counters.Get: "get_ack", counters.GetNoAck: "get", counters.GetEmpty: "get_empty", counters.Ack: "messages_acked",
}

var trafficHelp = map[counters.Kind]string{
	counters.Publish: "Messages published.", counters.Confirm: "Publishes confirmed.",
	counters.Return: "Unroutable messages given back.", counters.Drop: "Unroutable messages dropped.",
	counters.Deliver: "Messages pushed to consumers that ack.", counters.DeliverNoAck: "Messages pushed to consumers with auto-ack.",
	counters.Get: "Messages fetched by basic.get, to be acked.", counters.GetNoAck: "Messages fetched by basic.get with auto-ack.",
	counters.GetEmpty: "Times that basic.get found nothing.", counters.Redeliver: "Deliveries marked as redelivered.",
	counters.Ack: "Messages acked.", counters.BytesIn: "Bytes received.", counters.BytesOut: "Bytes sent.",
}

func trafficMetrics[T any](of func(*T) *counters.Counts, prefix string, names map[counters.Kind]string) (metrics []metric[T]) {
	for _, kind := range slices.Sorted(maps.Keys(names)) {
		read := func(state *T) float64 { return float64(of(state)[kind]) }
		metrics = append(metrics, metric[T]{prefix + names[kind] + "_total", trafficHelp[kind], read})
	}
	return metrics
}

func queueTraffic(q *queue) *counters.Counts                 { return &q.Traffic }
func channelTraffic(c *connections.Channel) *counters.Counts { return &c.Traffic }

func allConnections(s *scrape) connections.Connection {
	return connections.Connection{Traffic: s.node().traffic}
}
func allChannels(s *scrape) connections.Channel {
	return connections.Channel{Traffic: s.node().traffic}
}

func allQueues(s *scrape) (all queue) {
	all.Traffic = s.node().traffic
	all.Traffic[counters.Publish] = s.node().activity.Routed.Load()
	return all
}

func deaths(reason message.DeathReason) source {
	name := "rabbitmq_global_messages_dead_lettered_" + reason.String() + "_total"
	return family[int64]{
		objects: func(s *scrape) []object[int64] { return []object[int64]{{state: s.broker.Deaths(reason)}} },
		metrics: []metric[int64]{{name, "Messages dead-lettered for this reason.", asFloat[int64]}},
	}
}

func info(objects func(*scrape) []object[struct{}], name, help string) source {
	return family[struct{}]{objects: objects, keepLabels: true, metrics: []metric[struct{}]{{name, help, one[struct{}]}}}
}

func asFloat[N int | int64 | uint64 | float64](n *N) float64 { return float64(*n) }

func one[T any](*T) float64 { return 1 }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
