package console

import (
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func TestAChartShowsWhatThereIsUpToNow(t *testing.T) {
	const now = 200_000
	backlog := backlogPlot(decoded[apitypes.Lengths](t, `{"messages_ready":500,"messages_ready_details":{"shortened_by":"start",
		"samples":[{"sample":300,"timestamp":170000},{"sample":0,"timestamp":20000}]}}`)).draw(periods[2], now)
	if got := backlog.Series[0].Line; got != "M600.0 16.7L500.0 50.0L0.0 100.0" || backlog.Top != "600" {
		t.Errorf("the line is %s, under %s", got, backlog.Top)
	}
	if backlog.Start != "3 min ago" || !strings.Contains(backlog.Note, "when this node started") {
		t.Errorf("it starts %s: %s", backlog.Start, backlog.Note)
	}

	rates := trafficPlot(decoded[apitypes.ByteStats](t, `{"recv_oct_details":{"rate":40,"interpolated_across":300,
		"samples":[{"sample":3000,"timestamp":200000},{"sample":2000,"timestamp":150000},{"sample":1000,"timestamp":50000}]}}`)).draw(periods[1], now)
	if got := rates.Series[0].Line; got != "M600.0 0.0L600.0 50.0L400.0 75.0L0.0 75.0" || rates.Start != "1 hour ago" || !strings.Contains(rates.Note, "up to 5 min apart") {
		t.Errorf("the line is %s, from %s: %s", got, rates.Start, rates.Note)
	}
}

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := decode([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}
