package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A Plan says what to measure. Its errors name the flags of usagi bench.
type Plan struct {
	Scenarios []string // names, or "all"
	URLs      []string // one broker, or two to compare
	Starts    []string // none, or for each broker the shell command that runs it in the foreground
	// DeclarePorts has none, or for each broker the port of another of its nodes, through which queues are to be declared.
	DeclarePorts []int
	Runs         int
	Sizes        Sizes
}

type broker struct {
	uri         amqp.URI
	start       string
	declarePort int
}

// address also names the broker in output, where its URL would give the password away.
func (b broker) address() string { return net.JoinHostPort(b.uri.Host, strconv.Itoa(b.uri.Port)) }

// Run writes a line to progress for every run. It stops at the first that fails, and still
// reports the scenarios before that one.
func (p Plan) Run(ctx context.Context, progress io.Writer) (Report, error) {
	scenarios, err := p.scenarios()
	if err != nil {
		return Report{}, err
	}
	brokers, err := p.brokers()
	if err != nil {
		return Report{}, err
	}
	if p.Runs < 1 {
		return Report{}, fmt.Errorf("--runs is %d, but must be at least 1", p.Runs)
	}
	if err := p.Sizes.validate(); err != nil {
		return Report{}, err
	}
	report := Report{Runs: p.Runs}
	for _, b := range brokers {
		report.Brokers = append(report.Brokers, b.address())
	}
	for _, s := range scenarios {
		if s.NeedsStart && len(p.Starts) == 0 {
			report.Skipped = append(report.Skipped, s.Name)
			continue
		}
		results, err := p.compare(ctx, s, brokers, progress)
		if err != nil {
			return report, err
		}
		report.Results = append(report.Results, results...)
	}
	return report, nil
}

// compare has the brokers take turns, so that a change in the machine's load affects both.
func (p Plan) compare(ctx context.Context, s Scenario, brokers []broker, progress io.Writer) ([]Result, error) {
	sizes, changed := s.sizes.scale(p.Sizes)
	rows := s.rows()
	figures := make([][][]float64, len(rows)) // by row, then broker, then run
	for row := range rows {
		figures[row] = make([][]float64, len(brokers))
	}
	for run := range p.Runs {
		for i, b := range brokers {
			fmt.Fprintf(progress, "%s on %s, run %d of %d: ", s.Name, b.address(), run+1, p.Runs)
			measured, err := runScenario(ctx, s, b, sizes)
			if err != nil {
				fmt.Fprintln(progress, "failed")
				return nil, fmt.Errorf("%s on %s: %w", s.Name, b.address(), err)
			}
			var shown []string
			for row, figure := range measured {
				shown = append(shown, rows[row].unit.format(figure))
				figures[row][i] = append(figures[row][i], figure)
			}
			fmt.Fprintln(progress, strings.Join(shown, ", "))
		}
	}
	var results []Result
	for row := range rows {
		results = append(results, newResult(rows[row], figures[row], changed))
	}
	return results, nil
}

func (p Plan) scenarios() (chosen []Scenario, _ error) {
	all := Scenarios()
	names := []string{"all"}
	for _, s := range all {
		names = append(names, s.Name)
	}
	choices := strings.Join(names, ", ")
	for _, name := range p.Scenarios {
		switch i := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name }); {
		case name == "all":
			chosen = append(chosen, slices.DeleteFunc(Scenarios(), func(s Scenario) bool { return s.OnlyByName })...)
		case i < 0:
			return nil, fmt.Errorf("there is no scenario %q: choose from %s", name, choices)
		case all[i].NeedsStart && len(p.Starts) == 0:
			return nil, fmt.Errorf("%s needs the broker's process: give --start a command that runs it in the foreground, with its data in $BENCH_DIR", name)
		default:
			chosen = append(chosen, all[i])
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("name a scenario: %s", choices)
	}
	return chosen, nil
}

func (p Plan) brokers() ([]broker, error) {
	switch {
	case len(p.URLs) == 0 || len(p.URLs) > 2:
		return nil, fmt.Errorf("give --amqp URL once, or twice to compare two brokers, not %d times", len(p.URLs))
	case len(p.Starts) > 0 && len(p.Starts) != len(p.URLs):
		return nil, fmt.Errorf("there are %d of --amqp and %d of --start: give each broker a command, or none", len(p.URLs), len(p.Starts))
	case len(p.DeclarePorts) > 0 && len(p.DeclarePorts) != len(p.URLs):
		return nil, fmt.Errorf("there are %d of --amqp and %d of --declare-port: give each broker one, or none", len(p.URLs), len(p.DeclarePorts))
	case slices.ContainsFunc(p.Starts, func(command string) bool { return strings.TrimSpace(command) == "" }):
		return nil, errors.New("--start is empty: give it a command that runs the broker in the foreground")
	case len(p.Starts) > 0 && runtime.GOOS != "linux":
		return nil, errors.New("--start needs Linux, to follow the broker's processes in /proc")
	}
	brokers := make([]broker, len(p.URLs))
	for i, text := range p.URLs {
		uri, err := amqp.ParseURI(text)
		if _, quotesPassword := errors.AsType[*url.Error](err); quotesPassword {
			err = errors.New("it does not parse; percent-encode any punctuation in the password")
		} else if err == nil && uri.Scheme != "amqp" {
			err = errors.New("the benchmark does not use TLS")
		}
		if err != nil {
			return nil, fmt.Errorf("--amqp takes amqp://USER:PASSWORD@HOST:PORT/VHOST: %w", err)
		}
		brokers[i].uri, brokers[i].declarePort = uri, uri.Port
		if len(p.DeclarePorts) > 0 {
			brokers[i].declarePort = p.DeclarePorts[i]
		}
		if len(p.Starts) > 0 {
			brokers[i].start = p.Starts[i]
		}
	}
	return brokers, nil
}
