package cli

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/client"
	"github.com/usagi-mq/usagi/internal/drops"
)

const dropsHelp = `Show the messages that the node has discarded since it started, by place and cause, the latest first.
A message that reached a queue as a dead letter has not been discarded.

The causes are: `

type dropsFlags struct {
	inquiry
	cause, queue, exchange string
	limit, samples         int
}

func dropsCommand() *cobra.Command {
	var f dropsFlags
	cmd := &cobra.Command{
		Use: "drops", Short: "Show which messages were discarded, where and why", Long: dropsHelp + strings.Join(drops.Names(), ", ") + ".",
		Args: needs(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.cause, "cause", "", "only for `CAUSE`")
	flags.StringVar(&f.queue, "queue", "", "only at `QUEUE`")
	flags.StringVar(&f.exchange, "exchange", "", "only at `EXCHANGE`")
	flags.IntVarP(&f.limit, "limit", "n", 0, "show at most `N` places")
	flags.IntVar(&f.samples, "samples", 3, "show at most `N` messages of each")
	f.addFlagsForAll(cmd)
	cmd.MarkFlagsMutuallyExclusive("queue", "exchange")
	_ = cmd.RegisterFlagCompletionFunc("cause", cobra.FixedCompletions(drops.Names(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *dropsFlags) run(cmd *cobra.Command, _ []string) error {
	query := url.Values{"cause": {f.cause}}
	if f.exchange == exchangeName("") {
		f.exchange = ""
	}
	for kind, name := range map[string]string{answer.Queue: f.queue, answer.Exchange: f.exchange} {
		if cmd.Flags().Changed(kind) {
			query["kind"], query["name"] = []string{kind}, []string{name}
		}
	}
	if cmd.Flags().Changed("limit") {
		query.Set("limit", strconv.Itoa(f.limit))
	}
	_, err := ask(cmd, &f.inquiry, client.Request{Method: http.MethodGet, Path: f.inVhosts("drops") + "?" + query.Encode()}, f.show)
	return err
}

func (f *dropsFlags) show(s screen, all []answer.Drops) {
	if len(all) == 0 {
		s.line("No such message has been discarded since the node started.")
	}
	for i, d := range all {
		if i > 0 {
			s.line("")
		}
		place := d.Kind + " " + exchangeName(d.Name)
		if d.Kind == "" {
			place = "other places"
		}
		s.line("%s in vhost %s: %s, %s", place, d.Vhost, counted(int(d.Count), "message", "messages"), d.Cause)
		s.line("  %s; last at %s", d.Meaning, moment(d.Last))
		for _, sample := range d.Recent[:min(len(d.Recent), max(f.samples, 0))] {
			s.line("  %s  %s '%s'  from %s", clock(sample.Time), exchangeName(sample.Exchange), sample.Key, sample.Publisher)
		}
	}
}
