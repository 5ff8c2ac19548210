package shovel

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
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
// which the caller passes the number as pending. In a stream it counts offsets, from the next message on. Another broker is asked on a
// separate connection, unless it has been asked after since, and the reply is awaited only until ctx ends. RabbitMQ's streams cannot be counted.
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
	if uri := spec.Source.URIs[0]; uri.Local() && spec.Source.Topic != "" {
		topic, _ := sup.catalog.Topic(uri.Vhost, spec.Source.Topic)
		return sup.localStreamBacklog(ctx, s, topic.Partitions)
	} else if uri.Local() {
		return sup.localBacklog(ctx, s, sup.catalog.Queue(uri.Vhost, name), since)
	}
	if !allowed || s.Since != 0 && !s.Placed {
		return 0, false
	}
	length := sup.countRemote(s, spec, name, since)
	select {
	case <-length.done:
	case <-ctx.Done():
	}
	select {
	case <-length.done:
		if readsStreams(s) {
			return length.ready, length.err == nil
		}
		return length.ready + pending, length.err == nil
	default:
		return 0, false
	}
}

func readsStreams(s catalog.Shovel) bool { return s.Placed || s.Partitions != nil }

// storedOffsets returns how far a shovel has read each of its source's streams.
func storedOffsets(s catalog.Shovel, streams int) []uint64 {
	offsets := make([]uint64, streams)
	for n := range offsets {
		if n < len(s.Partitions) {
			offsets[n] = s.Partitions[n].Offset
		} else {
			offsets[n] = s.Offset
		}
	}
	return offsets
}

func backlogOf(streams []apitypes.SurveyedStream) (backlog int) {
	for _, stream := range streams {
		backlog += stream.Backlog()
	}
	return backlog
}

func (sup *Supervisor) localBacklog(ctx context.Context, s catalog.Shovel, q *catalog.Queue, since time.Time) (backlog int, known bool) {
	if q == nil {
		return 0, true
	}
	if q.Type() == catalog.Stream {
		return sup.localStreamBacklog(ctx, s, []*catalog.Queue{q})
	}
	state, _ := sup.broker.InspectSince(q, since)
	return state.Length(), !state.Away
}

func (sup *Supervisor) localStreamBacklog(ctx context.Context, s catalog.Shovel, streams []*catalog.Queue) (backlog int, known bool) {
	if !readsStreams(s) || slices.Contains(streams, nil) {
		return 0, false
	}
	var starts []shard.Cursor
	for _, offset := range storedOffsets(s, len(streams)) {
		starts = append(starts, shard.Cursor{Start: shard.AtOffset, Offset: offset})
	}
	found, err := sup.broker.Survey(ctx, streams, starts)
	return backlogOf(found), err == nil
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

// countReady counts a queue, a stream or a topic at the source, with a runner that is made for this alone and then stopped.
func (r *runner) countReady(queue string) (int, error) {
	defer r.stop()
	defer time.AfterFunc(countTimeout, r.stop).Stop()
	ep, err := r.connect(r.ctx, r.spec.Source, "source")
	if err != nil {
		return 0, err
	}
	defer ep.close()
	if from := r.spec.Source; readsStreams(r.shovel) || from.Topic != "" {
		shape, err := ep.describe(from)
		if err != nil {
			return 0, err
		}
		streams, err := ep.survey(from, storedOffsets(r.shovel, shape.Partitions), nil)
		return backlogOf(streams), err
	}
	found, err := ep.inspect(queue)
	if err != nil {
		return 0, err
	}
	return int(found.MessageCount), nil
}
