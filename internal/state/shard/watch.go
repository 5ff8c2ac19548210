package shard

import (
	"context"
	"sync"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// A Watcher tells a reader which of its streams have changed, so that the quiet ones cost it nothing. One goroutine
// uses it and its watches at a time.
type Watcher struct {
	signal chan struct{}

	mu      sync.Mutex // taken under a shard's lock
	changed []*Watch
}

// A Watch waits for the next change in one stream's bounds, or for the stream to be no longer served. It fires once
// for each Start, so a stream that is written faster than it is read pays for only one of its messages.
type Watch struct {
	// Owner is for the caller to know it by.
	Owner any

	watcher *Watcher
	shard   *Shard
	stream  uint64
}

// NewWatcher returns a watcher that has no watches.
func NewWatcher() *Watcher { return &Watcher{signal: make(chan struct{}, 1)} }

// Start points a watch at a stream. It fires at once if the bounds are no longer those that the caller has seen.
func (w *Watcher) Start(watch *Watch, s *Shard, stream uint64, seen Bounds) {
	if watch.shard != s || watch.stream != stream {
		watch.Stop()
	}
	s.lock()
	defer s.unlock()
	watch.watcher, watch.shard, watch.stream = w, s, stream
	q, err := s.find(stream)
	if err != nil || q.streamLane().bounds() != seen {
		watch.fire()
		return
	}
	if q.pullers == nil {
		q.pullers = map[*Watch]struct{}{}
	}
	q.pullers[watch] = struct{}{}
}

// Stop has the shard forget the watch. If that has fired already, TakeChanged still returns it.
func (watch *Watch) Stop() {
	s := watch.shard
	if s == nil {
		return
	}
	s.lock()
	defer s.unlock()
	if q := s.lookup(watch.stream); q != nil {
		delete(q.pullers, watch)
	}
	watch.shard = nil
}

func (watch *Watch) fire() {
	w := watch.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changed = append(w.changed, watch)
	notify.Signal(w.signal)
}

// TakeChanged returns the watches that have fired since it was last called.
func (w *Watcher) TakeChanged() []*Watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.signal:
	default:
	}
	changed := w.changed
	w.changed = nil
	return changed
}

// AwaitChange returns once TakeChanged has something to return, or ctx has ended.
func (w *Watcher) AwaitChange(ctx context.Context) {
	select {
	case <-w.signal:
	case <-ctx.Done():
	}
}

// wakePullers must be called whenever a stream's bounds change, since readers do not look at a stream until it is.
func (q *leaderState) wakePullers() {
	if len(q.pullers) > 0 {
		for watch := range q.pullers {
			watch.fire()
		}
		clear(q.pullers)
	}
}
