package clusterscript

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/dustin/go-humanize"

	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
)

const defaultStep = 100 * time.Millisecond

// Commands are what a script can do, by name. They run on the script's goroutine, and must not block.
type Commands map[string]func(*Step)

// Cluster is the state of one script.
type Cluster struct {
	net      *simnet.Net
	machines map[string]*machine
	tasks    sync.WaitGroup

	mu      sync.Mutex
	events  map[string][]string // of the current step, by source
	waiting []*Step
}

// Run runs each script in testdata on a cluster of its own, with the common commands and those that extra returns.
func Run(t *testing.T, extra func() Commands) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		if !strings.HasSuffix(path, ".txt") {
			return // a fuzzer's corpus
		}
		synctest.Test(t, func(t *testing.T) {
			c := &Cluster{net: simnet.New(1), machines: map[string]*machine{}, events: map[string][]string{}}
			defer c.tasks.Wait()
			defer func() {
				for _, m := range c.machines {
					m.crash()
				}
			}()
			commands := extra()
			maps.Copy(commands, common)
			datadriven.RunTest(t, path, func(t *testing.T, block *datadriven.TestData) string { return c.runBlock(t, block, commands) })
		})
	})
}

func (c *Cluster) runBlock(t *testing.T, block *datadriven.TestData, commands Commands) string {
	steps := []*Step{c.newStep(t, block.Pos, block.Cmd, block.CmdArgs)}
	for line := range strings.Lines(block.Input) {
		name, arguments, err := datadriven.ParseLine(line)
		if err != nil {
			block.Fatalf(t, "%v", err)
		}
		steps = append(steps, c.newStep(t, block.Pos, name, arguments))
	}
	var output []string
	for _, s := range steps {
		if commands[s.name] == nil {
			s.Fatalf("there is no such command")
		}
		commands[s.name](s)
		time.Sleep(s.Duration("for", defaultStep))
		synctest.Wait()
		for option := range s.options {
			if !s.used[option] {
				s.Fatalf("it has no option %q", option)
			}
		}
		output = slices.Concat(output, s.output, c.takeEvents())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.waiting {
		output = append(output, s.String()+": waiting")
	}
	return strings.Join(output, "\n")
}

// Event notes something that has happened. Any goroutine may call it.
func (c *Cluster) Event(source, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events[source] = append(c.events[source], fmt.Sprintf(format, args...))
}

func (c *Cluster) takeEvents() (lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range slices.Sorted(maps.Keys(c.events)) {
		lines = append(lines, source+": "+strings.Join(c.events[source], ", "))
	}
	clear(c.events)
	return lines
}

// Step is one line of a script: a command, its words, and its options, which are written name=value.
type Step struct {
	*Cluster
	Words []string

	t              *testing.T
	position, name string
	options        map[string]string
	used           map[string]bool
	output         []string
}

func (c *Cluster) newStep(t *testing.T, position, name string, arguments []datadriven.CmdArg) *Step {
	s := &Step{Cluster: c, t: t, position: position, name: name, options: map[string]string{}, used: map[string]bool{}}
	for _, a := range arguments {
		if a.Vals == nil {
			s.Words = append(s.Words, a.Key)
		} else {
			s.options[a.Key] = strings.Join(a.Vals, ",")
		}
	}
	return s
}

func (s *Step) String() string { return strings.Join(append([]string{s.name}, s.Words...), " ") }

// Fatalf ends the test for a mistake in the script.
func (s *Step) Fatalf(format string, args ...any) {
	s.t.Fatalf("%s: %s: %s", s.position, s, fmt.Sprintf(format, args...))
}

// Must ends the test if there is an error.
func (s *Step) Must(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

// Printf adds a line to the output.
func (s *Step) Printf(format string, args ...any) {
	s.output = append(s.output, fmt.Sprintf(format, args...))
}

// Go does the part of a command that may block. Its error, or else its result if there is one, is an event.
func (s *Step) Go(do func() (result string, err error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, s)
	s.tasks.Go(func() {
		if result, err := do(); err != nil {
			s.Event(s.String(), "error: %v", err)
		} else if result != "" {
			s.Event(s.String(), "%s", result)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiting = slices.DeleteFunc(s.waiting, func(other *Step) bool { return other == s })
	})
}

// Option returns an option's value, or "".
func (s *Step) Option(name string) string {
	s.used[name] = true
	return s.options[name]
}

// Flag says whether the step has the option name=yes.
func (s *Step) Flag(name string) bool { return s.Option(name) == "yes" }

// Number parses an option such as 3 or 2MiB. It is zero if the step has none.
func (s *Step) Number(name string) int {
	n, err := humanize.ParseBytes(cmp.Or(s.Option(name), "0"))
	s.Must(err)
	return int(n)
}

// Duration parses an option such as 1.5s.
func (s *Step) Duration(name string, otherwise time.Duration) time.Duration {
	d, err := time.ParseDuration(cmp.Or(s.Option(name), otherwise.String()))
	s.Must(err)
	return d
}
