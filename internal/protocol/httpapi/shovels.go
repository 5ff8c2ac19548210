package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/bridge/shovel"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// shovelRoutes are those of RabbitMQ's shovel management plugin. A shovel is defined as a parameter.
var shovelRoutes = []route{
	{"GET", "/api/shovels", management, listShovels},
	{"GET", "/api/shovels/{vhost}", onlooker, listShovels},
	{"GET", "/api/shovels/vhost/{vhost}/{name}", onlooker, showShovel},
	{"DELETE", "/api/shovels/vhost/{vhost}/{name}", policymaker, deleteShovel},
	{"DELETE", "/api/shovels/vhost/{vhost}/{name}/restart", policymaker, restartShovel},
}

func (c caller) seesShovels() bool { return c.has(monitoring) || c.has(policymaker) }

func (r *request) shovels() (items []object, _ error) {
	if !r.caller.seesShovels() {
		return nil, r.refuse(demands[monitoring].refusal)
	}
	for _, s := range r.broker.Shovels() {
		if r.fits("vhost", s.Vhost) && r.fits("name", s.Name) && r.mayWatch(s.Vhost) {
			items = append(items, shovelStatus(s))
		}
	}
	return items, nil
}

func shovelStatus(s apitypes.ShovelStatus) object {
	o := object{
		"name": s.Name, "vhost": s.Vhost, "type": "dynamic", "node": s.Node, "state": s.State, "reason": unlessEmpty(s.Reason),
		"timestamp": time.UnixMilli(s.Since).UTC().Format(time.DateTime), "forwarded": s.Forwarded, "pending": s.Pending,
		"remaining": "unlimited", "remaining_unacked": "unlimited",
		// These are usagi's own.
		"forwarded_details": object{"rate": s.Rate}, "defined_by": unlessEmpty(s.Definer),
		"last_error": unlessEmpty(s.LastError), "last_error_at": unlessZero(int(s.LastErrorAt)),
	}
	for name, value := range s.Fields {
		o[strings.ReplaceAll(name, "-", "_")] = value
	}
	if s.State == apitypes.ShovelRunning {
		o["blocked_status"] = cmp.Or(s.Hindrance, apitypes.ShovelRunning)
	}
	if s.Remaining >= 0 {
		o["remaining"], o["remaining_unacked"] = max(s.Remaining-int64(s.Pending), 0), s.Remaining
	}
	if s.Offset >= 0 {
		o["offset"] = s.Offset
	}
	return o
}

func listShovels(r *request) (any, error) {
	shovels, err := r.shovels()
	if err != nil {
		return nil, err
	}
	patience, cancel := context.WithCancel(r.Context())
	time.AfterFunc(listPatience, cancel) // the members are worked out as the reply is sent
	if r.flag("backlog") {
		r.addDropped(shovels)
	}
	items := make([]view, len(shovels))
	for i, s := range shovels {
		items[i] = s
		if r.flag("backlog") {
			items[i] = withBacklog{s, func() any { return r.backlogOf(patience, s, time.Now().Add(-listedBacklogAge)) }}
		}
	}
	return r.list(items)
}

// A list waits so long in all for other brokers to count their queues, and takes a count of this age.
const (
	listPatience     = 500 * time.Millisecond
	listedBacklogAge = 2 * time.Second
)

// withBacklog is a shovel's status, with a member that may take a call to another broker.
type withBacklog struct {
	object
	backlog func() any
}

func (s withBacklog) names() iter.Seq[string] {
	return slices.Values(append(slices.Collect(s.object.names()), "backlog"))
}

func (s withBacklog) member(name string) any {
	if name == "backlog" {
		return s.backlog()
	}
	return s.object.member(name)
}

// backlogOf gives nil if it is unknown.
func (r *request) backlogOf(ctx context.Context, status object, since time.Time) any {
	s, found := r.catalog.Shovel(status["vhost"].(string), status["name"].(string))
	if count := r.server.options.ShovelBacklog; found && count != nil {
		if backlog, known := count(ctx, s, status["pending"].(int), since); known {
			return backlog
		}
	}
	return nil
}

// exactBacklog is a shovel's as of now.
func (r *request) exactBacklog(s catalog.Shovel) (backlog int, known bool) {
	for _, status := range r.broker.Shovels() {
		if status.Vhost == s.Vhost && status.Name == s.Name {
			backlog, known = r.backlogOf(r.Context(), shovelStatus(status), time.Now()).(int)
		}
	}
	return backlog, known
}

// addDropped says how many messages a local source has discarded that were waiting for a shovel.
func (r *request) addDropped(shovels []object) {
	var vhosts []string
	for _, v := range r.catalog.Vhosts() {
		if r.mayWatch(v.Name) {
			vhosts = append(vhosts, v.Name)
		}
	}
	tallies, _ := r.broker.Discards(broker.DropFilter{Vhosts: vhosts, Kind: apitypes.Queue, NoSamples: true})
	dropped := map[[2]string]int{}
	for _, t := range tallies {
		if t.Cause == drops.Overflow || t.Cause == drops.Expired {
			dropped[[2]string{t.Vhost, t.Name}] += int(t.Count)
		}
	}
	for _, status := range shovels {
		s, _ := r.catalog.Shovel(status["vhost"].(string), status["name"].(string))
		if spec, err := definitions.ParseShovel(s.Value); err == nil && spec.Source.URIs[0].Local() {
			status["backlog_dropped"] = unlessZero(dropped[[2]string{spec.Source.URIs[0].Vhost, cmp.Or(spec.Source.Queue, s.OwnQueue())}])
		}
	}
}

// showShovel gives the status, as RabbitMQ once did, with the parameter, as it does now.
func showShovel(r *request) (any, error) {
	shovels, err := r.shovels()
	s, found := r.catalog.Shovel(r.vhost(), r.PathValue("name"))
	if err != nil || !found || shovels == nil {
		return nil, cmp.Or[error](err, errNotFound)
	}
	shovels[0]["component"], shovels[0]["value"] = definitions.ShovelComponent, json.RawMessage(definitions.MaskShovel(s.Value))
	if r.flag("backlog") {
		r.addDropped(shovels)
		shovels[0]["backlog"] = r.backlogOf(r.Context(), shovels[0], time.Now())
	}
	return r.show(shovels[0])
}

func deleteShovel(r *request) (any, error) {
	return afterDelete(r.changer().DeleteShovel(r.vhost(), r.PathValue("name")))
}

func restartShovel(r *request) (any, error) {
	return afterDelete(r.catalog.RestartShovel(r.vhost(), r.PathValue("name")))
}

// sign makes the caller the definer of the shovels. Those may log in as a user who is kept to this machine only if the
// caller is on it, and is such a user or could become one.
func (r *request) sign(d *catalog.Definitions) {
	privileged := r.caller.has(administrator) || slices.Contains(r.broker.Options().LoopbackUsers, r.caller.Name)
	d.DefinedBy(r.caller.Principal, r.caller.IsOwner() || privileged && listener.IsLoopback(r.RemoteAddr))
}

func (r *request) vetShovels(d catalog.Definitions) error {
	for _, s := range d.Shovels {
		if err := shovel.CheckPermissions(r.broker, s); err != nil {
			return err
		}
	}
	return nil
}

// maskShovels keeps their passwords from all but an administrator, who can export them, and the one who gave them.
func (r *request) maskShovels(d catalog.Definitions) catalog.Definitions {
	for i, s := range d.Shovels {
		if !s.Definer.Is(r.caller.Principal) && !r.caller.has(administrator) {
			d.Shovels[i].Value = definitions.MaskShovel(s.Value)
		}
	}
	return d
}
