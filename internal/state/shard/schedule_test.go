package shard

import (
	"math/rand/v2"
	"testing"
)

// Whatever the delay, each lane on a message's way opens before it is due but the last, which opens
// just after, and a queue needs only so many lanes.
func TestAHeldMessageDescendsToItsTime(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	const now = 1_800_000_000_123
	lanes := map[uint64]bool{}
	for range 200_000 {
		due := now + 1 + rng.Int64N(1<<rng.IntN(42))
		lane := HeldLane(due, now)
		lanes[lane] = true
		if opening(lane) <= now {
			t.Fatalf("a delay of %d ms starts in a lane that is open already", due-now)
		}
		for level := levelOf(lane); level > 0; level-- {
			if lead := due - opening(lane); lead < 1<<shiftOf(level) {
				t.Fatalf("a delay of %d ms leaves level %d only %d ms before it is due", due-now, level, lead)
			}
			lane = bucketLane(level-1, due)
		}
		if late := opening(lane) - due; late < 1 || late > 8 {
			t.Fatalf("a delay of %d ms ends %d ms late", due-now, late)
		}
	}
	if len(lanes) > levels*257 {
		t.Errorf("there are %d lanes", len(lanes))
	}
}
