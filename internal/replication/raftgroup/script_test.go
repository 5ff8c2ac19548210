package raftgroup_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/dustin/go-humanize"
)

// TestScripts runs testdata/*.txt, which state what the package promises, through its exported names alone.
//
// Each step of a script is one or more [commands], then "----", then what happened meanwhile, a line for each node:
//
//	isolate n1
//	propose n1 a
//	elect n2
//	----
//	n1: stops leading
//	n2: leads
//
// A node "confirms" an entry that comes back with its proposal's context, and "applies" any other. m1..m9 stands for
// nine words. Time is virtual: every command lets 20 ms pass, and only wait and elect take longer. Raft draws its
// election timeouts at random, so a script must not depend on them. "go test -run Scripts -rewrite" writes the outputs.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, file string) {
		inWorld(t, 1, func(w *world) {
			datadriven.RunTest(w.t, file, func(_ *testing.T, step *datadriven.TestData) string {
				w.execute(step.Cmd, step.CmdArgs)
				return w.run(step.Input)
			})
		})
	})
}

// run executes commands, one to a line, and returns all that has happened since the last call.
func (w *world) run(lines string) string {
	for line := range strings.Lines(lines) {
		name, given, err := datadriven.ParseLine(strings.TrimSpace(line))
		w.must(err)
		if name != "" {
			w.execute(name, given)
		}
	}
	return w.report()
}

func (w *world) execute(name string, given []datadriven.CmdArg) {
	if commands[name] == nil {
		w.t.Fatalf("there is no command %q", name)
	}
	c := &call{world: w, options: map[string][]string{}}
	for _, argument := range given {
		if len(argument.Vals) > 0 {
			c.options[argument.Key] = argument.Vals
		} else {
			c.words = append(c.words, expand(argument.Key)...)
		}
	}
	c.shard = uint64(c.size("shard", 1))
	commands[name](c)
	if len(c.options) > 0 {
		w.t.Fatalf("%s has no use for %v", name, c.options)
	}
	w.advance(20 * time.Millisecond)
}

// advance moves the bubble's clock, which takes no real time, and lets every goroutine do what is then due.
func (w *world) advance(by time.Duration) {
	time.Sleep(by)
	synctest.Wait()
}

func (w *world) report() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortStableFunc(w.events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.sequence, b.sequence))
	})
	var merged []event
	for _, e := range w.events {
		if n := len(merged) - 1; n >= 0 && merged[n].node == e.node && merged[n].verb == e.verb && e.words != nil {
			merged[n].words = append(merged[n].words, e.words...)
		} else {
			merged = append(merged, e)
		}
	}
	w.events = nil
	for _, h := range w.histories {
		for term := range h.leaders {
			h.reportedTerm = max(h.reportedTerm, term)
		}
	}
	var out strings.Builder
	for i, e := range merged {
		if i > 0 && merged[i-1].node == e.node {
			out.WriteString("; ")
		} else {
			out.WriteString("\n" + e.node + ": ")
		}
		out.WriteString(strings.Join(append([]string{e.verb}, abridge(e.words)...), " "))
	}
	return cmp.Or(strings.TrimSpace(out.String()), "nothing happens")
}

var wordRange = regexp.MustCompile(`^m(\d+)\.\.m(\d+)$`)

func expand(word string) (words []string) {
	bounds := wordRange.FindStringSubmatch(word)
	if bounds == nil {
		return []string{word}
	}
	first, _ := strconv.Atoi(bounds[1]) // they are digits
	last, _ := strconv.Atoi(bounds[2])
	for i := first; i <= last; i++ {
		words = append(words, fmt.Sprint("m", i))
	}
	return words
}

// abridge undoes expand.
func abridge(words []string) (short []string) {
	for len(words) > 0 {
		word, n := words[0], 1
		if first, err := strconv.Atoi(strings.TrimPrefix(word, "m")); err == nil {
			for ; n < len(words) && words[n] == fmt.Sprint("m", first+n); n++ {
				word = words[0] + ".." + words[n]
			}
		}
		short, words = append(short, word), words[n:]
	}
	return short
}

// A call is a command's arguments. Reading an option takes it away, so that a misspelt one is noticed.
type call struct {
	*world
	words   []string
	options map[string][]string
	shard   uint64
}

func (c *call) list(option string) []string {
	defer delete(c.options, option)
	return c.options[option]
}

func (c *call) text(option string) string { return strings.Join(c.list(option), ",") }

func (c *call) size(option string, otherwise int64) int64 {
	size, err := humanize.ParseBytes(cmp.Or(c.text(option), fmt.Sprint(otherwise)))
	c.must(err)
	return int64(size)
}

func (c *call) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	c.must(err)
	return d
}

func (c *call) named(names []string) (nodes []*node) {
	for _, name := range names {
		if c.nodes[name] == nil {
			c.t.Fatalf("there is no node %q", name)
		}
		nodes = append(nodes, c.nodes[name])
	}
	return nodes
}

// node is the one that the first word names.
func (c *call) node() *node { return c.named(c.words[:1])[0] }

func (c *call) process() *process {
	if c.node().process == nil {
		c.t.Fatalf("%s is stopped", c.words[0])
	}
	return c.node().process
}

// choice looks up the second word.
func choice[T any](c *call, choices map[string]T) T {
	chosen, known := choices[c.words[1]]
	if !known {
		c.t.Fatalf("%q is not one of the command's choices", c.words[1])
	}
	return chosen
}

func (n *node) say(verb string, words ...string) {
	n.locked(func() { n.events = append(n.events, event{node: n.name, verb: verb, words: words}) })
}

func (n *node) sayIfRefused(err error) {
	if err != nil {
		n.say("refuses: " + err.Error())
	}
}
