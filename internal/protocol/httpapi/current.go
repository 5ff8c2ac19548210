package httpapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// ownAffairs are the beginnings of the routes that a node answers even when it is cut off: those that show an
// operator what is wrong, and those that act on this node alone.
var ownAffairs = []string{
	"GET /api/version", "GET /api/auth", "GET /api/whoami", "GET /api/overview", "GET /api/cluster-name", "GET /api/nodes",
	"GET /api/feature-flags", "GET /api/health", "GET /metrics", "GET /api/connections", "DELETE /api/connections", "GET /api/channels",
	"GET /api/usagi/status", "GET /api/usagi/cluster", "GET /api/usagi/doctor",
	"PUT /api/usagi/memory-watermark", "PUT /api/usagi/disk-free-limit", "POST /api/usagi/shutdown",
}

// needsCurrent says whether a route must see every change of definitions that has been finished on any node.
// The console reads what there is, and says so on the page, but shows no message to a user who may have lost the right to it,
// and exports nothing that may be out of date.
func (found *route) needsCurrent(by door) bool {
	name := found.method + " " + found.pattern
	return (by != consoleDoor || found.method != http.MethodGet || strings.HasSuffix(found.pattern, "/messages") || strings.HasPrefix(found.pattern, "/api/definitions")) &&
		!slices.ContainsFunc(ownAffairs, func(start string) bool { return strings.HasPrefix(name, start) })
}

// inStep runs a request as if the cluster were one node. The login is part of it, since the user may be new.
func (r *request) inStep(found *route, by door, answer func() (any, error)) (any, error) {
	member := r.broker.Cluster()
	if member == nil {
		return answer()
	}
	if !found.needsCurrent(by) {
		r.w.Header().Set(apitypes.CutOffHeader, strconv.FormatBool(!member.Leased()))
		return answer()
	}
	if err := r.awaitCurrent(); err != nil {
		return nil, err
	}
	// A change of definitions answers with a bare status. A reply that has messages must not be lost to a wait.
	result, err := answer()
	if _, bare := result.(status); bare && err == nil {
		err = r.broker.AwaitPropagation()
	}
	return result, err
}

// awaitCurrent keeps a reader waiting for longer than a failover only while most nodes are within reach.
func (r *request) awaitCurrent() error {
	err := r.broker.AwaitCatalogBriefly()
	if err == nil {
		return nil
	}
	if o := inspect.NewOutline(r.broker); r.Method != http.MethodGet || 2*o.Running() > len(o.Nodes) {
		err = r.broker.AwaitCatalog()
	}
	if err != nil && r.running() {
		return refusal.New(refusal.Unavailable, "%v: 'usagi doctor' says which nodes it lacks, and what to do", err)
	}
	return err
}
