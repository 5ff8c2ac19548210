package shovel

import (
	"cmp"
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// countTimeout bounds an attempt to count a queue on another broker.
const countTimeout = 3 * time.Second

// A remoteLength is one such attempt. Its other fields may be read once done is closed.
type remoteLength struct {
	began time.Time
	done  chan struct{}
	ready int
	err   error
}

// Backlog is how many messages wait for a shovel in its source, including those that it has taken but not forwarded, of
// which the caller passes the number as pending. Another broker is asked on a separate connection, unless it has been
// asked after since, and the reply is awaited only until ctx ends. Streams on another broker cannot be counted.
func (sup *Supervisor) Backlog(ctx context.Context, s catalog.Shovel, pending int, since time.Time) (backlog int, known bool) {
	sup.mu.Lock()
	e := sup.entryLocked(s)
	spec, allowed := e.spec, sup.checkRunnable(s, e) == nil
	valid := e.invalid == nil
	sup.mu.Unlock()
	if !valid {
		return 0, false
	}
	name := cmp.Or(spec.Source.Queue, s.OwnQueue())
	if uri := spec.Source.URIs[0]; uri.Local() {
		return sup.localBacklog(s, sup.catalog.Queue(uri.Vhost, name), since)
	}
	if isStream := s.Placed || s.Since != 0; isStream || !allowed {
		return 0, false
	}
	length := sup.countRemote(s, spec, name, since)
	select {
	case <-length.done:
	case <-ctx.Done():
	}
	select {
	case <-length.done:
		return length.ready + pending, length.err == nil
	default:
		return 0, false
	}
}

func (sup *Supervisor) localBacklog(s catalog.Shovel, q *catalog.Queue, since time.Time) (backlog int, known bool) {
	if q == nil {
		return 0, true
	}
	state, _ := sup.broker.InspectSince(q, since)
	if q.Type() == catalog.Stream {
		return int(state.NextOffset - min(max(s.Offset, state.FirstOffset), state.NextOffset)), s.Placed && !state.Away
	}
	return state.Length(), !state.Away
}

func (sup *Supervisor) countRemote(s catalog.Shovel, spec definitions.Shovel, queue string, since time.Time) *remoteLength {
	sup.mu.Lock()
	defer sup.mu.Unlock()
	e := sup.entryLocked(s)
	if e.remoteLength != nil && !e.remoteLength.began.Before(since) {
		return e.remoteLength
	}
	length := &remoteLength{began: time.Now(), done: make(chan struct{})}
	e.remoteLength = length
	go func() {
		defer close(length.done)
		length.ready, length.err = newRunner(sup, s, spec).countReady(queue)
	}()
	return length
}

// countReady counts a queue at the source, with a runner that is made for this alone and then stopped.
func (r *runner) countReady(queue string) (int, error) {
	defer r.stop()
	defer time.AfterFunc(countTimeout, r.stop).Stop()
	ep, err := r.connect(r.ctx, r.spec.Source, "source")
	if err != nil {
		return 0, err
	}
	defer ep.close()
	found, err := ep.inspect(queue)
	if err != nil {
		return 0, err
	}
	return int(found.MessageCount), nil
}
