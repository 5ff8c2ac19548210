package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/command/bench"
)

func executeBench(t *testing.T, args string) (stdout string, err error) {
	t.Helper()
	var out bytes.Buffer
	cmd := benchCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(strings.Fields(args))
	err = cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestBenchRefusesBadArguments(t *testing.T) {
	// Every case is refused before it connects.
	const broker = " --amqp amqp://guest:secret@127.0.0.1:1"
	for args, want := range map[string]string{
		broker:                                    "name a scenario: all, transient,",
		"fast" + broker:                           `there is no scenario "fast"`,
		"transient":                               "give --amqp URL once",
		"all" + broker + broker + broker:          "not 3 times",
		"all --amqp 127.0.0.1:1":                  "--amqp takes amqp://",
		"all --amqp amqps://127.0.0.1:1":          "does not use TLS",
		"all --amqp amqp://u:secret%zz@127.0.0.1": "percent-encode",
		"transient recover" + broker:              "recover needs the broker's process: give --start",
		"all --start true" + broker + broker:      "2 of --amqp and 1 of --start",
		"all --start=" + broker:                   "--start is empty",
		"all --runs 0" + broker:                   "--runs is 0",
		"all --duration 0" + broker:               "--duration is 0",
		"all --duration -1s" + broker:             "--duration is -1s",
		"all --stretch 0" + broker:                "--stretch is 0",
		"all --stretch -1s" + broker:              "--stretch is -1s",
		"all --messages 0" + broker:               "--messages is 0",
		"all --queues -2" + broker:                "--queues is -2",
		"all --bindings 10001" + broker:           "from 1 to 10000",
	} {
		out, err := executeBench(t, args)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") || out != "" {
			t.Errorf("bench %s: printed %q and failed with %v; want only %q, and no password", args, out, err, want)
		}
	}
}

func TestBenchHelpListsEveryScenario(t *testing.T) {
	out, err := executeBench(t, "--help")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range bench.Scenarios() {
		if !strings.Contains(out, "\n  "+s.Name+" ") {
			t.Errorf("the help lacks %s", s.Name)
		}
	}
}
