package shovel

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// longestDelay is where doubling ends, unless a shovel's own delay is longer.
const longestDelay = 15 * time.Second

var (
	errFinished = errors.New("it has moved all that it was to")
	errGivenUp  = errors.New("it is not to reconnect")
)

// A runner runs one edition of a shovel, until it is stopped.
type runner struct {
	crew   *Crew
	shovel catalog.Shovel // as it was at the start
	spec   definitions.Shovel
	logger *slog.Logger

	life context.Context
	stop context.CancelFunc
	gone atomic.Bool

	delay time.Duration // the last wait, or zero after a success
	// hidesUsers is set once the destination has refused another's user_id.
	hidesUsers bool
	pending    atomic.Int64

	mu       sync.Mutex
	progress catalog.Progress
	status   apitypes.ShovelStatus
	uris     map[string]string // those in use, by field
	samples  []sample
}

func newRunner(c *Crew, s catalog.Shovel, spec definitions.Shovel) *runner {
	r := &runner{
		crew: c, shovel: s, spec: spec, logger: c.options.Logger.With("shovel", s.Name, "vhost", s.Vhost), progress: s.Progress,
		status: apitypes.ShovelStatus{State: apitypes.ShovelStarting, Since: time.Now().UnixMilli()}, uris: map[string]string{},
		samples: []sample{{at: time.Now()}},
	}
	r.life, r.stop = context.WithCancel(c.life)
	return r
}

func (r *runner) isFor(s catalog.Shovel) bool {
	return r.hasDefinitionOf(s) && s.Restarts == r.shovel.Restarts
}

func (r *runner) hasDefinitionOf(s catalog.Shovel) bool {
	return s.Edition == r.shovel.Edition && s.Definer == r.shovel.Definer
}

// entitled says whether it may publish at this instant. A restart may wait for that: the next runner begins after this one.
func (r *runner) entitled() bool {
	leased := r.crew.leased() // first, or the shovel might be read before the change that a new lease brings
	s, found := r.crew.catalog.Shovel(r.shovel.Vhost, r.shovel.Name)
	return leased && found && r.hasDefinitionOf(s) && r.crew.holds(s)
}

func (r *runner) run() {
	defer r.gone.Store(true)
	defer r.stop()
	if r.crew.broker.AwaitPropagation() != nil { // the last node may not know yet that it has lost the shovel
		return
	}
	for r.life.Err() == nil {
		err := r.session()
		r.crew.save(r)
		if errors.Is(err, errFinished) {
			err = r.crew.catalog.RetireShovel(r.shovel)
			if err == nil {
				r.logger.Info("shovel deleted: " + errFinished.Error())
				break
			}
		}
		if errors.Is(err, errNextSource) {
			clock.Pause(r.life, reviewEvery) // another node may still hold the message that is kept
		} else if errors.Is(err, errGivenUp) || !r.backOff(r.life, err) {
			<-r.life.Done()
		}
	}
	if now, redefined := r.crew.catalog.Shovel(r.shovel.Vhost, r.shovel.Name); now.Lineage != r.shovel.Lineage && r.spec.Source.Queue == "" {
		r.crew.workers.Go(func() { r.retireOwnQueue(redefined) })
	}
}

// session lasts as long as one connection to the source, through any number of them to the destination.
func (r *runner) session() error {
	ctx, end := context.WithCancelCause(r.life)
	defer end(nil)
	from, err := r.openSource(ctx, end)
	if err != nil {
		return err
	}
	defer from.close()
	defer func() {
		if r.life.Err() != nil || errors.Is(context.Cause(ctx), errNextSource) {
			from.keepAll()
		}
	}()
	for !r.finished() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := r.deliver(ctx, from)
		switch {
		case r.finished(), ctx.Err() != nil, errors.Is(err, errRecompose):
		case from.atRisk() && from.keepFirst(ctx):
			r.setFailed(err)
			return errNextSource
		case !r.backOff(ctx, err) && ctx.Err() == nil:
			return errGivenUp
		}
	}
	return errFinished
}

func (r *runner) deliver(ctx context.Context, from *source) error {
	to, err := r.openDestination(ctx)
	if err != nil {
		return err
	}
	defer to.close()
	if err := from.begin(ctx); err != nil {
		from.end(from.blame(err))
		return err
	}
	if len(from.held) == 0 { // or else it has yet to show that it takes them
		r.setRunning("", "")
	}
	began := time.Now()
	err = r.forward(ctx, from, to)
	if time.Since(began) > longestDelay {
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
	r.delay = max(first, min(2*r.delay, longestDelay))
	return clock.Pause(ctx, r.delay+rand.N(r.delay/5)) // so that many do not come back in step
}

func (r *runner) progressNow() catalog.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

func (r *runner) advance(change func(*catalog.Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
}

func (r *runner) finished() bool {
	p := r.progressNow()
	return p.Counted && p.Left == 0
}
