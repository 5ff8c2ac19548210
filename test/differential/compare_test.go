package differential

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

// How many looks in a row must show nothing new: as a rule, and when a difference is checked.
const (
	brisk    = 1
	thorough = 5
)

// A match is two brokers that should behave alike, of which the first is a lone usagi.
type match struct {
	t       *testing.T
	brokers [2]*broker
	tally   tally
}

type tally struct {
	steps, answers int
	known          map[string]int
}

// A difference is what two brokers made of the last of some steps.
type difference struct {
	script []step
	played []step // with their tags, and without those that were passed over
	seen   [2][]string
}

// play gives the first difference that is not known, or nil.
func (m *match) play(script []step, looks int, count *tally) *difference {
	var players [2]*player
	m.both(func(i int) { players[i] = newPlayer(m.t, m.brokers[i]) })
	defer m.both(func(i int) { players[i].close() })
	var d difference
	for i, s := range script {
		s, sensible := players[0].resolve(s)
		if !sensible {
			continue
		}
		in := players[0].situation(s)
		if k := m.avoided(in); k != nil {
			count.known[k.words]++
			continue
		}
		d.script, d.played = script[:i+1], append(d.played, s)
		m.both(func(i int) {
			players[i].play(s)
			d.seen[i] = players[i].settle(looks)
		})
		alike, met := m.judge(in, d.seen)
		for try := 0; !alike && try < 2; try++ { // one of them may only be late
			m.both(func(i int) {
				players[i].awaitLog()
				d.seen[i] = players[i].settle(2 * (1 + looks))
			})
			alike, met = m.judge(in, d.seen)
		}
		count.steps, count.answers = count.steps+1, count.answers+len(players[0].heard)
		for _, words := range met {
			count.known[words]++
		}
		if !alike {
			if k := m.parting(in, d.seen); k != nil {
				count.known[k.words]++
				return nil
			}
			return &d
		}
	}
	return nil
}

// both does something for each broker, side by side.
func (m *match) both(do func(i int)) {
	var other sync.WaitGroup
	finished := false
	other.Go(func() {
		do(1)
		finished = true
	})
	do(0)
	other.Wait()
	if !finished {
		m.t.FailNow()
	}
}

// replay is play for a script that has been counted.
func (m *match) replay(script []step, looks int) *difference {
	return m.play(script, looks, &tally{known: map[string]int{}})
}

// shrink drops steps for as long as the brokers still differ over the same method.
func (m *match) shrink(d *difference) *difference {
	last := d.script[len(d.script)-1].method.ID()
	for size := len(d.script) / 2; size > 0; size /= 2 {
		for end := len(d.script) - 1; end > 0; end -= size {
			shorter := m.replay(slices.Delete(slices.Clone(d.script), max(end-size, 0), end), brisk)
			if shorter != nil && shorter.script[len(shorter.script)-1].method.ID() == last {
				d, end = shorter, min(end, len(shorter.script)-1+size)
			}
		}
	}
	return d
}

// check plays a script, and describes the difference that it shows. One that a more patient replay does not show
// came of a race within a broker, and is no fault.
func (m *match) check(script []step) (report string, raced bool) {
	d := m.play(script, brisk, &m.tally)
	if d == nil {
		return "", false
	} else if !*shrinks {
		return m.describe(d), false
	}
	for range 2 {
		again := m.replay(script, thorough)
		if again == nil {
			return m.describe(d), true
		}
		d = again
	}
	if short := m.replay(m.shrink(d).script, thorough); short != nil {
		d = short
	}
	return m.describe(d), false
}

func (m *match) describe(d *difference) string {
	var text strings.Builder
	for _, s := range d.played {
		fmt.Fprintf(&text, "  %v\n", s)
	}
	for i, seen := range d.seen {
		fmt.Fprintf(&text, "%s:\n", m.brokers[i].name)
		for _, line := range seen {
			mark := "!"
			if slices.Contains(d.seen[1-i], line) {
				mark = " "
			}
			fmt.Fprintf(&text, "%s %s\n", mark, line)
		}
	}
	return text.String()
}
