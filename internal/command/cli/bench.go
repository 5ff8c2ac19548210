package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/bench"
)

const benchHelp = `Measure any AMQP 0-9-1 broker, or compare two. A run fails if a message is lost,
repeated, reordered or altered. Two brokers take turns, and a ratio above 1 means
that the first is better.

With --start, every run has a fresh broker to itself. The command must stay in the
foreground and keep its data in $BENCH_DIR, a new directory under $TMPDIR: so put
that on the disk you mean to measure. Afterwards its process group is killed and
the directory removed. Without --start, the benchmark deletes what it declared.

Scenarios (* needs --start):
`

const benchExamples = `  usagi bench transient durable --amqp amqp://localhost
  usagi bench all --amqp amqp://localhost:5673 --amqp amqp://localhost:5672
  usagi bench recover --amqp amqp://127.0.0.1:5673 \
      --start 'usagi serve --data-dir "$BENCH_DIR" --amqp 127.0.0.1:5673'`

func benchCommand() *cobra.Command {
	var plan bench.Plan
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "bench SCENARIO... --amqp URL [--amqp URL]",
		Short:   "Measure an AMQP broker, or compare two",
		Example: benchExamples,
		RunE: func(cmd *cobra.Command, scenarios []string) error {
			for _, size := range []string{"duration", "stretch", "messages", "queues", "bindings", "connections"} {
				// A plan would take zero to mean the default.
				if flag := cmd.Flag(size); flag.Changed && strings.TrimSuffix(flag.Value.String(), "s") == "0" {
					return fmt.Errorf("--%s is 0, but must be positive", size)
				}
			}
			plan.Scenarios = scenarios
			return runBench(cmd, plan, asJSON)
		},
	}
	var help strings.Builder
	list := func(name, mark, about string) {
		fmt.Fprintf(&help, "\n  %-21s%s", name+mark, about)
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(name, about))
	}
	for _, s := range bench.Scenarios() {
		if s.NeedsStart {
			list(s.Name, " *", s.About)
		} else {
			list(s.Name, "", s.About)
		}
	}
	list("all", "", "every one that can run, but for stream, idle-queues and delayed")
	cmd.Long = benchHelp + help.String()

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&plan.URLs, "amqp", nil, "a broker's `URL`; give two to compare them")
	flags.StringArrayVar(&plan.Starts, "start", nil, "shell `COMMAND` that runs a broker; one for each --amqp, in order")
	flags.IntSliceVar(&plan.DeclarePorts, "declare-port", nil, "declare queues through the node on this `PORT`, so that it leads them; one for each --amqp")
	flags.IntVar(&plan.Runs, "runs", 3, "take the median of `N` runs")
	flags.DurationVar(&plan.Sizes.Duration, "duration", bench.DefaultDuration, "`TIME` to measure, after a fifth as long to warm up, or to let memory settle")
	flags.DurationVar(&plan.Sizes.Stretch, "stretch", bench.DefaultStretch, "`TIME` for which delayed watches messages fall due")
	flags.IntVar(&plan.Sizes.Messages, "messages", 0, "`N` messages in backlog, recover, memory-backlog and delayed")
	flags.IntVar(&plan.Sizes.Queues, "queues", 0, "`N` queues in manyqueues, memory-queues and idle-queues")
	flags.IntVar(&plan.Sizes.Bindings, "bindings", 0, "`N` bindings in topic, with only the keys that they match")
	flags.IntVar(&plan.Sizes.Connections, "connections", 0, "`N` connections in memory-connections, churn-* and storm")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with the figure of every run")
	return cmd
}

func runBench(cmd *cobra.Command, plan bench.Plan, asJSON bool) error {
	// A started broker has a process group of its own, which the terminal's signals do not reach.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	progress := io.Discard
	if isTerminal(cmd.ErrOrStderr()) {
		progress = cmd.ErrOrStderr()
	}
	report, failed := plan.Run(ctx, progress)
	if len(report.Results) == 0 {
		return failed
	}
	if asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return errors.Join(failed, encoder.Encode(report))
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), report.Table())
	return errors.Join(failed, err)
}
