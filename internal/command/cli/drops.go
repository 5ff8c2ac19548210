package cli

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

const dropsHelp = `Show the messages that the node has discarded since it started, by place and cause, the latest first.
A message that reached a queue as a dead letter has not been discarded.

The causes are: `

type dropsFlags struct {
	queryFlags
	subjectFilter
	cause          string
	limit, samples int
}

func dropsCommand() *cobra.Command {
	var f dropsFlags
	cmd := &cobra.Command{
		Use: "drops", Short: "Show which messages were discarded, where and why", Long: dropsHelp + strings.Join(drops.Names(), ", ") + ".",
		Args: argCount(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.cause, "cause", "", "only for `CAUSE`")
	f.addSubjectFlags(cmd, "at")
	flags.IntVarP(&f.limit, "limit", "n", 0, "show at most `N` places")
	flags.IntVar(&f.samples, "samples", 3, "show at most `N` samples of each")
	f.addFlagsForAll(cmd)
	_ = cmd.RegisterFlagCompletionFunc("cause", cobra.FixedCompletions(drops.Names(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *dropsFlags) run(cmd *cobra.Command, _ []string) error {
	query := f.query(cmd)
	query.Set("cause", f.cause)
	query.Set("unexamined", "true")
	if cmd.Flags().Changed("limit") {
		query.Set("limit", strconv.Itoa(f.limit))
	}
	var report apitypes.DropReport
	if err := f.call(cmd, nodeclient.Request{Method: http.MethodGet, Path: f.reportPath("drops") + "?" + query.Encode()}, &report); err != nil {
		return err
	}
	notes := newPrinter(cmd)
	if f.asJSON {
		notes = printer{cmd.ErrOrStderr(), new(error)}
	}
	showOmissions(notes, "Not counted:", report.Unexamined)
	return printReply(cmd, f.asJSON, report.Drops, func(out printer, all []apitypes.Drops) {
		if len(all) == 0 && len(report.Unexamined) > 0 {
			out.line("No such message is among those that were counted.")
		} else if len(all) == 0 {
			out.line("No such message has been discarded since the node started.")
		}
		for i := range all {
			if i > 0 {
				out.line("")
			}
			f.show(out, &all[i])
		}
	})
}

func (f *dropsFlags) show(out printer, d *apitypes.Drops) {
	place, amount := d.Kind+" "+exchangeName(d.Name), english.Plural(int(d.Count), "message", "messages")
	if d.Kind == "" {
		place = "other places"
	}
	if d.Estimated && d.Count == 0 {
		amount = "an unknown number of messages"
	} else if d.Estimated {
		amount += " when last seen"
	}
	out.line("%s in vhost %s: %s, %s", place, d.Vhost, amount, d.Cause)
	out.line("  %s; last at %s", d.Meaning, formatTimeAndAge(d.Last))
	shown := d.Recent[:min(len(d.Recent), max(f.samples, 0))]
	for _, sample := range shown {
		var times string
		if sample.Count > 1 {
			times = fmt.Sprintf(", the last of %d", sample.Count)
		}
		out.line("  %s  %s '%s'  from %s%s", formatTime(sample.Time), exchangeName(sample.Exchange), sample.Key, sample.Publisher, times)
		if p := sample.Explain; p != nil && p.Properties["headers"] != nil {
			out.line("    with the headers %s", string(p.Properties["headers"]))
		}
	}
	if more := len(d.Recent) - len(shown); more > 0 && len(shown) > 0 {
		out.line("  --samples shows %d more", more)
	}
}
