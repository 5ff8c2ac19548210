package bench

import (
	"io"
	"slices"
	"testing"
)

func TestBrokersTakeTurns(t *testing.T) {
	plan := Plan{URLs: []string{"amqp://127.0.0.1:1", "amqp://127.0.0.1:2"}, Runs: 3}
	brokers, err := plan.brokers()
	wantError(t, err, "")
	var turns []int
	// The scenario connects to nothing.
	results, err := plan.compare(t.Context(), Scenario{unit: messageRate, measure: func(t *scenarioRun) (float64, error) {
		turns = append(turns, t.broker.uri.Port)
		return float64(len(turns)), nil
	}}, brokers, io.Discard)
	wantError(t, err, "")
	if !slices.Equal(turns, []int{1, 2, 1, 2, 1, 2}) || !slices.Equal(results[0].Medians, []float64{3, 4}) {
		t.Errorf("turns %v gave medians %v", turns, results[0].Medians)
	}
}
