package console

import (
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{formatSpan(-5), "0 s"}, {formatSpan(59_999), "59 s"}, {formatSpan(60_000), "1 min"}, {formatSpan(125_000), "2 min 5 s"},
		{formatSpan(3_599_000), "59 min"}, {formatSpan(7_500_000), "2 h 5 min"}, {formatSpan(90_000_000), "1 d 1 h"}, {formatSpan(1e10), "115 d"},
		{formatRate(0), "0/s"}, {formatRate(0.24), "0.2/s"}, {formatRate(12345.6), "12,346/s"},
		{shorten("abcdefghij", 10), "abcdefghij"}, {shorten("うさぎうさぎ", 4), "うさ…ぎ"}, {shorten("a\x00", 9), `a\x00`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestArgumentsHoweverTheyAreTyped(t *testing.T) {
	const want = `{"a":1,"b":"x=y z","c":"7","d":[true]}`
	for typed, fault := range map[string]string{
		"a=1\nb=x=y z\nc=\"7\"\nd=[true]":                                           "",
		"\r\n  d = [ true ]\r\n\r\n\ta\u00a0= 1 \r\nb = \"x=y z\"\r\nc = \"7\"\r\n": "",
		"\n" + want: "",

		"a = 1\na = 2": "line 2: a is given twice", "= 1": "line 1: write name = value", "a = “x”": "straight", "a = [1": "not JSON", `{"a": }`: "begins as JSON",
	} {
		box := argumentsBox("box", "Box", "", nil)
		box.take(typed)
		got, err := box.arguments()
		if fault == "" && (err != nil || formatJSON(got) != want) || fault != "" && (err == nil || !strings.Contains(err.Error(), fault)) {
			t.Errorf("%q gives %s, %v", typed, formatJSON(got), err)
		}
	}
}

func TestAChartOfACounterShowsItsRate(t *testing.T) {
	details := decoded[apitypes.Details](t, `{"rate":30,"samples":[
		{"timestamp":20000,"sample":200},{"timestamp":15000,"sample":50},{"timestamp":10000,"sample":0},{"timestamp":5000,"sample":900}]}`)
	c := plot{"", formatRate, true, []figure{{"N", 0, *details}}}.draw(periods[0], 25000)
	if s := c.Series[0]; c.Top != "30/s" || s.Now != "30/s" || s.Line != "M600.0 0.0L450.0 0.0L300.0 66.7L150.0 100.0L0.0 100.0" || c.Moments[2].Values != "00:00:15 UTC\nN: 10/s" {
		t.Errorf("got %+v", c)
	}
	for highest, top := range map[float64]float64{0: 2, 2.5: 4, 9: 10, 10: 10, 81: 100, 250: 300} {
		if got := roundUp(highest); got != top {
			t.Errorf("a scale for %v ends at %v, not %v", highest, got, top)
		}
	}
}
