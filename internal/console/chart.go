package console

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A chart is drawn in a box of this size, which the browser stretches.
const chartWidth, chartHeight = 600.0, 100.0

// A period is how far back charts go, and how finely, in seconds. They are those that the API keeps.
type period struct {
	key, label string
	age, step  int
}

var periods = []period{{"", "10 min", 600, 5}, {"hour", "1 hour", 3600, 60}, {"day", "1 day", 86400, 1800}}

func (v *visit) period() period {
	return periods[max(slices.IndexFunc(periods, func(p period) bool { return p.key == v.query.Get("period") }), 0)]
}

// withHistory asks the API for the samples that charts need.
func (v *visit) withHistory(path string, pairs ...string) string {
	p := v.period()
	for _, group := range []string{"lengths", "msg_rates", "data_rates"} {
		pairs = append(pairs, group+"_age", strconv.Itoa(p.age), group+"_incr", strconv.Itoa(p.step))
	}
	return address(path, pairs...)
}

// A plot says which of an object's figures a chart shows.
type plot struct {
	title  string
	format func(float64) string
	// counters says that the figures only grow, so that it is their rates that are shown.
	counters bool
	figures  []figure
}

type figure struct{ label, member string }

func backlogPlot(within string) plot {
	return plot{"Backlog", formatCount, false, []figure{{"Ready", within + "messages_ready"}, {"Unacked", within + "messages_unacknowledged"}}}
}

var ratesPlot = plot{"Message rates", formatRate, true, []figure{
	{"Published", "message_stats.publish"}, {"Delivered", "message_stats.deliver_get"},
	{"Acked", "message_stats.ack"}, {"Redelivered", "message_stats.redeliver"},
}}

type charts struct {
	Periods []link
	Charts  []chart
}

type chart struct {
	Title       string
	Top, Middle string // of the scale
	Start       string
	Series      []series
	Moments     []moment
}

type series struct {
	Label, Now string
	Line, Area string // SVG paths
}

// A moment is a strip of a chart, which tells its values to a pointer.
type moment struct {
	X, Width string
	Values   string
}

type point struct {
	time  int64
	value float64
}

func (v *visit) charts(o object, plots ...plot) *charts {
	all := new(charts)
	for _, p := range periods {
		all.Periods = append(all.Periods, link{Label: p.label, Address: v.here("period", p.key), Current: p == v.period()})
	}
	for _, p := range plots {
		all.Charts = append(all.Charts, p.draw(o, v.period()))
	}
	return all
}

// points gives a figure's history, newest first.
func (p plot) points(o object, f figure) (points []point) {
	for _, s := range o.list(f.member + "_details.samples") {
		points = append(points, point{int64(s.number("timestamp")), s.number("sample")})
	}
	if !p.counters || points == nil {
		return points
	}
	for i, earlier := range points[1:] {
		points[i].value = max(points[i].value-earlier.value, 0) * 1000 / float64(points[i].time-earlier.time)
	}
	return points[:len(points)-1]
}

func (p plot) draw(o object, over period) chart {
	var histories [][]point
	var highest float64
	for _, f := range p.figures {
		points := p.points(o, f)
		for _, at := range points {
			highest = max(highest, at.value)
		}
		histories = append(histories, points)
	}
	top, stride := roundUp(highest), chartWidth*float64(over.step)/float64(over.age)
	c := chart{Title: p.title, Top: p.format(top), Middle: p.format(top / 2), Start: over.label + " ago"}
	for i, f := range p.figures {
		s := series{Label: f.label, Now: p.format(o.number(f.member + when(p.counters, "_details.rate")))}
		var corners []string
		for age, at := range histories[i] {
			x := chartWidth - stride*float64(age)
			corners = append(corners, fmt.Sprintf("%.1f %.1f", x, chartHeight*(1-at.value/top)))
			if age == len(c.Moments) {
				c.Moments = append(c.Moments, moment{fmt.Sprint(x - stride/2), fmt.Sprint(stride), time.UnixMilli(at.time).UTC().Format("15:04:05 MST")})
			}
			c.Moments[age].Values += "\n" + f.label + ": " + p.format(at.value)
		}
		if len(corners) > 1 {
			s.Line = "M" + strings.Join(corners, "L")
			s.Area = fmt.Sprintf("%sV%gH%gZ", s.Line, chartHeight, chartWidth)
		}
		c.Series = append(c.Series, s)
	}
	return c
}

// roundUp gives the top of a scale: a round number, whose half is round and whole too.
func roundUp(highest float64) float64 {
	for magnitude := math.Pow(10, math.Floor(math.Log10(max(highest, 1)))); ; magnitude *= 10 {
		for _, factor := range []float64{1, 2, 3, 4, 6, 8} {
			if top := factor * magnitude; top >= highest && math.Mod(top, 2) == 0 {
				return top
			}
		}
	}
}
