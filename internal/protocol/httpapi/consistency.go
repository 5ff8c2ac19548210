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

// servedWhenCutOff are the prefixes of the routes that a node serves even when it is cut off: those that show an operator what
// is wrong, and those that act on this node alone.
var servedWhenCutOff = []string{
	"GET /api/version", "GET /api/auth", "GET /api/whoami", "GET /api/overview", "GET /api/cluster-name", "GET /api/nodes",
	"GET /api/feature-flags", "GET /api/health", "GET /metrics", "GET /api/connections", "DELETE /api/connections", "GET /api/channels",
	"GET /api/usagi/status", "GET /api/usagi/cluster", "GET /api/usagi/doctor",
	"PUT /api/usagi/memory-watermark", "PUT /api/usagi/disk-free-limit", "POST /api/usagi/shutdown",
	"PUT /api/usagi/maintenance", "DELETE /api/usagi/maintenance", "PUT /api/usagi/log-level",
}

// needsFreshCatalog says whether a route must see every change of definitions that has been completed on any node. The console
// may read a stale catalog, and says so on the page. But it must show no message to a user who may have lost the right to it,
// and export nothing that may be out of date.
func (found *route) needsFreshCatalog(by listenerKind) bool {
	name := found.method + " " + found.pattern
	return (by != viaConsole || found.method != http.MethodGet || strings.HasSuffix(found.pattern, "/messages") || strings.HasPrefix(found.pattern, "/api/definitions")) &&
		!slices.ContainsFunc(servedWhenCutOff, func(start string) bool { return strings.HasPrefix(name, start) })
}

// consistently runs a request as if the cluster were one node: it waits for an up-to-date catalog before, and for a change to
// reach the other nodes after. The login must be within handle, since the user may be new.
func (r *request) consistently(found *route, by listenerKind, handle func() (any, error)) (any, error) {
	member := r.broker.Cluster()
	if member == nil {
		return handle()
	}
	if !found.needsFreshCatalog(by) {
		r.w.Header().Set(apitypes.CutOffHeader, strconv.FormatBool(!member.Leased()))
		return handle()
	}
	if err := r.awaitCatalog(); err != nil {
		return nil, err
	}
	// Only a change of definitions replies with a bare status. A reply that holds messages must not be lost to a failed wait.
	result, err := handle()
	if _, bare := result.(status); bare && err == nil {
		err = r.broker.AwaitPropagation()
	}
	return result, err
}

// awaitCatalog keeps a GET waiting for longer than a failover only while most nodes are reachable.
func (r *request) awaitCatalog() error {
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
