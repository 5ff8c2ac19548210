package shovel

import (
	"fmt"
	"maps"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// rateSpan is the time over which a rate is taken.
const rateSpan = 5 * time.Second

type sample struct {
	at        time.Time
	forwarded uint64
}

// report describes every shovel. Its description of another node's shovel is used only if that node does not reply.
func (sup *Supervisor) report() (all []apitypes.ShovelStatus) {
	sup.mu.Lock()
	defer sup.mu.Unlock()
	for _, s := range sup.catalog.Shovels() {
		all = append(all, sup.describe(s, sup.entryLocked(s)))
	}
	return all
}

func (sup *Supervisor) describe(s catalog.Shovel, e *entry) apitypes.ShovelStatus {
	status := apitypes.ShovelStatus{State: apitypes.ShovelStarting, Since: e.noticed.UnixMilli()}
	fields, progress, node := map[string]string{}, s.Progress, sup.nodeOf(s)
	for _, end := range e.spec.Ends() {
		if e.invalid == nil {
			maps.Copy(fields, end.Fields())
			fields[end.Prefix+"protocol"], fields[end.Prefix+"uri"] = end.Protocol, end.URIs[0].String()
		}
	}
	halt := func(reason string) {
		status.State, status.Reason, status.LastError = apitypes.ShovelTerminated, reason, reason
	}
	switch r, err := e.runner, sup.checkRunnable(s, e); {
	case err != nil:
		halt(err.Error())
	case !sup.leased():
		halt(fmt.Sprintf("node '%s' is %s", sup.broker.Options().Name, membership.CutOff))
	case node != "" && !sup.owns(s):
		halt(fmt.Sprintf("node '%s' does not answer", node))
	case r != nil && r.isFor(s) && r.ctx.Err() == nil:
		r.mu.Lock()
		status, progress = r.status, r.progress
		maps.Copy(fields, r.uris)
		r.mu.Unlock()
		status.Pending = int(r.pending.Load())
	}
	status.Partitions = len(s.Partitions)
	status.Vhost, status.Name, status.Definer, status.Node, status.Fields = s.Vhost, s.Name, s.Definer.Name, node, fields
	status.Remaining, status.Offset = -1, -1
	if progress.Counted {
		status.Remaining = int64(progress.Left)
	}
	if progress.Placed {
		status.Offset = int64(progress.Offset)
	}
	return status
}

func (sup *Supervisor) nodeOf(s catalog.Shovel) string {
	if sup.broker.Cluster() == nil {
		return sup.broker.Options().Name
	}
	if m := sup.broker.Cluster().Layout().Member(s.Node); m != nil {
		return m.Name
	}
	return ""
}

func (r *runner) sample() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := sample{time.Now(), r.status.Forwarded}
	if now.at.Sub(r.samples[len(r.samples)-1].at) < saveEvery/2 {
		return
	}
	for len(r.samples) > 1 && now.at.Sub(r.samples[0].at) > rateSpan {
		r.samples = r.samples[1:]
	}
	r.samples = append(r.samples, now)
	r.status.Rate = float64(now.forwarded-r.samples[0].forwarded) / now.at.Sub(r.samples[0].at).Seconds()
}

func (r *runner) setRunning(hindrance, reason string) {
	r.setState(apitypes.ShovelRunning, hindrance, reason)
}

func (r *runner) setFailed(cause error) { r.setState(apitypes.ShovelTerminated, "", cause.Error()) }

// noteError reports something that does not hold the shovel up.
func (r *runner) noteError(cause error) {
	r.mu.Lock()
	r.status.LastError, r.status.LastErrorAt = cause.Error(), time.Now().UnixMilli()
	r.mu.Unlock()
	r.logger.Warn("shovel goes on", "after", cause.Error())
}

// setState logs only a change.
func (r *runner) setState(state, hindrance, reason string) {
	r.mu.Lock()
	s := &r.status
	changed := s.State != state || s.Reason != reason
	if s.State != state {
		s.Since = time.Now().UnixMilli()
	}
	s.State, s.Hindrance, s.Reason = state, hindrance, reason
	if reason != "" {
		s.LastError, s.LastErrorAt = reason, time.Now().UnixMilli()
	}
	r.mu.Unlock()
	switch {
	case !changed:
	case reason != "":
		r.logger.Warn("shovel held up", "cause", reason)
	default:
		r.logger.Info("shovel running")
	}
}
