package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi"
)

func TestScheduleFillsEverySlotOutOfOrder(t *testing.T) {
	for _, messages := range []int{1, 2, 6, 1000, 1024, 30_030} {
		table := newSchedule(time.UnixMilli(0), messages)
		var slots []uint64
		for n := range table.slots {
			slots = append(slots, table.slot(n))
		}
		if messages > 2 && slices.IsSorted(slots) {
			t.Errorf("%d messages are published in the order of falling due", messages)
		}
		slices.Sort(slots)
		if len(slices.Compact(slots)) != messages || slots[messages-1] != table.slots-1 {
			t.Errorf("%d messages do not have a slot each", messages)
		}
	}
	if due := newSchedule(time.Unix(5, 0), 10_000_000).due(9_990_000); !due.Equal(time.Unix(1004, 0)) {
		t.Errorf("the last 10,000 of 10 million start at %v, want 999 s after the first", due.Unix())
	}
}

func TestArrivalsAcceptOnlyACorrectRun(t *testing.T) {
	first := time.Unix(1000, 0)
	arrived := newArrivals(newSchedule(first, 100), 2*time.Millisecond)
	wantError(t, arrived.record(10, first), "message 10 came 1ms early")
	wantError(t, arrived.record(100, first.Add(time.Hour)), "never sent")
	for _, slot := range []uint64{10, 0, 20} {
		wantError(t, arrived.record(slot, first.Add(3*time.Millisecond)), "")
	}
	wantError(t, arrived.record(20, first.Add(time.Hour)), "message 20 was repeated")
	if want := []time.Duration{2 * time.Millisecond, 3 * time.Millisecond}; !slices.Equal(arrived.lateness, want) {
		t.Errorf("lateness within the stretch is %v, want %v", arrived.lateness, want)
	}
	const lost = "message 1 was lost or is held back, one of 18"
	wantError(t, arrived.await(func() error { return nil }, 0), lost)
	wantError(t, arrived.await(func() error { return errStalled }, time.Since(first)+time.Hour), lost)
}

func TestLatenessRunsAgainstUsagi(t *testing.T) {
	node, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0"})
	wantError(t, err, "")
	defer node.Close()
	brokers, err := Plan{URLs: []string{node.AMQPURL()}}.brokers()
	wantError(t, err, "")
	figures, err := runScenario(t.Context(), Scenario{measure: (*scenarioRun).lateness}, brokers[0], Sizes{Messages: 5000, Stretch: 150 * time.Millisecond})
	wantError(t, err, "")
	if figures[0] <= 0 {
		t.Errorf("p99 lateness is %v ms", figures[0])
	}
}
