package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/progress"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// A unit measures a rate, of which more is better, or else a cost, of which less is.
type unit struct {
	name     string
	rate     bool
	decimals int
}

var (
	messageRate  = unit{name: "msg/s", rate: true}
	deliveryRate = unit{name: "deliveries/s", rate: true}
	milliseconds = unit{name: "ms", decimals: 3}
	seconds      = unit{name: "s", decimals: 3}
	mebibytes    = unit{name: "MiB", decimals: 1}
	kibibytes    = unit{name: "KiB", decimals: 1}
	coreShare    = unit{name: "% of a core", decimals: 2}
)

func (u unit) number(figure float64) string {
	if u.rate {
		return progress.FormatNumber(int64(figure))
	}
	return fmt.Sprintf("%.*f", u.decimals, figure)
}

func (u unit) format(figure float64) string { return u.number(figure) + " " + u.name }

// A Report is the outcome of a Plan.
type Report struct {
	Brokers []string `json:"brokers"`
	Runs    int      `json:"runs"`
	Results []Result `json:"results,omitempty"`
	Skipped []string `json:"skipped,omitempty"` // scenarios that need --start
}

// A Result is one scenario's figures, in the order of the brokers.
type Result struct {
	Scenario string      `json:"scenario"`
	Unit     string      `json:"unit"`
	Medians  []float64   `json:"medians"`
	Figures  [][]float64 `json:"figures"` // of every run
	// Ratio is above 1 if the first broker is better. It is zero unless there are two positive medians.
	Ratio float64 `json:"ratio,omitempty"`
	// Scaled lists the flags that took the scenario from its default size.
	Scaled []string `json:"scaled,omitempty"`

	unit unit
}

func newResult(s Scenario, figures [][]float64, scaled []string) Result {
	r := Result{Scenario: s.Name, Unit: s.unit.name, Figures: figures, Scaled: scaled, unit: s.unit}
	for _, runs := range figures {
		r.Medians = append(r.Medians, median(runs))
	}
	if len(r.Medians) == 2 && slices.Min(r.Medians) > 0 {
		if s.unit.rate {
			r.Ratio = r.Medians[0] / r.Medians[1]
		} else {
			r.Ratio = r.Medians[1] / r.Medians[0]
		}
	}
	return r
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Table is the report for people.
func (r Report) Table() string {
	compared := len(r.Brokers) == 2
	header := table.Row{"Scenario", "Unit"}
	for _, name := range r.Brokers {
		header = append(header, name)
	}
	notes := []string{fmt.Sprintf("Runs: %d; each figure is their median.", r.Runs)}
	if compared {
		header = append(header, "Ratio")
		notes = append(notes, "A ratio above 1 means that the first broker is better.")
	}
	var columns []table.ColumnConfig
	for number := 3; number <= len(header); number++ {
		columns = append(columns, table.ColumnConfig{Number: number, Align: text.AlignRight, AlignHeader: text.AlignRight})
	}
	if len(r.Skipped) > 0 {
		notes = append(notes, "Skipped, since they need --start: "+strings.Join(r.Skipped, ", ")+".")
	}

	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.Style().Format.Header = text.FormatDefault
	t.SetColumnConfigs(columns)
	for _, result := range r.Results {
		t.AppendRow(result.row(compared))
	}
	if slices.ContainsFunc(r.Results, func(result Result) bool { return len(result.Scaled) > 0 }) {
		header = append(header, "Not the default size")
	}
	t.AppendHeader(header)
	return t.Render() + "\n" + strings.Join(notes, "\n")
}

func (r Result) row(compared bool) table.Row {
	row := table.Row{r.Scenario, r.Unit}
	for _, figure := range r.Medians {
		row = append(row, r.unit.number(figure))
	}
	if r.Ratio > 0 {
		row = append(row, fmt.Sprintf("%.2f", r.Ratio))
	} else if compared {
		row = append(row, "-")
	}
	if len(r.Scaled) > 0 {
		row = append(row, strings.Join(r.Scaled, " "))
	}
	return row
}
