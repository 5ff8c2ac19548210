package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/bridge/shovel"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// shovelRoutes are those of RabbitMQ's shovel management plugin. A shovel is defined as a parameter.
var shovelRoutes = []route{
	{"GET", "/api/shovels", management, listShovels},
	{"GET", "/api/shovels/{vhost}", observer, listShovels},
	{"GET", "/api/shovels/vhost/{vhost}/{name}", observer, showShovel},
	{"DELETE", "/api/shovels/vhost/{vhost}/{name}", policymaker, deleteShovel},
	{"DELETE", "/api/shovels/vhost/{vhost}/{name}/restart", policymaker, restartShovel},
}

func (c caller) seesShovels() bool { return c.has(monitoring) || c.has(policymaker) }

func (r *request) shovels() (found []apitypes.ShovelInfo, _ error) {
	if !r.caller.seesShovels() {
		return nil, r.refuse(requirements[monitoring].refusal)
	}
	for _, s := range r.broker.Shovels() {
		if r.pathAllows("vhost", s.Vhost) && r.pathAllows("name", s.Name) && r.mayWatch(s.Vhost) {
			found = append(found, describeShovel(s))
		}
	}
	return found, nil
}

func describeShovel(s apitypes.ShovelStatus) apitypes.ShovelInfo {
	optional := func(field string) *string {
		if value, set := s.Fields[field]; set {
			return &value
		}
		return nil
	}
	info := apitypes.ShovelInfo{
		Name: s.Name, Vhost: s.Vhost, Type: "dynamic", Node: s.Node, DefinedBy: s.Definer,
		State: s.State, Since: time.UnixMilli(s.Since).UTC().Format(time.DateTime), Reason: s.Reason, LastError: s.LastError, LastErrorAt: s.LastErrorAt,
		Forwarded: s.Forwarded, ForwardedDetails: apitypes.Details{Rate: s.Rate}, Pending: s.Pending, Remaining: "unlimited", RemainingUnacked: "unlimited",
		SourceProtocol: s.Fields["src-protocol"], SourceURI: s.Fields["src-uri"], SourceQueue: s.Fields["src-queue"],
		SourceExchange: optional("src-exchange"), SourceKey: optional("src-exchange-key"),
		DestinationProtocol: s.Fields["dest-protocol"], DestinationURI: s.Fields["dest-uri"], DestinationQueue: s.Fields["dest-queue"],
		DestinationExchange: optional("dest-exchange"), DestinationKey: optional("dest-exchange-key"),
		SourceTopic: s.Fields["src-topic"], DestinationTopic: s.Fields["dest-topic"], Partitions: s.Partitions,
	}
	if s.State == apitypes.ShovelRunning {
		info.Blocked = cmp.Or(s.Hindrance, apitypes.ShovelRunning)
	}
	if s.Remaining >= 0 {
		info.Remaining, info.RemainingUnacked = max(s.Remaining-int64(s.Pending), 0), s.Remaining
	}
	if s.Offset >= 0 {
		info.Offset = &s.Offset
	}
	return info
}

func listShovels(r *request) (any, error) {
	shovels, err := r.shovels()
	if err != nil {
		return nil, err
	}
	if !r.flag("backlog") {
		return r.list(itemsOf(shovels))
	}
	ctx, cancel := context.WithCancel(r.Context())
	time.AfterFunc(listedBacklogTimeout, cancel) // not deferred: the items are described as the reply is sent
	r.addDropped(shovels)
	return r.list(describeEach(shovels, func(s apitypes.ShovelInfo, info *apitypes.ShovelInfo, want wanted) any {
		*info = s
		if want.has(&info.Backlog) { // which may take a call to another broker
			info.Backlog = r.backlogOf(ctx, s, time.Now().Add(-listedBacklogAge))
		}
		return info
	}))
}

// A list waits this long in all for other brokers to count their queues, and accepts a count of this age.
const (
	listedBacklogTimeout = 500 * time.Millisecond
	listedBacklogAge     = 2 * time.Second
)

// backlogOf returns nil if it is unknown.
func (r *request) backlogOf(ctx context.Context, info apitypes.ShovelInfo, since time.Time) *int {
	s, found := r.catalog.Shovel(info.Vhost, info.Name)
	if count := r.server.options.ShovelBacklog; found && count != nil {
		if backlog, known := count(ctx, s, info.Pending, since); known {
			return &backlog
		}
	}
	return nil
}

// exactBacklog is a shovel's backlog as of now.
func (r *request) exactBacklog(s catalog.Shovel) (backlog int, known bool) {
	for _, status := range r.broker.Shovels() {
		if status.Vhost == s.Vhost && status.Name == s.Name {
			if counted := r.backlogOf(r.Context(), describeShovel(status), time.Now()); counted != nil {
				return *counted, true
			}
		}
	}
	return 0, false
}

// addDropped adds how many messages that were waiting for each shovel its local source has discarded.
func (r *request) addDropped(shovels []apitypes.ShovelInfo) {
	var vhosts []string
	for _, v := range r.catalog.Vhosts() {
		if r.mayWatch(v.Name) {
			vhosts = append(vhosts, v.Name)
		}
	}
	tallies, _ := inspect.Discards(r.broker, inspect.DropFilter{Vhosts: vhosts, Kind: apitypes.Queue, NoSamples: true})
	dropped := map[[2]string]int{}
	for _, t := range tallies {
		if t.Cause == drops.Overflow || t.Cause == drops.Expired {
			dropped[[2]string{t.Vhost, t.Name}] += int(t.Count)
		}
	}
	for i, info := range shovels {
		s, _ := r.catalog.Shovel(info.Vhost, info.Name)
		if spec, err := definitions.ParseShovel(s.Value); err == nil && spec.Source.URIs[0].Local() {
			shovels[i].BacklogDropped = dropped[[2]string{spec.Source.URIs[0].Vhost, cmp.Or(spec.Source.Queue, s.OwnQueue())}]
		}
	}
}

// showShovel replies with both the status, as older RabbitMQ does, and the parameter, as newer RabbitMQ does.
func showShovel(r *request) (any, error) {
	shovels, err := r.shovels()
	s, found := r.catalog.Shovel(r.vhost(), r.PathValue("name"))
	if err != nil || !found || shovels == nil {
		return nil, cmp.Or[error](err, errNotFound)
	}
	shovels[0].Component, shovels[0].Value = definitions.ShovelComponent, json.RawMessage(definitions.MaskShovel(s.Value))
	if r.flag("backlog") {
		r.addDropped(shovels)
		shovels[0].Backlog = r.backlogOf(r.Context(), shovels[0], time.Now())
	}
	return r.show(shovels[0])
}

func deleteShovel(r *request) (any, error) {
	return afterDelete(r.changer().DeleteShovel(r.vhost(), r.PathValue("name")))
}

func restartShovel(r *request) (any, error) {
	return afterDelete(r.catalog.RestartShovel(r.vhost(), r.PathValue("name")))
}

// setDefiner records the caller as the one who defined the shovels. Those may log in as a loopback-only user only if the
// caller is on this machine, and is such a user or an administrator.
func (r *request) setDefiner(d *catalog.Definitions) {
	privileged := r.caller.has(administrator) || slices.Contains(r.broker.Options().LoopbackUsers, r.caller.Name)
	d.DefinedBy(r.caller.Principal, r.caller.IsOwner() || privileged && listener.IsLoopback(r.RemoteAddr))
}

func (r *request) checkShovels(d catalog.Definitions) error {
	for _, s := range d.Shovels {
		if err := shovel.CheckPermissions(r.broker, s); err != nil {
			return err
		}
	}
	return nil
}

// maskShovels hides their passwords from all but an administrator, who can export them, and the user who supplied them.
func (r *request) maskShovels(d catalog.Definitions) catalog.Definitions {
	for i, s := range d.Shovels {
		if !s.Definer.Is(r.caller.Principal) && !r.caller.has(administrator) {
			d.Shovels[i].Value = definitions.MaskShovel(s.Value)
		}
	}
	return d
}
