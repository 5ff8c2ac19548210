package rabbitadmin

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

	"github.com/usagi-mq/usagi"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolate keeps the tester's own settings out, and gives the test a directory to work in.
func isolate(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", ".")
	t.Setenv("USAGI_URL", "")
	for _, variable := range variables {
		t.Setenv("RABBITMQADMIN_"+variable, "")
	}
}

// startNode starts the node that a command with no options will find.
func startNode(t *testing.T) {
	isolate(t)
	node, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0"})
	must(t, err)
	t.Cleanup(func() { must(t, node.Close()) })
	t.Setenv("RABBITMQADMIN_BASE_URI", node.HTTPURL())
}

// transcribe runs a command line, and returns all that it prints, with the exit code.
func transcribe(t *testing.T, line, input string) string {
	args, err := shell.Fields(line, func(string) string { return "" })
	must(t, err)
	var out bytes.Buffer
	code := Run(t.Context(), args, strings.NewReader(input), &out, &out)
	return fmt.Sprintf("%s[%d]\n", &out, code)
}

var stepPattern = regexp.MustCompile(`(?ms)^\$ ([^\n]*)\n(.*?^\[\d\]\n)`)

// A transcript is a session with a new node: each command, what it prints, and its exit code. … stands for any text in a line.
// That of version 1 was recorded from RabbitMQ 4.2.5.
func TestTranscripts(t *testing.T) {
	for _, name := range []string{"version1.txt", "version2.txt", "differences.txt"} {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join("testdata", name))
			must(t, err)
			startNode(t)
			steps := stepPattern.FindAllStringSubmatch(string(text), -1)
			if len(steps) != strings.Count("\n"+string(text), "\n$ ") {
				t.Fatal("some command has no exit code")
			}
			for _, step := range steps {
				want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(step[2]), "…", ".*") + "$")
				if got := transcribe(t, step[1], "stdin"); !want.MatchString(got) {
					t.Errorf("$ %s\n%s-- but it should give --\n%s", step[1], got, step[2])
				}
			}
		})
	}
}

func TestAnyBytesGoThroughAQueueIntoAFile(t *testing.T) {
	startNode(t)
	const payload = "\x00\xff\r\n\x1b"
	transcribe(t, "declare queue name=q", "")
	transcribe(t, "publish routing_key=q", payload)
	transcribe(t, "get queue=q payload_file=out ackmode=ack_requeue_false", "")
	if got := transcribe(t, "get queue=q payload_file=out", ""); !strings.Contains(got, "has no message") {
		t.Errorf("an empty queue gives %s", got)
	}
	if got, err := os.ReadFile("out"); string(got) != payload {
		t.Errorf("the file has %q, %v", got, err)
	}
}

func TestATerminalIsShownEscapes(t *testing.T) {
	if got := (&call{onTerminal: true}).shown("a\x1b[2J\n"); got != `a\x1b[2J\n` {
		t.Errorf("it is shown %q", got)
	}
}
