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

// report describes every shovel. What it says of another node's stands only if that node does not answer.
func (c *Crew) report() (all []apitypes.ShovelStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.catalog.Shovels() {
		all = append(all, c.describe(s, c.enrol(s)))
	}
	return all
}

func (c *Crew) describe(s catalog.Shovel, e *entry) apitypes.ShovelStatus {
	status := apitypes.ShovelStatus{State: apitypes.ShovelStarting, Since: e.noticed.UnixMilli()}
	fields, progress, node := map[string]string{}, s.Progress, c.nodeOf(s)
	for _, end := range e.spec.Ends() {
		if e.invalid == nil {
			maps.Copy(fields, end.Fields())
			fields[end.Prefix+"protocol"], fields[end.Prefix+"uri"] = end.Protocol, end.URIs[0].String()
		}
	}
	halt := func(reason string) {
		status.State, status.Reason, status.LastError = apitypes.ShovelTerminated, reason, reason
	}
	switch r, err := e.runner, c.impediment(s, e); {
	case err != nil:
		halt(err.Error())
	case !c.leased():
		halt(fmt.Sprintf("node '%s' is %s", c.broker.Options().Name, membership.CutOff))
	case node != "" && !c.holds(s):
		halt(fmt.Sprintf("node '%s' does not answer", node))
	case r != nil && r.isFor(s) && r.life.Err() == nil:
		r.mu.Lock()
		status, progress = r.status, r.progress
		maps.Copy(fields, r.uris)
		r.mu.Unlock()
		status.Pending = int(r.pending.Load())
	}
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

func (c *Crew) nodeOf(s catalog.Shovel) string {
	if c.broker.Cluster() == nil {
		return c.broker.Options().Name
	}
	if m := c.broker.Cluster().Layout().Member(s.Node); m != nil {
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

// setState logs only what is news.
func (r *runner) setState(state, hindrance, reason string) {
	r.mu.Lock()
	s := &r.status
	news := s.State != state || s.Reason != reason
	if s.State != state {
		s.Since = time.Now().UnixMilli()
	}
	s.State, s.Hindrance, s.Reason = state, hindrance, reason
	if reason != "" {
		s.LastError, s.LastErrorAt = reason, time.Now().UnixMilli()
	}
	r.mu.Unlock()
	switch {
	case !news:
	case reason != "":
		r.logger.Warn("shovel held up", "cause", reason)
	default:
		r.logger.Info("shovel running")
	}
}
