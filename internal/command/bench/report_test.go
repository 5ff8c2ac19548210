package bench

import (
	"slices"
	"testing"
	"time"
)

func TestRatioIsAboveOneWhenTheFirstIsBetter(t *testing.T) {
	for _, c := range []struct {
		unit    unit
		figures [][]float64
		medians []float64
		ratio   float64
	}{
		{messageRate, [][]float64{{900, 10, 300}, {100, 5000, 50}}, []float64{300, 100}, 3},
		{messageRate, [][]float64{{1, 9, 4, 2}, {6, 6, 6, 6}}, []float64{3, 6}, 0.5},
		{seconds, [][]float64{{2}, {40}}, []float64{2, 40}, 20},
		{kibibytes, [][]float64{{0}, {96}}, []float64{0, 96}, 0},
		{messageRate, [][]float64{{7}}, []float64{7}, 0},
	} {
		got := newResult(Scenario{unit: c.unit}, c.figures, nil)
		if !slices.Equal(got.Medians, c.medians) || got.Ratio != c.ratio {
			t.Errorf("%v %s: medians %v and ratio %v, want %v and %v", c.figures, c.unit.name, got.Medians, got.Ratio, c.medians, c.ratio)
		}
	}
}

func TestPercentile(t *testing.T) {
	for count, want := range map[int]float64{1: 1, 10: 10, 100: 99, 1000: 990} {
		var values []time.Duration
		for i := range count {
			values = append(values, time.Duration(count-i)*time.Millisecond)
		}
		if got := p99(values); got != want {
			t.Errorf("p99 of 1 to %d ms is %v, want %v", count, got, want)
		}
	}
}

func TestTableStatesWhatWasScaledOrSkipped(t *testing.T) {
	sizes, scaled := Sizes{Duration: DefaultDuration, Queues: 10_000}.scale(Sizes{Duration: DefaultDuration, Queues: 50, Messages: 7})
	if want := (Sizes{Duration: DefaultDuration, Queues: 50}); sizes != want {
		t.Errorf("scaled to %+v, want %+v", sizes, want)
	}
	got := Report{Brokers: []string{"a:1", "b:2"}, Runs: 1, Skipped: []string{"recover"}, Results: []Result{
		newResult(Scenario{Name: "manyqueues", unit: messageRate}, [][]float64{{1_200_000}, {80_000}}, scaled),
		newResult(Scenario{Name: "latency", unit: milliseconds}, [][]float64{{0.5}, {1.25}}, nil),
	}}.Table()
	const want = `┌────────────┬───────┬───────┬────────┬───────┬──────────────────────┐
│ Scenario   │ Unit  │   a:1 │    b:2 │ Ratio │ Not the default size │
├────────────┼───────┼───────┼────────┼───────┼──────────────────────┤
│ manyqueues │ msg/s │ 1.20M │ 80.00K │ 15.00 │ --queues 50          │
│ latency    │ ms    │ 0.500 │  1.250 │  2.50 │                      │
└────────────┴───────┴───────┴────────┴───────┴──────────────────────┘
Runs: 1; each figure is their median.
A ratio above 1 means that the first broker is better.
Skipped, since they need --start: recover.`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
