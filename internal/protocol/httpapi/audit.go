package httpapi

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const defaultAuditLimit = 1000

var auditParameters = []string{"kind", "user", "vhost", "name", "action", "search", "since", "until", "after", "before", "limit"}

// listAudit takes the vhost in the query, since it may have been deleted. It refuses a parameter that it does not know, since a
// misspelt filter would seem to have matched every entry.
func listAudit(r *request) (any, error) {
	for name := range r.query {
		if !slices.Contains(auditParameters, name) {
			return nil, badRequest("%.64s is no parameter: there are %s", name, strings.Join(auditParameters, ", "))
		}
	}
	var err error
	number := func(name string, otherwise, least int) int {
		n, fault := r.number(name, otherwise, least, math.MaxInt)
		err = cmp.Or(err, fault)
		return n
	}
	q := r.query
	f := inspect.AuditFilter{
		User: q.Get("user"), Vhost: q.Get("vhost"), Name: q.Get("name"), Action: q.Get("action"), Search: q.Get("search"),
		Since: int64(number("since", 0, 0)), Until: int64(number("until", math.MaxInt, 0)),
		After: uint64(number("after", 0, 0)), Before: uint64(number("before", math.MaxInt, 0)), Limit: number("limit", defaultAuditLimit, 1),
	}
	if err != nil {
		return nil, err
	}
	names := audit.KindNames()
	wanted := strings.Split(cmp.Or(q.Get("kind"), strings.Join(names, ",")), ",")
	if slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(names, name) }) {
		return nil, badRequest("kind must be one or more of %s", strings.Join(names, ", "))
	}
	for kind := range audit.Kinds {
		if slices.Contains(wanted, kind.String()) {
			f.Kinds = append(f.Kinds, kind)
		}
	}
	return inspect.Audit(r.broker, f), nil
}

// editor changes the catalog in the caller's name.
func (r *request) editor() *catalog.Editor { return r.catalog.As(r.caller.Principal) }

// recordOrder is for an order to this node, which may be cut off, and so must not wait for the audit trail.
func (r *request) recordOrder(action string, details ...any) {
	r.broker.RecordLater(r.caller.Principal, audit.Entry{Kind: audit.Administration, Action: action, Name: r.nodeName(), Details: audit.Details(details...)})
}

// recordExport comes before anything is sent, so that nothing leaves unrecorded.
func (r *request) recordExport(action string) error {
	return r.editor().Record(audit.Entry{Kind: audit.Exports, Action: action, Vhost: r.vhost()})
}
