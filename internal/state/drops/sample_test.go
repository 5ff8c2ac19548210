package drops

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

func discard(key string, byHeaders bool, namesAndValues ...string) Discard {
	var headers fieldtable.Table
	for i := 0; i < len(namesAndValues); i += 2 {
		headers = headers.With(namesAndValues[i], fieldtable.Text(namesAndValues[i+1]))
	}
	return Discard{Message: &message.Message{Key: []byte(key), Properties: message.AppendPersistent(nil, headers, -1)}, ByHeaders: byHeaders}
}

func (l *Ledger) lose(d Discard, now int) { l.RecordDiscard("v", Place{}, Unroutable, d, int64(now)) }

func (l *Ledger) only() Tally { return l.Tallies([]string{"v"}, all)[0] }

func keysAndCounts(t Tally) (all []string) {
	for _, s := range t.Recent {
		all = append(all, fmt.Sprint(string(s.Key), " ", s.Count))
	}
	return all
}

func TestABusyKeyHidesNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		busy func(i int) Discard
		want []string
	}{
		"one key":          {func(i int) Discard { return discard("busy", false, "trace", fmt.Sprint(i)) }, []string{"late 1", "busy 100", "rare 1"}},
		"changing headers": {func(i int) Discard { return discard("busy", true, "trace", fmt.Sprint(i)) }, []string{"late 1", "busy 1", "rare 1"}},
		"many publishers": {func(i int) Discard {
			return Discard{Message: &message.Message{Key: []byte("busy"), Publisher: uint32(i)}}
		}, []string{"late 1", "busy 1", "rare 1"}},
		"replies": {func(i int) Discard { return discard(fmt.Sprint("amq.gen-", i), false) }, []string{"late 1", "amq.gen-99 1", "rare 1"}},
	} {
		var l Ledger
		l.lose(discard("rare", false), 1)
		for i := range 100 {
			l.lose(c.busy(i), 2+i)
		}
		l.lose(discard("late", false), 200)
		if got := keysAndCounts(l.only()); len(got) > maxSamples || !slices.Equal(got[:3], c.want) {
			t.Errorf("%s: the samples are %q", name, got)
		}
	}
}

func TestTheSamplesOfNodesAreAddedUpByKeyAndHeaders(t *testing.T) {
	var one, other Ledger
	for i := range 30 {
		one.lose(discard("k", true, "format", "png"), i)
		other.lose(discard("k", true, "format", "png"), i)
	}
	one.lose(discard("k", true, "format", "gif"), 40)
	other.lose(discard("old", false), 0)
	merged := Merge([][]Tally{{one.only()}, {other.only()}})[0]
	if got := keysAndCounts(merged); merged.Count != 62 || !slices.Equal(got, []string{"k 1", "old 1", "k 60"}) {
		t.Errorf("%d drops have the samples %q", merged.Count, got)
	}
}

func TestASampleKeepsTheHeadersThatFitAndAllocatesNothing(t *testing.T) {
	var l Ledger
	small, large := discard("k", false, "format", "png"), discard("k", false, "stack", strings.Repeat("x", maxProperties), "format", "png")
	for _, d := range []Discard{small, large} {
		l.lose(d, 1)
		s := l.only().Recent[0]
		if string(s.Headers()) != string(message.Headers(small.Properties)) || s.Cut != (d == large) {
			t.Errorf("it keeps %v, and is cut: %v", s.Headers(), s.Cut)
		}
		if allocs := testing.AllocsPerRun(100, func() { l.lose(d, 1) }); allocs > 0 {
			t.Errorf("a drop allocates %v times", allocs)
		}
	}
}

func TestHeadersStayWithinTheirBudgetWithManyPlaces(t *testing.T) {
	var l Ledger
	for n := range 2000 * maxSamples {
		l.RecordDiscard("v", Place{Name: fmt.Sprint(n / maxSamples)}, Expired, discard(fmt.Sprint(n), false, "h", strings.Repeat("x", 4000)), 1)
	}
	kept := 0
	for _, tally := range l.Tallies([]string{"v"}, all) {
		for _, s := range tally.Recent {
			kept += len(s.Properties)
		}
	}
	if kept == 0 || kept > 2*propertyBudget {
		t.Errorf("%d bytes are kept", kept)
	}
}

// BenchmarkDiscard has the worst case too: more keys than samples, each with headers to copy.
func BenchmarkDiscard(b *testing.B) {
	for _, keys := range []int{1, 1000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			var l Ledger
			var all []Discard
			for i := range keys {
				all = append(all, discard(fmt.Sprint("order.", i), false, "traceparent", strings.Repeat("0", 55)))
			}
			for i := 0; b.Loop(); i++ {
				l.lose(all[i%keys], i)
			}
		})
	}
}
