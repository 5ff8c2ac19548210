package shovel

import (
	"cmp"
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// countWithin bounds an attempt to count a queue on another broker.
const countWithin = 3 * time.Second

// A remoteLength is one such attempt. Its other fields may be read once done is closed.
type remoteLength struct {
	began time.Time
	done  chan struct{}
	ready int
	err   error
}

// Backlog is how many messages wait for a shovel in its source, and it has taken from there but not forwarded. Of those it
// has pending. Another broker is asked on a connection of its own, unless that was done after a moment, and for no
// longer than the context lasts. Its streams cannot be counted.
func (c *Crew) Backlog(ctx context.Context, s catalog.Shovel, pending int, since time.Time) (backlog int, known bool) {
	c.mu.Lock()
	e := c.enrol(s)
	spec, allowed := e.spec, c.impediment(s, e) == nil
	valid := e.invalid == nil
	c.mu.Unlock()
	if !valid {
		return 0, false
	}
	name := cmp.Or(spec.Source.Queue, s.OwnQueue())
	if uri := spec.Source.URIs[0]; uri.Local() {
		return c.localBacklog(s, c.catalog.Queue(uri.Vhost, name), since)
	}
	if isStream := s.Placed || s.Since != 0; isStream || !allowed {
		return 0, false
	}
	length := c.countRemote(s, spec, name, since)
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

func (c *Crew) localBacklog(s catalog.Shovel, q *catalog.Queue, since time.Time) (backlog int, known bool) {
	if q == nil {
		return 0, true
	}
	state, _ := c.broker.InspectSince(q, since)
	if q.Type() == catalog.Stream {
		return int(state.NextOffset - min(max(s.Offset, state.FirstOffset), state.NextOffset)), s.Placed && !state.Away
	}
	return state.Length(), !state.Away
}

func (c *Crew) countRemote(s catalog.Shovel, spec definitions.Shovel, queue string, since time.Time) *remoteLength {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.enrol(s)
	if e.remoteLength != nil && !e.remoteLength.began.Before(since) {
		return e.remoteLength
	}
	length := &remoteLength{began: time.Now(), done: make(chan struct{})}
	e.remoteLength = length
	go func() {
		defer close(length.done)
		length.ready, length.err = newRunner(c, s, spec).countReady(queue)
	}()
	return length
}

// countReady is all that its runner does.
func (r *runner) countReady(queue string) (int, error) {
	defer r.stop()
	defer time.AfterFunc(countWithin, r.stop).Stop()
	l, err := r.connect(r.life, r.spec.Source, "source")
	if err != nil {
		return 0, err
	}
	defer l.close()
	found, err := l.inspect(queue)
	if err != nil {
		return 0, err
	}
	return int(found.MessageCount), nil
}
