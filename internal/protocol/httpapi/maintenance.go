package httpapi

import (
	"net/http"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// setMaintenance puts the node under maintenance for a PUT, and takes it out for a DELETE.
func setMaintenance(r *request) (any, error) {
	set, on := r.server.options.SetMaintenance, r.Method == http.MethodPut
	if set == nil {
		return nil, refusal.New(refusal.Unsupported, "this node cannot be put under maintenance")
	}
	if err := set(on); err != nil {
		return nil, err
	}
	if !on {
		r.recordOrder("node.revived")
		r.server.logger.Info("maintenance has ended", "user", r.caller.Name)
		return noContent, nil
	}
	r.recordOrder("node.drained")
	r.server.logger.Warn("under maintenance: the node serves no clients until it is revived or restarted", "user", r.caller.Name)
	return noContent, r.broker.Evacuate(r.Context())
}
