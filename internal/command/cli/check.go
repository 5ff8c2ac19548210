package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/admin/salvage"
	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const checkHelp = `Verify every file of a stopped node, and say which queues any damage touches. It changes none of them.

It exits with 1 if it finds damage. With --salvage-into it copies all that is sound into an empty or new directory,
as a single node's, and exits with 0 if that is done.`

// shownQueues bounds the list of queues that damage touches, but that are not known to have lost anything.
const shownQueues = 20

type checkFlags struct {
	salvage.Options
	asJSON bool
}

func checkCommand() *cobra.Command {
	f := checkFlags{Options: salvage.Options{FS: vfs.OS}}
	cmd := &cobra.Command{
		Use: "check", Short: "Verify a stopped node's files, or salvage them", Long: checkHelp,
		Args: argCount(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run,
	}
	cmd.Flags().StringVar(&f.Dir, "data-dir", "", "the stopped node's `DIR`, if it is not the usual one")
	cmd.Flags().StringVar(&f.SalvageInto, "salvage-into", "", "copy what is sound into the empty or new `DIR`")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, _ []string) (err error) {
	switch given := cmd.Flags().Changed; {
	case given("data-dir") && f.Dir == "", given("salvage-into") && f.SalvageInto == "":
		return errors.New("the name of a directory is empty")
	case f.Dir == "":
		f.Dir, err = config.FindDataDir()
	}
	err = errors.Join(err, datadir.CheckOwner(f.SalvageInto))
	if err != nil {
		return err
	}
	ctx, stopSignals := interruptible(cmd)
	defer stopSignals()
	bar := newProgressBar(cmd.ErrOrStderr(), "check")
	f.Progress = func(done, total int64) error {
		bar.showBytes(done, total)
		if ctx.Err() != nil {
			return errInterrupted
		}
		return nil
	}
	report, err := salvage.Run(f.Options)
	bar.close(err == nil)
	if err != nil {
		return err
	}
	err = printReply(cmd, f.asJSON, report, f.show)
	if err == nil && len(report.Damage) > 0 && f.SalvageInto == "" {
		return exitCode(1)
	}
	return err
}

func (f *checkFlags) show(out printer, r apitypes.Check) {
	for _, d := range r.Damage {
		out.line("DAMAGE: %s", d.Problem)
		if d.Faults > 1 {
			out.line("  The file has %s.", english.Plural(d.Faults-1, "more fault", "more faults"))
		}
		for _, effect := range d.Effects {
			out.line("  %s", effect)
		}
		out.line("")
	}
	var rows []table.Row
	for i, t := range r.Touched {
		if i >= shownQueues && t.Lost == 0 && !t.Renamed {
			continue
		}
		rows = append(rows, table.Row{termsafe.Line(t.Vhost), termsafe.Line(t.Name), comma(t.Lost), comma(t.Kept), remarks(t)})
	}
	if rows != nil {
		out.table(table.Row{"Vhost", "Queue", "Lost", "Kept", "Remarks"}, rows)
	}
	if more := len(r.Touched) - len(rows); more > 0 {
		out.line("It touches %s that lost nothing which could be counted; --json lists them.", english.Plural(more, "more queue", "more queues"))
	}
	sound := describeContents(r.Queues, r.Messages)
	switch {
	case f.SalvageInto != "":
		out.line("Salvaged %s. Start a node with --data-dir %s.", sound, f.SalvageInto)
		if r.Member {
			out.line("It is a single node, with only what had reached this member of the cluster.")
		}
	case len(r.Damage) == 0:
		out.line("%s is sound. It has %s.", f.Dir, sound)
	case r.Member:
		out.line("%s is damaged. While the rest of its cluster is well, start it with an empty directory and --join, which loses nothing.", f.Dir)
		out.line("As a last resort, --salvage-into DIR makes a single node of %s.", sound)
	default:
		out.line("%s is damaged. To save %s, add --salvage-into and a new directory.", f.Dir, sound)
	}
	if r.Elsewhere > 0 {
		out.line("The messages of %s are on other nodes.", english.Plural(r.Elsewhere, "of those queues", "of those queues"))
	}
}

func remarks(t apitypes.Touched) string {
	var all []string
	for _, run := range t.Offsets {
		all = append(all, fmt.Sprintf("lost offsets %d to %d", run[0], run[1]))
	}
	for _, remark := range []struct {
		holds bool
		text  string
	}{
		{t.Delays, "these wait in the exchange of this name"}, {t.Renamed, "its definition is lost, so this is a new name"},
		{t.Uncertain, "may have lost more"}, {t.Repeats, "some may have been acked"},
	} {
		if remark.holds {
			all = append(all, remark.text)
		}
	}
	return strings.Join(all, "\n")
}
