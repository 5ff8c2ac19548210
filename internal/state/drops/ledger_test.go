package drops

import (
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
)

func all(*Tally) bool { return true }

func TestTheLatestSamplesAreKept(t *testing.T) {
	var l Ledger
	for n := range int64(3 * maxSamples) {
		l.Record("v", Place{Name: "q"}, Expired, 1, &message.Message{Key: strconv.AppendInt(nil, n, 10)}, n)
		tally := l.Tallies([]string{"v", "other"}, all)[0]
		if tally.Count != n+1 || len(tally.Recent) != min(int(n)+1, maxSamples) {
			t.Fatalf("after %d drops: %+v", n+1, tally)
		}
		for age, s := range tally.Recent {
			if want := n - int64(age); s.Time != want || string(s.Key) != strconv.FormatInt(want, 10) || s.Count != 1 {
				t.Fatalf("after %d drops, sample %d is %+v", n+1, age, s)
			}
		}
	}
}

func TestCountsStayWholeAndMemoryBoundedWithAnyNumberOfPlaces(t *testing.T) {
	const places, each = maxTallies + 500, 3
	var l Ledger
	l.Record("quiet", Place{Name: "q"}, Purged, 7, nil, 0)
	for n := range places * each {
		l.Record("busy", Place{Name: strconv.Itoa(n / each)}, Overflow, 1, &message.Message{}, int64(n))
	}
	tallies, samples, sum := l.Tallies([]string{"busy"}, all), 0, int64(0)
	for _, tally := range tallies {
		samples, sum = samples+len(tally.Recent), sum+tally.Count
	}
	if last := tallies[len(tallies)-1]; len(tallies) != maxTallies+1 || !last.Forgotten || last.Count != 500*each {
		t.Errorf("%d tallies, the last %+v", len(tallies), last)
	}
	if sum != places*each || l.Total(Overflow) != sum || samples > 2*sampleBudget {
		t.Errorf("they sum to %d, with %d samples", sum, samples)
	}
	l.Keep(func(vhost string) bool { return vhost == "quiet" })
	if len(l.Tallies([]string{"busy", "quiet"}, all)) != 1 {
		t.Error("one vhost's tally should be left")
	}
}
