package cli

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

const auditHelp = `Show who changed definitions, removed messages, exported data or was refused a login, the latest last.
It needs an administrator, and is the same from any node.

A TIME is an age, such as 90m or 7d, or a date with or without a time of day, such as 2027-01-31 or "2027-01-31 14:30".`

type auditFlags struct {
	queryFlags
	user, action, name, since, until string
	kinds                            []string
	limit                            int
}

func auditCommand() *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use: "audit", Short: "Show who did what", Long: auditHelp, Args: argCount(0, 0), ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.user, "user", "", "only what the user `NAME` did")
	flags.StringVar(&f.since, "since", "", "only from `TIME` on")
	flags.StringVar(&f.until, "until", "", "only up to `TIME`")
	flags.StringSliceVar(&f.kinds, "kind", nil, "only these `KINDS`: "+strings.Join(audit.KindNames(), ", "))
	flags.StringVar(&f.action, "action", "", "only `ACTION`, such as queue.deleted, or all that begin with a word, such as user")
	flags.StringVar(&f.name, "name", "", "only what was done to the queue, user or other thing called `NAME`")
	flags.IntVarP(&f.limit, "limit", "n", 0, "show only the latest `N`")
	f.addFlagsForAll(cmd)
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(audit.KindNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command, _ []string) error {
	if !cmd.Flags().Changed("limit") {
		f.limit = math.MaxInt32
	}
	query := url.Values{
		"user": {f.user}, "vhost": {f.vhost}, "name": {f.name}, "action": {f.action}, "kind": {strings.Join(f.kinds, ",")}, "limit": {strconv.Itoa(f.limit)},
	}
	for name, text := range map[string]string{"since": f.since, "until": f.until} {
		if text == "" {
			continue
		}
		moment, err := parseMoment(text, time.Now())
		if err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
		query.Set(name, strconv.FormatInt(max(moment.UnixMilli(), 0), 10))
	}
	var report apitypes.AuditReport
	if err := f.call(cmd, nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("usagi", "audit") + "?" + query.Encode()}, &report); err != nil {
		return err
	}
	slices.Reverse(report.Entries)
	err := printReply(cmd, f.asJSON, report.Entries, showAuditEntries)
	notes := printer{cmd.ErrOrStderr(), new(error)}
	for _, gap := range report.Gaps {
		notes.line("%s", gap.Sentence(formatTime))
	}
	return err
}

// parseMoment reads an age or a local date.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return moment, nil
		}
	}
	return now, fmt.Errorf("%q is neither an age, such as 90m or 7d, nor a date, such as 2027-01-31 or \"2027-01-31 14:30\"", text)
}

// showAuditEntries prints one line for each, so that they can be searched.
func showAuditEntries(out printer, entries []apitypes.AuditEntry) {
	if len(entries) == 0 {
		out.line("The audit trail has no such entry.")
		return
	}
	var lines strings.Builder
	columns := tabwriter.NewWriter(&lines, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "TIME\tUSER\tFROM\tACTION\tVHOST\tNAME AND DETAILS")
	for i := range entries {
		e := &entries[i]
		cells := []string{
			formatTime(e.Time), narrow(e.Who()), strings.TrimSpace(e.Protocol + " " + e.Address), e.Action, narrow(e.Vhost),
			strings.TrimSpace(e.Name + "  " + strings.Join(e.Facts(), " ")),
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(termsafe.Line(cell), "-")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a strings.Builder takes everything
	out.raw(lines.String())
}

// narrow keeps one long name, which any stranger can try, from widening every line.
func narrow(name string) string { return text.Snip(termsafe.Line(name), 40, "…") }
