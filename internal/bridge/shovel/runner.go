package shovel

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// maxReconnectDelay is where the doubling of the delay ends, unless a shovel's own delay is longer.
const maxReconnectDelay = 15 * time.Second

var (
	errFinished = errors.New("it has moved all that it was to")
	errGivenUp  = errors.New("it is not to reconnect")
)

// A runner runs one edition of a shovel, until it is stopped.
type runner struct {
	supervisor *Supervisor
	shovel     catalog.Shovel // as it was at the start
	spec       definitions.Shovel
	logger     *slog.Logger

	ctx    context.Context
	stop   context.CancelFunc
	exited atomic.Bool

	delay time.Duration // the last wait, or zero after a success
	// hidesUsers is set once the destination has refused another's user_id.
	hidesUsers bool
	pending    atomic.Int64

	mu         sync.Mutex
	progress   catalog.Progress
	partitions []catalog.Progress // of a topic
	status     apitypes.ShovelStatus
	uris       map[string]string // those in use, by field
	samples    []sample
}

func newRunner(sup *Supervisor, s catalog.Shovel, spec definitions.Shovel) *runner {
	r := &runner{
		supervisor: sup, shovel: s, spec: spec, logger: sup.options.Logger.With("shovel", s.Name, "vhost", s.Vhost), progress: s.Progress,
		partitions: slices.Clone(s.Partitions),
		status:     apitypes.ShovelStatus{State: apitypes.ShovelStarting, Since: time.Now().UnixMilli()}, uris: map[string]string{},
		samples: []sample{{at: time.Now()}},
	}
	r.ctx, r.stop = context.WithCancel(sup.ctx)
	return r
}

func (r *runner) isFor(s catalog.Shovel) bool {
	return r.hasDefinitionOf(s) && s.Restarts == r.shovel.Restarts
}

func (r *runner) hasDefinitionOf(s catalog.Shovel) bool {
	return s.Edition == r.shovel.Edition && s.Definer == r.shovel.Definer
}

// mayPublish says whether it may publish at this instant. It ignores a requested restart, which is safe: the next
// runner begins only after this one has ended.
func (r *runner) mayPublish() bool {
	leased := r.supervisor.leased() // first, or the shovel might be read before the change that a new lease brings
	s, found := r.supervisor.catalog.Shovel(r.shovel.Vhost, r.shovel.Name)
	return leased && found && r.hasDefinitionOf(s) && r.supervisor.owns(s)
}

func (r *runner) run() {
	defer r.exited.Store(true)
	defer r.stop()
	if r.supervisor.broker.AwaitPropagation() != nil { // the last node may not know yet that it has lost the shovel
		return
	}
	for r.ctx.Err() == nil {
		err := r.session()
		r.supervisor.save(r)
		if errors.Is(err, errFinished) {
			err = r.supervisor.catalog.RetireShovel(r.shovel)
			if err == nil {
				r.logger.Info("shovel deleted: " + errFinished.Error())
				break
			}
		}
		switch {
		case errors.Is(err, errResized):
			r.logger.Info("shovel connects again: " + errResized.Error())
		case errors.Is(err, errNextSource):
			clock.Pause(r.ctx, reconcileEvery) // another node may still hold the spooled message
		case errors.Is(err, errGivenUp) || !r.backOff(r.ctx, err):
			<-r.ctx.Done()
		}
	}
	if now, redefined := r.supervisor.catalog.Shovel(r.shovel.Vhost, r.shovel.Name); now.Lineage != r.shovel.Lineage && r.spec.Source.Exchange != nil {
		r.supervisor.workers.Go(func() { r.retireOwnQueue(redefined) })
	}
}

// session lasts as long as one connection to the source, through any number of them to the destination.
func (r *runner) session() error {
	ctx, end := context.WithCancelCause(r.ctx)
	defer end(nil)
	from, err := r.openSource(ctx, end)
	if err != nil {
		return err
	}
	defer from.close()
	defer func() {
		if r.ctx.Err() != nil || errors.Is(context.Cause(ctx), errNextSource) {
			from.spoolAll()
		}
	}()
	for !r.finished() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := r.deliver(ctx, from)
		switch {
		case r.finished(), ctx.Err() != nil, errors.Is(err, errRecompose):
		case from.shouldSpoolFirst() && from.spoolFirst(ctx):
			r.setFailed(err)
			return errNextSource
		case !r.backOff(ctx, err) && ctx.Err() == nil:
			return errGivenUp
		}
	}
	return errFinished
}

func (r *runner) deliver(ctx context.Context, from *source) error {
	to, err := r.openDestination(ctx, from)
	if err != nil {
		return err
	}
	defer to.close()
	if err := from.begin(ctx); err != nil {
		from.end(from.wrap(err))
		return err
	}
	if len(from.held) == 0 { // otherwise the destination must first show that it takes them
		r.setRunning("", "")
	}
	began := time.Now()
	err = r.forward(ctx, from, to)
	if time.Since(began) > maxReconnectDelay {
		r.delay = 0
	}
	return err
}

// backOff notes a failure, and returns true once it is time to try again.
func (r *runner) backOff(ctx context.Context, cause error) bool {
	if ctx.Err() != nil {
		return false
	}
	r.setFailed(cause)
	first := r.spec.ReconnectDelay
	if first == 0 {
		return false
	}
	r.delay = max(first, min(2*r.delay, maxReconnectDelay))
	return clock.Pause(ctx, r.delay+rand.N(r.delay/5)) // so that many do not come back in step
}

func (r *runner) currentProgress() catalog.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

func (r *runner) updateProgress(change func(*catalog.Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
}

func (r *runner) finished() bool {
	p := r.currentProgress()
	return p.Counted && p.Left == 0
}
