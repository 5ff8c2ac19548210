package httpapi

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// checkMayErase keeps what deletes a node's data for the owner of its directory, who could do that anyway.
func (r *request) checkMayErase() error {
	switch {
	case !r.caller.IsOwner():
		return refusal.New(refusal.Denied, "only a command on the node's own machine, without --url, may delete its data")
	case r.server.options.Reset == nil:
		return refusal.New(refusal.Unsupported, "this node cannot restart, since a program has embedded it")
	}
	return nil
}

func resetNode(r *request) (any, error) {
	if err := r.checkMayErase(); err != nil {
		return nil, err
	}
	if r.broker.Cluster() != nil { // which keeps the entry, and may be left before one that is stored later arrives
		if err := r.editor().Record(audit.ClusterRequest("reset " + r.nodeName())); err != nil {
			return nil, err
		}
	}
	if err := r.server.options.Reset(); err != nil {
		return nil, err
	}
	return r.replyAfterClose()
}

// joinCluster takes {"node": NAME}. It answers 204 if the node is a member of that one's cluster already.
func joinCluster(r *request) (any, error) {
	if err := r.checkMayErase(); err != nil {
		return nil, err
	}
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("node")
	node := body.Text("node")
	if err := body.Err(); err != nil {
		return nil, err
	}
	if restarting, err := r.server.options.Join(r.Context(), node); err != nil || !restarting {
		return noContent, err
	}
	return r.replyAfterClose()
}
