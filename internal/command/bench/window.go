package bench

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

const (
	maxInFlight = 10_000

	// windowStep is how much room the producer gets at once, so that it wakes seldom and writes much.
	windowStep = 1000
)

// An inFlightWindow is all that a producer and its consumer share. It keeps the messages that are sent but not consumed
// within maxInFlight, and tells the consumer when it is done.
type inFlightWindow struct {
	consumed atomic.Uint64
	advanced chan struct{}

	// total is the number of messages after which the producer pauses. It is set before the last of
	// them is sent, so the consumer never waits for a delivery that is not coming.
	total atomic.Uint64
}

func newInFlightWindow() *inFlightWindow { return &inFlightWindow{advanced: make(chan struct{}, 1)} }

func (f *inFlightWindow) begin() { f.total.Store(math.MaxUint64) }

// room is how many more messages may be published, when sent have been.
func (f *inFlightWindow) room(sent uint64) uint64 { return f.consumed.Load() + maxInFlight - sent }

// wait returns when there may be more room.
func (f *inFlightWindow) wait(ctx context.Context) error {
	select {
	case <-f.advanced:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// advance records how many messages have been consumed, and reports whether that is all of them.
func (f *inFlightWindow) advance(consumed uint64) (done bool) {
	if consumed >= f.consumed.Load()+windowStep {
		f.consumed.Store(consumed)
		notify.Signal(f.advanced)
	}
	return consumed >= f.total.Load()
}
