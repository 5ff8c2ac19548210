package httpapi

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/doctor"
	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// diagnosticRoutes serve the questions "what is wrong?" and "where did my message go?", and the transfers that follow from
// them.
var diagnosticRoutes = []route{
	{"POST", "/api/usagi/explain/{vhost}/{exchange}", management, explain},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/explain", management, explain},
	{"GET", "/api/usagi/drops", management, listDrops},
	{"GET", "/api/usagi/drops/{vhost}", management, listDrops},
	{"GET", "/api/usagi/audit", administrator, listAudit},
	{"GET", "/api/usagi/doctor", management, showDiagnosis},
	{"GET", "/api/usagi/doctor/{vhost}", management, showDiagnosis},
	{"GET", "/api/usagi/queues/{vhost}/{queue}/messages", management, peek},
	{"GET", "/api/usagi/exchanges/{vhost}/{exchange}/messages", management, peek},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/replay", management, serveTransfer(transfer.Replay)},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/move", management, serveTransfer(transfer.Move)},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/delete", management, serveTransfer(transfer.Delete)},
	{"POST", "/api/usagi/exchanges/{vhost}/{exchange}/delete", management, serveTransfer(transfer.Delete)},
}

// explain traces a message that is published to the path's {exchange}, or that is dead-lettered by its {queue}.
func explain(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	key, properties := readEnvelope(body)
	reason, publishedTo := cmp.Or(body.Text("reason"), message.Rejected.String()), body.Text("exchange")
	if err := body.Err(); err != nil {
		return nil, err
	}
	probe := catalog.Probe{Vhost: r.vhost(), Key: key, Headers: message.Headers(properties), Properties: properties}
	if r.hasWildcard("exchange") {
		probe.Exchange = r.exchangeName("exchange")
		return r.catalog.Explain(probe)
	}
	reasons := []message.DeathReason{message.Rejected, message.Expired, message.Overflowed, message.OverDelivered}
	i := slices.IndexFunc(reasons, func(f message.DeathReason) bool { return f.String() == reason })
	if i < 0 {
		return nil, badRequest("reason must be rejected, expired, maxlen or delivery_limit")
	}
	probe.Exchange, probe.DiesIn, probe.DeathReason = publishedTo, r.queue(), reasons[i]
	if probe.DiesIn == nil {
		return nil, refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", r.PathValue("queue"), r.vhost())
	}
	return r.catalog.Explain(probe)
}

func listDrops(r *request) (any, error) {
	cause, kind, name, named := r.query.Get("cause"), r.query.Get("kind"), r.query.Get("name"), r.query.Has("name")
	offset, offsetErr := r.number("offset", 0, 0, math.MaxInt)
	limit, limitErr := r.number("limit", math.MaxInt, 1, math.MaxInt)
	switch err := cmp.Or(offsetErr, limitErr); {
	case err != nil:
		return nil, err
	case cause != "" && !slices.Contains(drops.Names(), cause):
		return nil, badRequest("cause must be one of %s", strings.Join(drops.Names(), ", "))
	case kind != "" && kind != apitypes.Queue && kind != apitypes.Exchange:
		return nil, badRequest("kind must be queue or exchange")
	}
	found, silent := inspect.Discards(r.broker, inspect.DropFilter{Vhosts: r.vhosts(), Cause: cause, Kind: kind, Name: name, Named: named})
	r.noteUnanswered(silent)
	found = found[min(offset, len(found)):]
	described := inspect.DescribeDrops(r.broker, found[:min(limit, len(found))], r.catalog.RightsOf(r.caller.Principal))
	if !r.flag("unexamined") {
		return described, nil
	}
	omissions := slices.Concat(r.closedVhosts(), doctor.SilentNodes(silent, "drops"), inspect.Restarts(r.broker, time.Time{}))
	return apitypes.DropReport{Drops: described, Unexamined: append([]apitypes.Omission{}, omissions...)}, nil
}

func showDiagnosis(r *request) (any, error) {
	const day = 24 * 60 * 60
	seconds, err := r.number("patience", 0, 1, day)
	kind, name := r.query.Get("kind"), r.query.Get("name")
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains([]string{"", apitypes.Queue, apitypes.Exchange, apitypes.Connection, apitypes.Channel}, kind):
		return nil, badRequest("kind must be queue, exchange, connection or channel")
	case (kind != "") != r.query.Has("name"):
		return nil, badRequest("kind and name must be given together")
	case kind == apitypes.Exchange && name == catalog.DefaultExchangeAlias:
		name = ""
	}
	return doctor.Examine(r.broker, doctor.Scope{
		Vhosts: r.vhosts(), Kind: kind, Name: name, Unexamined: r.closedVhosts(), Patience: time.Duration(seconds) * time.Second,
		User: r.caller.Principal, Users: r.caller.has(administrator), Shovels: r.caller.seesShovels(), Policymaker: r.caller.has(policymaker),
		Monitor: r.caller.has(monitoring),
	})
}

// closedVhosts describes the vhosts that a reply for all vhosts leaves out. A caller without monitoring is not told whether
// there are any.
func (r *request) closedVhosts() []apitypes.Omission {
	if r.hasWildcard("vhost") {
		return nil
	}
	if !r.caller.has(monitoring) {
		return []apitypes.Omission{{What: "vhosts", Text: "Any vhost in which you have no permissions is left out."}}
	}
	var closed []string
	for _, v := range r.catalog.Vhosts() {
		if !r.mayEnter(v.Name) {
			closed = append(closed, v.Name)
		}
	}
	return doctor.ClosedVhosts(closed)
}
