package simulation

import (
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/broker"
)

func alone(o *broker.Options) { o.Cluster = nil }

func (w *world) wantText(got string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			w.t.Errorf("got %q, want something with %q", got, part)
		}
	}
}

func (m *machine) fill(queue string, publisher uint32, n int) []id {
	m.t.Helper()
	ids, err := m.connect().fill(queue, publisher, n)
	m.must(err)
	return ids
}

func (w *world) wantQueue(queue string, want []id) {
	w.t.Helper()
	got := w.drain(queue)
	if !slices.Equal(idsOf(got), want) || slices.ContainsFunc(got, func(d delivery) bool { return !d.intact }) {
		w.t.Errorf("%s has %d messages, want %d:\n%v\n%v", queue, len(got), len(want), idsOf(got), want)
	}
}

func TestALoneNodeBecomesTheFirstMember(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		first := w.add()
		first.adjust = alone
		w.must(first.start())
		w.declare("orders")
		ids := first.fill("orders", 1, 2000)
		first.powerOff()

		first.adjust = nil
		w.must(first.start())
		w.must(w.add().start())
		w.must(w.add().start())
		w.awaitHealth()
		first.powerOff()
		w.wantQueue("orders", ids)

		first.adjust = alone
		w.wantText(first.startFailure(), "is a member of a cluster", "--cluster")
	})
}

func TestRestartingWithTheSameSettings(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders")
		ids := w.up()[1].fill("orders", 1, 500)
		for _, m := range w.all() {
			m.stop()
		}
		for _, m := range slices.Backward(w.all()) { // the first to start finds nobody
			w.must(m.start())
		}
		w.awaitHealth()
		w.wantQueue("orders", ids)
	})
}

func TestJoinersThatAreRefused(t *testing.T) {
	simulate(t, 1, 2, func(w *world) {
		m := w.add()
		m.adjust = func(o *broker.Options) { o.Cluster.Secret = []byte("some other long secret") }
		w.wantText(m.startFailure(), `node "n3" cannot join`, "secret")

		m = w.add()
		m.adjust = alone
		w.must(m.start())
		m.stop()
		m.adjust = nil
		w.wantText(m.startFailure(), `node "n4" cannot join`, "data of its own")

		if members := w.up()[0].node().Layout().Members; len(members) != 2 {
			t.Errorf("the members are %+v", members)
		}
	})
}

func TestARemovedNodeCannotComeBack(t *testing.T) {
	simulate(t, 1, 4, func(w *world) {
		gone := w.named("n2")
		gone.powerOff()
		w.must(w.named("n1").node().Remove(w.t.Context(), "n2", false, ignoreProgress))
		w.wantText(gone.startFailure(), "has been removed", "empty data directory")
	})
}
