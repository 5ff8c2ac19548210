package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/migrate"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const (
	// progressEvery is how often progress is printed as a line, where no bar is drawn.
	progressEvery = 5 * time.Second
	// maxSubjects is how many are shown under one remark. JSON has them all.
	maxSubjects = 10
)

type migrateFlags struct {
	migrate.Options
	kafka  migrate.KafkaOptions
	target nodeclient.Target
	asJSON bool
}

func migrateCommand() *cobra.Command {
	var f migrateFlags
	cmd := &cobra.Command{
		Use: "migrate (--from-amqp URL --from-http URL | --from-kafka HOST:PORT)", Short: "Move in from a running RabbitMQ or Kafka", Args: argCount(0, 0), RunE: f.run,
		Long: `Move a running RabbitMQ into usagi: first its definitions, with password hashes, then the messages of
every queue in order, and copies of its streams. Messages go straight into their queues, or behind a
consistent hash into those that get their keys here, and leave the source only once they are on disk.
A queue that is not durable keeps them in memory, as it did there.

It can be interrupted and run again. Nothing is lost, and at most one batch comes twice. It succeeds only
if the source has no message left to move.

With --from-kafka, copy a running Kafka's topics, with their configs, their committed records at the same
offsets, and their groups' positions. Nothing changes at the source. Another run brings only what is new,
and nothing comes twice.`,
		Example: `  export USAGI_FROM_AMQP=amqp://admin:secret@old:5672 USAGI_FROM_HTTP=http://old:15672
  usagi migrate --dry-run
  usagi migrate

  usagi migrate --from-kafka old-1:9092,old-2:9092`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.AMQP, "from-amqp", "", "the source, as amqp://USER:PASSWORD@HOST:PORT or amqps (or USAGI_FROM_AMQP); a `URL` with no login takes the other's")
	flags.StringVar(&f.HTTP, "from-http", "", "the `URL` of its management API, for an administrator (or USAGI_FROM_HTTP)")
	f.addKafkaFlags(flags)
	flags.StringVar(&f.CAFile, "from-ca-file", "", "for the source, trust the authorities in `FILE`")
	flags.BoolVar(&f.DryRun, "dry-run", false, "list what would move and what usagi lacks, and change nothing")
	flags.StringArrayVarP(&f.Vhosts, "vhost", "p", nil, "only `VHOST`, and the users; may be repeated. For Kafka, the vhost that gets the topics")
	flags.IntVar(&f.Batch, "batch", migrate.DefaultBatch, "move `N` messages at a time, which is the most that an interruption repeats")
	flags.DurationVar(&f.Wait, "wait", 30*time.Second, "wait so long for a usagi that has gone down or has an alarm")
	flags.BoolVar(&f.SkipUnsupported, "skip-unsupported", false, "go on without the definitions and policy keys that usagi refuses")
	flags.BoolVar(&f.Overwrite, "overwrite", false, "replace the users, permissions, policies and parameters that differ here, or the positions of Kafka's groups")
	flags.BoolVar(&f.MessagesOnly, "messages-only", false, "import no definitions")
	flags.BoolVar(&f.AllShovels, "shovels", false, "also import the shovels that name a host")
	flags.BoolVar(&f.RiskLimitZero, "risk-limit-zero", false, "also move queues whose delivery limit is 0, though a crash would cost a batch")
	flags.BoolVar(&f.KeepQueues, "keep-queues", false, "leave each message in its queue, though a consistent hash then sends its key's later ones to another")
	flags.BoolVar(&f.asJSON, "json", false, "print the report as JSON")
	f.target.AddFlags(flags)
	cmd.MarkFlagsMutuallyExclusive("messages-only", "overwrite")
	cmd.MarkFlagsMutuallyExclusive("messages-only", "shovels")
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command, _ []string) error {
	fromKafka, err := f.isFromKafka(cmd)
	f.AMQP, f.HTTP = cmp.Or(f.AMQP, os.Getenv("USAGI_FROM_AMQP")), cmp.Or(f.HTTP, os.Getenv("USAGI_FROM_HTTP"))
	switch {
	case err != nil:
		return err
	case fromKafka:
	case f.AMQP == "" || f.HTTP == "":
		return errors.New("name the source with both --from-amqp and --from-http, or USAGI_FROM_AMQP and USAGI_FROM_HTTP; for Kafka, with --from-kafka")
	case f.Batch < 1 || f.Batch > message.MaxLoad:
		return fmt.Errorf("--batch is %d, but must be from 1 to %d", f.Batch, message.MaxLoad)
	}
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	ctx, stopSignals := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	context.AfterFunc(ctx, stopSignals) // a second signal does not wait for the batch

	if fromKafka {
		return f.runKafka(ctx, cmd, node)
	}
	return f.runRabbitMQ(ctx, cmd, node)
}

func (f *migrateFlags) runRabbitMQ(ctx context.Context, cmd *cobra.Command, node *nodeclient.API) error {
	meter := newMigrationMeter(cmd, "Moving messages in batches of "+comma(f.Batch)+". An interruption repeats at most one batch.", "moved %s of %s\n")
	f.Progress = meter.show
	report, err := migrate.Run(ctx, node, f.Options)
	meter.bar.close(err == nil)
	if report == nil {
		return err
	}
	printErr := printReply(cmd, f.asJSON, report, showMigration)
	switch unfinished := report.Unfinished(); {
	case err != nil && !f.DryRun && !errors.Is(err, migrate.ErrUnsupported):
		return fmt.Errorf("it ended early: %w. Run it again to go on", err)
	case err == nil && !f.DryRun && unfinished > 0:
		return fmt.Errorf("not everything has moved from %s: fix what stands in the way, and run it again", english.Plural(unfinished, "queue", "queues"))
	}
	return cmp.Or(err, printErr)
}

// A migrationMeter draws a bar on a terminal, and elsewhere writes a line now and then.
type migrationMeter struct {
	out             io.Writer
	bar             *progressBar
	opening, format string // of the first line, and of the others
	lastPrinted     time.Time
	waiting         string
}

func newMigrationMeter(cmd *cobra.Command, opening, format string) *migrationMeter {
	return &migrationMeter{out: cmd.ErrOrStderr(), bar: newProgressBar(cmd.ErrOrStderr(), "migrate"), opening: opening, format: format}
}

func (m *migrationMeter) show(p migrate.Progress) {
	if m.lastPrinted.IsZero() && p.Total > 0 {
		fmt.Fprintln(m.out, m.opening)
		m.lastPrinted = time.Now()
	}
	changed, label := p.Waiting != m.waiting, "migrate"
	m.waiting = p.Waiting
	if p.Waiting != "" {
		label = "waiting: " + termsafe.Line(p.Waiting)
	}
	switch {
	case isTerminal(m.out):
		m.bar.relabel(label)
		m.bar.show(p.Moved, max(p.Total, p.Moved+1), p.Total == 0) // more may come, and a full bar would end
	case changed && p.Waiting != "":
		fmt.Fprintln(m.out, label)
	case p.Total > 0 && time.Since(m.lastPrinted) >= progressEvery:
		fmt.Fprintf(m.out, m.format, comma(p.Moved), comma(p.Total))
		m.lastPrinted = time.Now()
	}
}

func showMigration(out printer, r *migrate.Report) {
	added, replaced, moved, left := "Added", "Replaced", "Moved", "Left"
	if r.DryRun {
		added, replaced, moved, left = "Would add", "Would replace", "Would move", "Would leave"
	}
	var rows []table.Row
	for _, t := range r.Definitions {
		rows = append(rows, table.Row{strings.ReplaceAll(t.Kind, "_", " "), t.Added, t.Replaced, t.Here, t.LeftOut})
	}
	if rows != nil {
		out.table(table.Row{"Definitions", added, replaced, "Already here", "Left out"}, rows)
	}
	out.remarks("Definitions that usagi refuses", r.Refused)
	out.remarks("In use at the source, and lacking in usagi", r.Missing)
	out.remarks("Notes", r.Notes)
	if len(r.Queues) == 0 && len(r.Definitions) == 0 {
		return
	}

	var total, stays, saved int
	rows = nil
	for _, q := range r.Queues {
		total, stays, saved = total+q.Moved, stays+q.Left, saved+q.Saved
		if q.Moved+q.Left > 0 || q.Reason != "" {
			rows = append(rows, table.Row{termsafe.Line(q.Vhost), termsafe.Line(q.Name), termsafe.Line(q.Type), q.Moved, q.Left})
		}
	}
	out.line("")
	if rows != nil {
		out.table(table.Row{"Vhost", "Queue", "Type", moved, left}, rows)
	}
	if problems := r.Problems(); len(problems) > 0 {
		out.remarks("What stands in the way", problems)
		out.line("")
	}
	out.line("%s %s. %s %s. %s had nothing to move.", moved, english.Plural(total, "message", "messages"), left, comma(stays), english.Plural(len(r.Queues)-len(rows), "queue", "queues"))
	if saved > 0 {
		out.line("Saved for the next run, and neither there nor here: %s.", english.Plural(saved, "message", "messages"))
	}
	if r.DryRun && len(r.Refused) > 0 {
		out.line("A real run needs --skip-unsupported, to go on without what usagi refuses.")
	}
}

func (out printer) remarks(title string, remarks []apitypes.Remark) {
	if len(remarks) > 0 {
		out.line("")
		out.line("%s:", title)
	}
	for _, r := range remarks {
		out.line("- %s:", r.Text)
		for _, subject := range r.Subjects[:min(len(r.Subjects), maxSubjects)] {
			out.line("    %s", subject)
		}
		if more := len(r.Subjects) - maxSubjects; more > 0 {
			out.line("    and %s more, which --json lists", comma(more))
		}
	}
}
