package embedded

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi"
)

// The examples are built and run as a reader would, from this package's tests so that the broker is
// not linked once more for them.
func TestExamplesPrintWhatTheirPageShows(t *testing.T) {
	if testing.Short() {
		t.Skip("links a program for each example")
	}
	page, err := os.ReadFile("../../examples/README.md")
	must(t, err)
	shown := map[string]string{}
	for _, block := range regexp.MustCompile("\\$ go run ./examples/(\\w+)\n([^`]+)```").FindAllStringSubmatch(string(page), -1) {
		shown[block[1]] = block[2]
	}
	sources, err := filepath.Glob("../../examples/*/main.go")
	must(t, err)
	if len(sources) != len(shown) || len(shown) == 0 {
		t.Fatalf("the page shows %d examples, and there are %d", len(shown), len(sources))
	}

	programs := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs, "../../examples/...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	broker, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0", KafkaAddr: "127.0.0.1:0"})
	must(t, err)
	t.Cleanup(func() { must(t, broker.Close()) })

	flags := map[string][]string{"logs": {"-kafka", broker.KafkaAddr()}}
	waits := map[string]time.Duration{"workqueue": 300 * time.Millisecond, "delayed": time.Second, "recurring": 599 * time.Millisecond}
	for _, source := range sources {
		name := filepath.Base(filepath.Dir(source))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := os.Stat(source) // so that a change to it voids go test's cached result
			must(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for run := 1; run <= 2; run++ { // the second finds what the first has left in the broker
				began := time.Now()
				out, err := exec.CommandContext(ctx, filepath.Join(programs, name), append(flags[name], "-url", broker.AMQPURL())...).CombinedOutput()
				if err != nil || !reflect.DeepEqual(bySubject(string(out)), bySubject(shown[name])) {
					t.Fatalf("run %d (error: %v) printed\n%swhere the page shows\n%s", run, err, out, shown[name])
				}
				if took := time.Since(began); took < waits[name] {
					t.Errorf("run %d took %v, so a message came early: its delays add up to %v", run, took, waits[name])
				}
			}
		})
	}
}

// bySubject groups lines by what stands before their colon. How the lines of different jobs
// interleave depends on the machine's speed.
func bySubject(output string) map[string][]string {
	lines := map[string][]string{}
	for line := range strings.Lines(output) {
		subject, rest, _ := strings.Cut(line, ":")
		lines[subject] = append(lines[subject], rest)
	}
	return lines
}
