package httpapi

import (
	"maps"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/routing"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

var (
	totalTraffic = fieldsOf[*meter](clientTraffic)
	totalLengths = fieldsOf[*meter](queueLengths)
	totalChurn   = fieldsOf[*meter](churn)
)

// overview sums the vhosts that the caller may watch. Only one who has monitoring sees the node.
func overview(r *request) (any, error) {
	var types []view
	for _, name := range routing.TypeNames() {
		types = append(types, object{"name": name, "description": "The " + name + " exchange", "enabled": true})
	}
	var ages []int64
	for _, tier := range retention {
		ages = append(ages, tier.age/second)
	}
	all := r.broker.Traffic(broker.ByVhost)
	totals, objects := r.sumVhosts(&all)
	r.noteUnanswered(all.Unanswered)
	r.noteUnwatched()
	if !r.caller.has(monitoring) {
		r.noteWithheld(apitypes.OtherUsers)
	}
	summary := object{
		"product_name": broker.CompatibleProduct, "product_version": broker.CompatibleVersion, "rabbitmq_version": broker.CompatibleVersion,
		"management_version": broker.CompatibleVersion, "usagi_version": r.server.options.Version,
		"cluster_name": r.broker.ClusterName(), "exchange_types": types, "default_queue_type": r.defaultQueueType(),
		"rates_mode": "basic", "sample_retention_policies": object{"global": ages, "basic": ages, "detailed": []int64{}},
		"disable_stats": r.flag("disable_stats"), "enable_queue_totals": r.flag("enable_queue_totals"),
		"is_op_policy_updating_enabled": true, "object_totals": objects, "kafka_scope": r.kafkaScope(),
	}
	if r.caller.has(monitoring) {
		summary["node"] = r.node()
	}
	if !r.flag("disable_stats") {
		summary["message_stats"], summary["queue_totals"] = totalTraffic.of(totals), totalLengths.of(totals)
		if r.caller.has(monitoring) {
			listeners, contexts := r.ports()
			churned := &meter{r, &r.server.totals, []any{clusterSubject{}}, churnReading(all.Churn)}
			maps.Copy(summary, object{"churn_rates": totalChurn.of(churned), "listeners": listeners, "contexts": contexts})
		}
	}
	return r.show(summary)
}

func (r *request) sumVhosts(all *broker.Traffic) (totals *meter, objects object) {
	var queues, away, consumers, exchanges, connections, channels int
	watched := map[string]bool{}
	for _, v := range r.catalog.Vhosts() {
		watched[v.Name] = r.mayWatch(v.Name)
		if watched[v.Name] {
			exchanges += len(r.catalog.ExchangesIn(v.Name))
		}
	}
	totals = &meter{request: r, history: &r.server.totals}
	for name, total := range readVhosts(r.broker, all, func(q *catalog.Queue, state *shard.QueueState) {
		if watched[q.Vhost] {
			queues, consumers = queues+1, consumers+state.Consumers
			if state.Away {
				away++
			}
		}
	}) {
		if watched[name] || r.caller.has(monitoring) { // a deleted vhost's traffic stays in the node's
			totals.subjects = append(totals.subjects, name)
			totals.now.add(total)
		}
	}
	for user, load := range all.Users {
		if r.mayHandle(user) {
			connections, channels = connections+load.Connections, channels+load.Channels
		}
	}
	return totals, object{
		"queues": queues, "consumers": consumers, "exchanges": exchanges, "connections": connections, "channels": channels,
		"unavailable_queues": unlessZero(away),
	}
}

func showVersion(*request) (any, error) { return broker.CompatibleVersion, nil }

// showLoginMethods tells a console to ask for a password.
func showLoginMethods(*request) (any, error) { return object{"oauth_enabled": false}, nil }
