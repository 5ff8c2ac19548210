package httpapi

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/routing"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// overview sums the vhosts that the caller may watch. Only a caller with monitoring sees the node.
func overview(r *request) (any, error) {
	all := r.server.traffic.Sum(r.broker, inspect.ByVhost)
	totals, objects := r.sumVhosts(&all)
	r.noteUnanswered(all.Unanswered)
	r.noteUnwatched()
	if !r.caller.has(monitoring) {
		r.noteWithheld(apitypes.OtherUsers)
	}
	o := apitypes.Overview{
		Product: config.CompatibleProduct, ProductVersion: config.CompatibleVersion, CompatibleVersion: config.CompatibleVersion,
		ManagementVersion: config.CompatibleVersion, Version: r.server.options.Version,
		ClusterName: r.broker.ClusterName(), QueueType: r.catalog.DefaultQueueType(), KafkaScope: r.kafkaScope(), RatesMode: ratesMode,
		StatsDisabled: r.noStats, QueueTotalsEnabled: r.flag("enable_queue_totals"), OperatorPoliciesEnabled: true, Objects: objects,
	}
	for _, name := range routing.TypeNames() {
		enabled := !slices.Contains(r.broker.Options().Limits.DisabledTypes, name)
		o.ExchangeTypes = append(o.ExchangeTypes, apitypes.ExchangeType{Name: name, Description: "The " + name + " exchange", Enabled: enabled})
	}
	for _, tier := range retention {
		o.Retention.Global = append(o.Retention.Global, tier.age/second)
	}
	o.Retention.Basic, o.Retention.Detailed = o.Retention.Global, []int64{}
	if r.caller.has(monitoring) {
		o.Node = r.nodeName()
	}
	if r.noStats {
		return r.show(&o)
	}
	o.Stats, o.Lengths = new(apitypes.ClientStats), new(apitypes.Lengths)
	totals.fillClientStats(o.Stats, nil)
	totals.fillLengths(o.Lengths, nil)
	if r.caller.has(monitoring) {
		o.Listeners, o.Contexts = r.ports()
		o.Churn = new(apitypes.Churn)
		churned := &meter{r, &r.server.totals, []any{clusterSubject{}}, churnReading(all.Churn)}
		churned.fillChurn(o.Churn, nil)
	}
	return r.show(&o)
}

func (r *request) sumVhosts(all *inspect.Traffic) (totals *meter, objects apitypes.ObjectTotals) {
	watched := map[string]bool{}
	for _, v := range r.catalog.Vhosts() {
		watched[v.Name] = r.mayWatch(v.Name)
		if watched[v.Name] {
			objects.Exchanges += len(r.catalog.ExchangesIn(v.Name))
		}
	}
	totals = &meter{request: r, history: &r.server.totals}
	for name, total := range readVhosts(r.broker, all, func(q *catalog.Queue, state *shard.QueueState) {
		if watched[q.Vhost] {
			objects.Queues++
			objects.Consumers += state.Consumers
			if state.Away {
				objects.UnavailableQueues++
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
			objects.Connections += load.Connections
			objects.Channels += load.Channels
		}
	}
	return totals, objects
}

func showVersion(*request) (any, error) { return config.CompatibleVersion, nil }

// showLoginMethods tells a console to ask for a password.
func showLoginMethods(*request) (any, error) { return object{"oauth_enabled": false}, nil }
