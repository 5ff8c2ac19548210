package bench

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

const (
	maxInFlight = 10_000

	// flightStep is how much room the producer is given at once, so that it wakes seldom and
	// writes much.
	flightStep = 1000
)

// A flight is all that a producer and its consumer share: it keeps the messages between them
// within maxInFlight, and tells the consumer when it is done.
type flight struct {
	consumed atomic.Uint64
	moved    chan struct{}

	// total is the number of messages after which the producer pauses. It is set before the last of
	// them is sent, so the consumer never waits for a delivery that is not coming.
	total atomic.Uint64
}

func newFlight() *flight { return &flight{moved: make(chan struct{}, 1)} }

func (f *flight) begin() { f.total.Store(math.MaxUint64) }

// room is how many more messages may follow the first sent.
func (f *flight) room(sent uint64) uint64 { return f.consumed.Load() + maxInFlight - sent }

// wait returns when there may be more room.
func (f *flight) wait(ctx context.Context) error {
	select {
	case <-f.moved:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// land records how many messages have been consumed, and reports whether that is all of them.
func (f *flight) land(consumed uint64) (done bool) {
	if consumed >= f.consumed.Load()+flightStep {
		f.consumed.Store(consumed)
		notify.Signal(f.moved)
	}
	return consumed >= f.total.Load()
}
