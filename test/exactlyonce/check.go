package exactlyonce

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// patience is how long the checker waits for transactions to end, and for compaction.
const patience = 2 * time.Minute

// Answered returns the numbers of the transactions whose commits have been answered so far.
func (w *Workload) Answered() (numbers []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, t := range w.transactions {
		if t.outcome == committed {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

// Check is for nodes on which no producer is at work. It wants the answered transactions to be there, none that was not to
// commit, each whole and once, and in the end only the latest record of each key, for Kafka's readers and AMQP's alike.
func (w *Workload) Check(nodes Nodes, answered []int) error {
	if err := eventually(w.TombstoneLife, func() error { return allEnded(nodes) }); err != nil {
		return err
	}
	visible, err := w.visible(nodes, answered)
	if err != nil {
		return err
	}
	for _, stream := range streams() {
		var all []record
		for _, number := range visible {
			w.change(func() { all = append(all, w.transactions[number-1].records[stream]...) })
		}
		slices.SortFunc(all, func(a, b record) int { return cmp.Compare(a.offset, b.offset) })
		if err := w.checkStream(nodes, stream, all); err != nil {
			return fmt.Errorf("%s: %w", stream, err)
		}
	}
	return w.checkOffsets(nodes, visible)
}

func eventually(pause time.Duration, check func() error) error {
	for began := time.Now(); ; time.Sleep(pause) {
		if err := check(); err == nil || time.Since(began) > patience {
			return err
		}
	}
}

func allEnded(nodes Nodes) error {
	for _, stream := range streams() {
		b, q, err := leaderOf(nodes, stream)
		if err != nil {
			return err
		}
		if open := b.Serving(q).Enlistments(); len(open) > 0 {
			return fmt.Errorf("these transactions hang: %+v", open)
		}
	}
	return nil
}

// visible returns the transactions that the first stream has.
func (w *Workload) visible(nodes Nodes, answered []int) (numbers []int, _ error) {
	records, err := pull(nodes, streams()[0])
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range records {
		var number int
		if _, err := fmt.Sscan(r.value, &number); err != nil || w.transactions[number-1].outcome == undecided {
			return nil, fmt.Errorf("an aborted record is read: %+v", r)
		}
		numbers = append(numbers, number)
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	for _, number := range answered {
		if _, found := slices.BinarySearch(numbers, number); !found {
			return nil, fmt.Errorf("transaction %d was committed, and is lost", number)
		}
	}
	return numbers, nil
}

func (w *Workload) checkStream(nodes Nodes, stream string, written []record) error {
	want := written
	if strings.HasPrefix(stream, Table) {
		want = survivors(written)
		// However far compaction has come, a reader ends with the same table.
		if got, err := pull(nodes, stream); err != nil || !slices.Equal(survivors(got), want) {
			return errors.Join(err, difference("a table that is built from it", survivors(got), want))
		}
	}
	if err := eventually(w.TombstoneLife, func() error {
		got, err := pull(nodes, stream)
		return errors.Join(err, difference("Kafka's reader", got, want))
	}); err != nil {
		return err
	}
	got, err := push(nodes, stream)
	return errors.Join(err, difference("AMQP's reader", got, want))
}

// survivors returns the last record of each key, unless that is a tombstone.
func survivors(records []record) (left []record) {
	seen := map[string]bool{}
	for _, r := range slices.Backward(records) {
		if !seen[r.key] && r.value != "" {
			left = append(left, r)
		}
		seen[r.key] = true
	}
	slices.Reverse(left)
	return left
}

func difference(reader string, got, want []record) error {
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			return fmt.Errorf("%s has %d records of %d, and goes on with %+v for %+v", reader, len(got), len(want), got[i:min(i+2, len(got))], want[i:min(i+2, len(want))])
		}
	}
	return nil
}

func (w *Workload) checkOffsets(nodes Nodes, visible []int) error {
	want, got := map[string]int64{}, map[string]int64{}
	for _, number := range visible {
		w.change(func() { want[w.transactions[number-1].producer] = int64(number) })
	}
	b, q, err := leaderOf(nodes, streams()[0])
	if err != nil {
		return err
	}
	listing, err := b.Serving(q).ListOffsets(nil, []uint64{q.ID})
	for _, offset := range listing.Offsets {
		got[offset.Group] = offset.Offset
	}
	if err == nil && !maps.Equal(got, want) {
		return fmt.Errorf("the groups' offsets are %v, and their last transactions %v", got, want)
	}
	return err
}
