package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/admin/doctor"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const doctorHelp = `Say what is wrong now, and how to fix it. It also says where messages were discarded lately, and what it
could not examine.

It exits with 1 if it finds anything worse than a notice, or cannot ask.`

type doctorFlags struct {
	queryFlags
	subjectFilter
	stuckAfter time.Duration
}

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use: "doctor", Short: "Say what is wrong now", Long: doctorHelp, Args: argCount(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run,
	}
	cmd.Flags().DurationVar(&f.stuckAfter, "patience", doctor.DefaultPatience, "report a consumer that has acked nothing, or a transaction that has been open, for `TIME`")
	f.addSubjectFlags(cmd, "about")
	f.addFlagsForAll(cmd)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, _ []string) error {
	if f.stuckAfter < time.Second {
		return fmt.Errorf("--patience is %v, but must be 1s or more", f.stuckAfter)
	}
	query := f.query(cmd)
	query.Set("patience", fmt.Sprint(int64(f.stuckAfter/time.Second)))
	path := f.reportPath("doctor") + "?" + query.Encode()
	diagnosis, err := fetchAndPrint(cmd, &f.queryFlags, nodeclient.Request{Method: http.MethodGet, Path: path}, showDiagnosis)
	if err == nil && !diagnosis.Healthy {
		return exitCode(1)
	}
	return err
}

func showDiagnosis(out printer, d apitypes.Diagnosis) {
	for _, f := range d.Findings {
		var vhost string
		if f.Vhost != "" {
			vhost = " in vhost " + f.Vhost
		}
		out.line("%s: %s %s%s", strings.ToUpper(f.Severity), f.Kind, exchangeName(f.Name), vhost)
		out.line("  %s", f.Problem)
		out.line("  Fix: %s", f.Fix)
		if f.More > 0 {
			out.line("  There are %d more findings like this.", f.More)
		}
		out.line("")
	}
	if len(d.Discarded) > 0 {
		out.line("Discarded lately, as 'usagi drops' shows:")
		for _, discarded := range d.Discarded {
			out.line("  %s", discarded.Text)
		}
		out.line("")
	}
	showOmissions(out, "Not examined:", d.Unexamined)
	out.line("%s", d.Summary)
}

func showOmissions(out printer, title string, all []apitypes.Omission) {
	if len(all) == 0 {
		return
	}
	out.line("%s", title)
	for _, omission := range all {
		out.line("  %s", omission.Text)
	}
	out.line("")
}

// A subjectFilter limits a report to one queue or exchange, if either is named.
type subjectFilter struct{ queue, exchange string }

func (s *subjectFilter) addSubjectFlags(cmd *cobra.Command, preposition string) {
	cmd.Flags().StringVar(&s.queue, apitypes.Queue, "", "only "+preposition+" `QUEUE`")
	cmd.Flags().StringVar(&s.exchange, apitypes.Exchange, "", "only "+preposition+" `EXCHANGE`")
	cmd.MarkFlagsMutuallyExclusive(apitypes.Queue, apitypes.Exchange)
}

func (s *subjectFilter) query(cmd *cobra.Command) url.Values {
	switch {
	case cmd.Flags().Changed(apitypes.Queue):
		return url.Values{"kind": {apitypes.Queue}, "name": {s.queue}}
	case s.exchange == exchangeName(""):
		return url.Values{"kind": {apitypes.Exchange}, "name": {""}}
	case cmd.Flags().Changed(apitypes.Exchange):
		return url.Values{"kind": {apitypes.Exchange}, "name": {s.exchange}}
	}
	return url.Values{}
}
