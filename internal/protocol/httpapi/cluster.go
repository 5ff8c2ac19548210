package httpapi

import (
	"context"
	"strconv"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// clusterRoutes show the cluster and change it. They have {member} for {node}, since the core's refusal of
// an unknown name lists the right ones.
var clusterRoutes = []route{
	{"GET", "/api/usagi/cluster", monitoring, showCluster},
	{"POST", "/api/usagi/cluster/nodes/{member}/drain", administrator, onMember("drain", (*membership.Node).Drain)},
	{"POST", "/api/usagi/cluster/nodes/{member}/resume", administrator, onMember("resume", (*membership.Node).Resume)},
	{"DELETE", "/api/usagi/cluster/nodes/{member}", administrator, removeMember},
	{"POST", "/api/usagi/cluster/rebalance", administrator, rebalance},
	{"POST", "/api/usagi/cluster/rebalance/leaders", administrator, rebalanceLeaders},
	{"PUT", "/api/usagi/cluster/replicas", administrator, setReplicas},
}

// outline returns the cluster's members and shards, read once for the request.
func (r *request) outline() *inspect.Outline {
	if r.outlined == nil {
		r.outlined = inspect.NewOutline(r.broker)
	}
	return r.outlined
}

func showCluster(r *request) (any, error) { return inspect.ClusterStatus(r.broker), nil }

type operation func(*membership.Node, context.Context, func(membership.Progress)) error

func onMember(verb string, do func(*membership.Node, context.Context, string, func(membership.Progress)) error) func(*request) (any, error) {
	return func(r *request) (any, error) {
		name := r.PathValue("member")
		return r.operate(verb+" "+name, func(n *membership.Node, ctx context.Context, progress func(membership.Progress)) error {
			return do(n, ctx, name, progress)
		})
	}
}

func removeMember(r *request) (any, error) {
	verb, force := "remove", r.flag("force")
	if force {
		verb = "remove --force"
	}
	return onMember(verb, func(n *membership.Node, ctx context.Context, name string, progress func(membership.Progress)) error {
		return n.Remove(ctx, name, force, progress)
	})(r)
}

func rebalance(r *request) (any, error) { return r.operate("rebalance", (*membership.Node).Rebalance) }

func rebalanceLeaders(r *request) (any, error) {
	return r.operate("rebalance leaders", (*membership.Node).SpreadLeaders)
}

func setReplicas(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Only("replicas")
	body.Require("replicas")
	copies := int(body.Int("replicas"))
	if err := body.Err(); err != nil {
		return nil, err
	}
	return r.operate("replicas "+strconv.Itoa(copies), func(n *membership.Node, ctx context.Context, progress func(membership.Progress)) error {
		return n.SetCopies(ctx, copies, progress)
	})
}

// operate runs an operation on the cluster, and replies when it has finished. With ?progress=true it sends one report per
// line, from when the operation has been accepted.
func (r *request) operate(what string, run operation) (any, error) {
	for name := range r.query {
		if _, err := strconv.ParseBool(r.query.Get(name)); err != nil || name != "progress" && (name != "force" || r.Method != "DELETE") {
			return nil, badRequest("the query may have only progress=true, and for a removal force=true")
		}
	}
	if r.broker.Cluster() == nil {
		return nil, badRequest("node '%s' is in no cluster: to found one, start it with --cluster and --cluster-secret-file", r.nodeName())
	}
	var last apitypes.Progress
	var send func(any)
	err := r.logged(r.Context(), what, run, func(p membership.Progress) {
		last = apitypes.Progress{Step: p.Step, Count: p.Done, Total: p.Total, Waiting: p.Waiting}
		if send == nil && r.flag("progress") {
			send = r.sendLines()
		}
		if send != nil {
			send(last)
		}
	})
	if err != nil && r.Context().Err() != nil { // if it is the caller that has gone, nobody reads this
		err = refusal.New(refusal.Unavailable, "the node is stopping: repeat the operation on another")
	}
	if send == nil {
		return noContent, err
	}
	last.Done = true
	if err != nil {
		last.Error = err.Error()
	}
	send(last)
	return written{}, nil
}

func (r *request) logged(ctx context.Context, what string, run operation, progress func(membership.Progress)) error {
	logger := r.server.logger.With("operation", what[:min(len(what), 512)], "user", r.caller.Name)
	logger.Info("an operation on the cluster was asked for")
	record := r.editor().NewRecord(audit.ClusterRequest(what))
	if err := r.catalog.Store(record); err != nil {
		return err
	}
	err := run(r.broker.Cluster(), ctx, progress)
	if err != nil {
		record.Details = audit.Details("operation", what, "error", err)
		_ = r.catalog.Store(record) // or else only the log has the cause
		logger.Warn("an operation on the cluster did not finish", "cause", err.Error())
	} else {
		logger.Info("an operation on the cluster has finished")
	}
	return err
}

// beginRebalance is RabbitMQ's route, which does not wait. A single node has nothing to rebalance.
func beginRebalance(r *request) (any, error) {
	if s := r.server; r.broker.Cluster() != nil && s.rebalancing.CompareAndSwap(false, true) {
		s.running.Go(func() {
			defer s.rebalancing.Store(false)
			_ = r.logged(s.closing, "rebalance", (*membership.Node).Rebalance, func(membership.Progress) {}) // the log has the outcome
		})
	}
	return noContent, nil
}
