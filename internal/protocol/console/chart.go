package console

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A chart is drawn in a box of this size, which the browser stretches.
const chartWidth, chartHeight = 600.0, 100.0

// A period is how far back charts go, in seconds. They are those that the API keeps.
type period struct {
	key, label string
	age        int
}

var periods = []period{{"", "10 min", 600}, {"hour", "1 hour", 3600}, {"day", "1 day", 86400}}

func (v *visit) period() period {
	return periods[max(slices.IndexFunc(periods, func(p period) bool { return p.key == v.query.Get("period") }), 0)]
}

// withHistory asks the API for the samples that charts need.
func (v *visit) withHistory(path string, pairs ...string) string {
	p := v.period()
	for _, group := range []string{"lengths", "msg_rates", "data_rates"} {
		pairs = append(pairs, group+"_age", strconv.Itoa(p.age), group+"_incr", "auto")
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

type figure struct {
	label   string
	value   int64
	details apitypes.Details
}

func backlogPlot(l *apitypes.Lengths) plot {
	return plot{"Backlog", formatCount, false, []figure{{"Ready", l.Ready, l.ReadyDetails}, {"Unacked", l.Unacked, l.UnackedDetails}}}
}

func ratesPlot(s *apitypes.QueueStats) plot {
	return plot{"Message rates", formatRate, true, []figure{
		{"Published", s.Publish, s.PublishDetails}, {"Delivered", s.DeliverGet, s.DeliverGetDetails},
		{"Acked", s.Ack, s.AckDetails}, {"Redelivered", s.Redeliver, s.RedeliverDetails},
	}}
}

type charts struct {
	Periods []link
	Charts  []chart
}

type chart struct {
	Title       string
	Top, Middle string // of the scale
	Start       string
	// Note says why it goes back less far than its period, or is less fine.
	Note    string
	Series  []series
	Moments []moment
}

type series struct {
	Label, Now string
	Line, Area string // SVG paths
}

// A moment is a vertical strip of a chart, which shows its values on hover.
type moment struct {
	X, Width string
	Values   string
}

type point struct {
	time  int64
	value float64
}

func (v *visit) charts(plots ...plot) *charts {
	all := new(charts)
	for _, p := range periods {
		all.Periods = append(all.Periods, link{Label: p.label, Address: v.here("period", p.key), Current: p == v.period()})
	}
	for _, p := range plots {
		all.Charts = append(all.Charts, p.draw(v.period(), time.Now().UnixMilli()))
	}
	return all
}

// present returns a figure's current value, or its current rate.
func (p plot) present(f figure) float64 {
	if p.counters {
		return f.details.Rate
	}
	return float64(f.value)
}

// points returns a figure's history, newest first, beginning with the present.
func (p plot) points(f figure, now int64) []point {
	var samples []point
	for _, s := range valueOf(f.details.History).Samples {
		samples = append(samples, point{s.Time, float64(s.Value)})
	}
	if p.counters {
		samples = ratesOf(samples)
	}
	return append([]point{{now, p.present(f)}}, samples...)
}

// ratesOf turns counts into rates. Each interval's rate is placed at its end, and the oldest's at its beginning too.
func ratesOf(counts []point) (rates []point) {
	for i := 1; i < len(counts); i++ {
		later, earlier := counts[i-1], counts[i]
		rates = append(rates, point{later.time, max(later.value-earlier.value, 0) * 1000 / float64(later.time-earlier.time)})
	}
	if rates == nil {
		return nil
	}
	return append(rates, point{counts[len(counts)-1].time, rates[len(rates)-1].value})
}

// draw stretches the history that there is over the chart's whole width.
func (p plot) draw(over period, now int64) chart {
	var histories [][]point
	var highest float64
	for _, f := range p.figures {
		points := p.points(f, now)
		for _, at := range points {
			highest = max(highest, at.value)
		}
		histories = append(histories, points)
	}
	times := histories[0] // the figures of a plot are sampled together
	top, span := roundUp(highest), float64(max(now-times[len(times)-1].time, 1))
	xOf := func(at point) float64 { return chartWidth * (1 - float64(max(now-at.time, 0))/span) }
	c := chart{Title: p.title, Top: p.format(top), Middle: p.format(top / 2), Start: over.label + " ago"}
	c.explain(p.figures[0].details.History, span)
	for n, at := range times {
		left, right := (xOf(at)+xOf(times[min(n+1, len(times)-1)]))/2, (xOf(at)+xOf(times[max(n-1, 0)]))/2
		c.Moments = append(c.Moments, moment{fmt.Sprintf("%.1f", left), fmt.Sprintf("%.1f", right-left), time.UnixMilli(at.time).UTC().Format("15:04:05 MST")})
	}
	for i, f := range p.figures {
		s := series{Label: f.label, Now: p.format(p.present(f))}
		var corners []string
		for n, at := range histories[i] {
			corners = append(corners, fmt.Sprintf("%.1f %.1f", xOf(at), chartHeight*(1-at.value/top)))
			c.Moments[n].Values += "\n" + f.label + ": " + p.format(at.value)
		}
		if len(corners) > 1 {
			s.Line = "M" + strings.Join(corners, "L")
			s.Area = fmt.Sprintf("%sV%gH%gZ", s.Line, chartHeight, chartWidth)
		}
		c.Series = append(c.Series, s)
	}
	return c
}

// explain says why a history, which spans so many milliseconds, is shorter or coarser than was asked.
func (c *chart) explain(history *apitypes.History, span float64) {
	if history == nil { // the API has no message_stats until something has happened
		c.Start, c.Note = "", "Nothing has been counted yet."
		return
	}
	const crowded = "since so many queues and clients are busy."
	switch history.ShortenedBy {
	case "start":
		c.Start, c.Note = formatSpan(span)+" ago", "This is all there is: the history began when this node started."
	case "memory":
		c.Start, c.Note = formatSpan(span)+" ago", "No more is kept, "+crowded
	}
	if seconds := float64(history.InterpolatedAcross); seconds > 0 {
		c.Note = strings.TrimSpace(c.Note + " Samples are up to " + formatSpan(seconds*1000) + " apart, " + crowded)
	}
}

// roundUp returns the top of a scale: a round number, whose half is round and whole too.
func roundUp(highest float64) float64 {
	for magnitude := math.Pow(10, math.Floor(math.Log10(max(highest, 1)))); ; magnitude *= 10 {
		for _, factor := range []float64{1, 2, 3, 4, 6, 8} {
			if top := factor * magnitude; top >= highest && math.Mod(top, 2) == 0 {
				return top
			}
		}
	}
}
