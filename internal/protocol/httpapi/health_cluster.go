package httpapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const cutOff = "the node is " + membership.CutOff

const underMaintenance = "the node is under maintenance"

// checkStarted fails unless the node is ready, or would be but for maintenance. Liveness probes use it through check_running.
func checkStarted(r *request) (any, error) {
	if reason := r.broker.Unready(); reason != "" {
		return r.checkResult("the node is "+reason, object{})
	}
	return checkRunning(r)
}

func checkInService(r *request) (any, error) {
	if r.broker.UnderMaintenance() {
		return r.checkResult(underMaintenance, object{})
	}
	return checkStarted(r)
}

func checkReady(r *request) (any, error) {
	if r.broker.UnderMaintenance() {
		return r.checkResult(underMaintenance, object{})
	}
	if reason := r.broker.Unready(); reason != "" {
		return r.checkResult("the node is "+reason, object{})
	}
	return checkConnectionLimit(r)
}

// checkClusterSize counts members whether or not they are up, as RabbitMQ does.
func checkClusterSize(r *request) (any, error) {
	if members, size := len(r.outline().Nodes), r.server.options.ClusterSize; members < size {
		return r.checkResult(fmt.Sprintf("target cluster size not reached: %d of %d nodes are members", members, size), object{})
	}
	return checkRunning(r)
}

func checkMember(r *request) (any, error) {
	if m := r.outline().Member(r.PathValue("node")); !m.Running() {
		return r.checkResult("the node is "+m.State, object{})
	}
	return checkRunning(r)
}

// alarms are this node's, and those of the others that are up.
func (r *request) alarms() []apitypes.StatusAlarm {
	alarms := []apitypes.StatusAlarm{}
	raise := func(node string, memory, disk bool) {
		if memory {
			alarms = append(alarms, apitypes.StatusAlarm{Node: node, Type: "resource_limit", Resource: "memory"})
		}
		if disk {
			alarms = append(alarms, apitypes.StatusAlarm{Node: node, Type: "resource_limit", Resource: "disk"})
		}
	}
	own := r.broker.Alarms().Resources()
	raise(r.nodeName(), own.MemoryAlarm, own.DiskAlarm)
	for _, m := range r.outline().Nodes {
		if m.Name != r.nodeName() {
			raise(m.Name, strings.Contains(m.Alarm, "memory"), strings.Contains(m.Alarm, "disk"))
		}
	}
	return alarms
}

func checkAlarms(r *request) (any, error) {
	local := strings.HasSuffix(r.Pattern, "local-alarms")
	var alarms []object
	for _, alarm := range r.alarms() {
		if !local || alarm.Node == r.nodeName() {
			alarms = append(alarms, object{"node": alarm.Node, "resource": alarm.Resource})
		}
	}
	switch {
	case local && alarms == nil:
		return checkRunning(r)
	case local:
		return r.checkResult("There are alarms in effect on the node", object{"alarms": alarms})
	case alarms == nil:
		return checkStarted(r)
	}
	return r.checkResult("There are alarms in effect in the cluster", object{"alarms": alarms})
}

// checkQuorum fails if some shard would stop with this node, or if that cannot be known. It counts on no other node that is
// stopping, under maintenance or not ready, since those are the ones that a rolling restart is about to take or has just taken.
func checkQuorum(r *request) (any, error) {
	o := r.outline()
	switch {
	case len(o.Nodes) == 1:
		return r.checkResult("", object{"reason": "single node cluster"})
	case o.CutOff:
		return r.checkResult(cutOff, object{})
	}
	var shards []int
	staying := r.broker.OthersStaying()
	for _, s := range o.Shards {
		votes, spare := false, s.Spare
		for _, replica := range s.Replicas {
			votes = votes || replica.Voter && replica.Node == r.nodeName()
			if replica.Voter && replica.Current() && !slices.Contains(staying, replica.Node) {
				spare--
			}
		}
		if votes && (spare < 0 || s.Leader == "") {
			shards = append(shards, s.Number)
		}
	}
	if shards == nil {
		return checkRunning(r)
	}
	return r.checkResult("There are quorum queues that would lose their quorum if the target node is shut down",
		object{"shards": shards, "queues": r.queuesIn(shards, func(string) bool { return true })})
}

// checkLeaders fails if a durable queue of any type has no leader.
func checkLeaders(r *request) (any, error) {
	matches, err := matcherOf("the pattern", r.PathValue("pattern"), regexp2.None)
	if err != nil {
		return nil, err
	}
	if r.outline().CutOff {
		return r.checkResult(cutOff, object{})
	}
	var shards []int
	for _, s := range r.outline().Shards {
		if s.Leader == "" {
			shards = append(shards, s.Number)
		}
	}
	queues := r.queuesIn(shards, func(name string) (fits bool) {
		if err == nil {
			fits, err = matches(name)
		}
		return fits
	})
	switch {
	case err != nil:
		return nil, err
	case queues == nil:
		return checkRunning(r)
	}
	return r.checkResult("Detected quorum queues without an elected leader", object{"queues": queues})
}

// queuesIn lists the matching queues of some shards, in the vhosts that the caller may watch.
func (r *request) queuesIn(shards []int, fits func(name string) bool) (queues []object) {
	for _, v := range r.catalog.Vhosts() {
		if shards == nil || !r.pathAllows("vhost", v.Name) || !r.mayWatch(v.Name) {
			continue
		}
		for _, q := range r.catalog.QueuesIn(v.Name) {
			if slices.Contains(shards, int(q.Shard())) && fits(q.Name) {
				queues = append(queues, nameQueue(q))
			}
		}
	}
	return queues
}

func nameQueue(q *catalog.Queue) object {
	return object{"name": q.Name, "virtual_host": q.Vhost, "type": q.Type(), "readable_name": fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.Vhost)}
}
