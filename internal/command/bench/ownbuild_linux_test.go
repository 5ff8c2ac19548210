package bench

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ownBuild is this checkout's binary, for the benchmarks that look at usagi alone.
type ownBuild struct {
	binary string
	broker broker
}

func buildOwn(b *testing.B) ownBuild {
	binary := filepath.Join(b.TempDir(), "usagi")
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/usagi").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer free.Close()
	uri, err := amqp.ParseURI("amqp://" + free.Addr().String())
	if err != nil {
		b.Fatal(err)
	}
	return ownBuild{binary, broker{uri: uri, declarePort: uri.Port, start: fmt.Sprintf(`echo 'max_message_size = 134217728' >"$BENCH_DIR/conf"
		exec '%s' serve --data-dir "$BENCH_DIR/data" --config "$BENCH_DIR/conf" --amqp %s --http none`, binary, free.Addr())}}
}

// measure has a fresh node for each of the benchmark's rounds, and returns the last one's figure and peak memory.
func (o ownBuild) measure(b *testing.B, measure func(*scenarioRun) (float64, error)) (figure, peak float64) {
	for b.Loop() {
		figures, err := runScenario(b.Context(), Scenario{measure: measure, withPeak: true}, o.broker, Sizes{})
		if err != nil {
			b.Fatal(err)
		}
		figure, peak = figures[0], figures[1]
	}
	b.ReportMetric(0, "ns/op")
	return figure, peak
}

func (run *scenarioRun) dataDir() string { return filepath.Join(run.dir, "broker", "data") }
