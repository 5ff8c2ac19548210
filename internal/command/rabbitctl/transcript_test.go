package rabbitctl

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi"
)

// A transcript in testdata is a session with a new node:
//
//	# a comment
//	< a line of standard input for the next command
//	$ a command, with 'quotes'
//	its standard output
//	! its standard error, up to any usage
//	[its exit code, unless that is 0]
//
// … stands for any text in a line, ⋮ for any lines, {node} for the node's name and {dir} for its
// directory. The exit codes and the words are those of RabbitMQ 4.2.5, but for the differences that
// docs/commands.md lists.
func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there is no transcript")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			must(t, err)
			tool, n := Plugins("rabbitmq-plugins"), &node{dir: t.TempDir()}
			t.Setenv("USAGI_DATA_DIR", n.dir)
			t.Setenv("USAGI_CONFIG", t.TempDir())
			if filepath.Base(file) != "plugins.txt" {
				tool, n = Control("rabbitmqctl"), startNode(t)
			}
			for _, step := range stepPattern.FindAllStringSubmatch(strings.NewReplacer("{node}", n.name, "{dir}", n.dir).Replace(string(text)), -1) {
				input, command, want := step[1], step[2], step[3]
				tool, words := tool, wordsOf(command)
				if other := otherTools[words[0]]; other != nil {
					tool, words = other(words[0]), words[1:]
				}
				if got := transcribe(t, tool, input, words...); !matches(got, want) {
					t.Errorf("$ %s\n%s-- but it should give --\n%s", command, got, want)
				}
			}
		})
	}
}

// A command that begins with one of these names is run by that tool.
var otherTools = map[string]func(string) *Tool{"rabbitmq-upgrade": Upgrade, "rabbitmq-queues": Queues}

var (
	stepPattern = regexp.MustCompile(`(?m)^(?:< (.*)\n)?\$ (.*)\n((?:\n|[^#<$\n].*\n)*)`)
	wordPattern = regexp.MustCompile(`'[^']*'|\S+`)
)

func wordsOf(command string) (words []string) {
	for _, word := range wordPattern.FindAllString(command, -1) {
		words = append(words, strings.Trim(word, "'"))
	}
	return words
}

func matches(got, want string) bool {
	return regexp.MustCompile("^" + strings.NewReplacer("…", ".+", "⋮\n", `(?:.*\n)+`).Replace(regexp.QuoteMeta(want)) + "$").MatchString(got)
}

func transcribe(t *testing.T, tool *Tool, input string, args ...string) string {
	var out, errs bytes.Buffer
	code := tool.Run(t.Context(), args, strings.NewReader(input), &out, &errs)
	complaint, _, _ := strings.Cut(errs.String(), "\nUsage\n")
	for line := range strings.Lines(complaint) {
		out.WriteString(strings.Replace("! "+line, "! \n", "!\n", 1))
	}
	if code != 0 {
		fmt.Fprintf(&out, "[%d]\n", code)
	}
	return out.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type node struct {
	*usagi.Broker
	name, dir string
}

// startNode starts the node that a command with no flags will find.
func startNode(t *testing.T) *node {
	host, err := os.Hostname()
	must(t, err)
	n := &node{name: "rabbit@" + shortName(host), dir: t.TempDir()}
	n.Broker, err = usagi.Start(usagi.Config{DataDir: n.dir, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0"})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	t.Setenv("USAGI_DATA_DIR", n.dir)
	t.Setenv("USAGI_URL", "")
	return n
}

// expect runs a command of rabbitmqctl's, and checks it as a step of a transcript.
func expect(t *testing.T, want string, args ...string) string {
	t.Helper()
	got := transcribe(t, Control("rabbitmqctl"), "", args...)
	if !matches(got, want) {
		t.Fatalf("$ %q\n%s-- but it should give --\n%s", args, got, want)
	}
	return got
}
