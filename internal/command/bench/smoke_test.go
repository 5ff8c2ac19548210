package bench_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/command/bench"
)

func TestScenariosRunAgainstUsagi(t *testing.T) {
	node, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	report, err := bench.Plan{
		Scenarios: []string{"all", "stream"},
		URLs:      []string{node.AMQPURL()},
		Runs:      1,
		Sizes:     bench.Sizes{Duration: 20 * time.Millisecond, Messages: 2500, Queues: 120, Bindings: 150},
	}.Run(t.Context(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range bench.Scenarios() {
		measured := slices.ContainsFunc(report.Results, func(r bench.Result) bool { return r.Scenario == s.Name && r.Medians[0] > 0 })
		skipped, inAll := slices.Contains(report.Skipped, s.Name), !s.OnlyByName || s.Name == "stream"
		if skipped != (inAll && s.NeedsStart) || measured != (inAll && !s.NeedsStart) {
			t.Errorf("%s: measured %v, skipped %v", s.Name, measured, skipped)
		}
	}
}
