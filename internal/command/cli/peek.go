package cli

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const peekHelp = `Show a queue's messages, and change nothing: not their order, their flags or their delivery counts.

Ready messages come first, then scheduled ones, then those that consumers have not yet acked, and
then parked ones. JSON is indented, and a body that is not text is shown in hex.`

const peekExamples = `  usagi peek orders.dead
  usagi peek orders --grep 4711 --limit 0
  usagi peek orders --state unacked
  usagi peek orders --json --full | jq -r '.[].payload'`

// peekPage is how many messages are asked for at once.
const peekPage = 1000

var peekStates = []string{apitypes.Ready, apitypes.Scheduled, apitypes.Unacked, apitypes.Parked}

const delayedExchangeFlag = "delayed-exchange"

// resourceKind is the API's path segment for what holds the messages.
func resourceKind(exchange bool) string {
	if exchange {
		return "exchanges"
	}
	return "queues"
}

type peekFlags struct {
	queryFlags
	grep, state, after, id string
	offset                 uint64
	limit, truncate        int
	full, exchange         bool
}

func peekCommand() *cobra.Command {
	var f peekFlags
	cmd := &cobra.Command{
		Use: "peek QUEUE", Short: "Show a queue's messages, and change nothing", Long: peekHelp, Example: peekExamples,
		Args: argCount(1, 1), ValidArgsFunction: f.completeFirst("queues"), RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.grep, "grep", "", grepUsage)
	flags.StringVar(&f.state, "state", "", "only those in `STATE`: ready, scheduled, unacked or parked")
	flags.IntVarP(&f.limit, "limit", "n", 20, "stop after `N` messages; 0 for all")
	flags.StringVar(&f.after, "after", "", "go on from `PLACE`, which an earlier peek gave")
	flags.StringVar(&f.id, "id", "", "only the message with this `ID`")
	flags.Uint64Var(&f.offset, "offset", 0, "in a stream, begin at offset `N`")
	flags.IntVar(&f.truncate, "truncate", 16<<10, "show at most `N` bytes of each body")
	flags.BoolVar(&f.full, "full", false, "show each body whole")
	flags.BoolVar(&f.exchange, delayedExchangeFlag, false, "take QUEUE for an x-delayed-message exchange, and show what that holds")
	f.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("after", "id", "offset")
	cmd.MarkFlagsMutuallyExclusive("truncate", "full")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(peekStates, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// A peeker pages through one state after another.
type peeker struct {
	*peekFlags
	cmd  *cobra.Command
	node *nodeclient.API
	path string
	out  printer

	shown  int
	totals []string
	note   string
	rest   string // the flags with which to go on
}

func (f *peekFlags) run(cmd *cobra.Command, args []string) error {
	states := peekStates
	switch {
	case f.limit < 0:
		return fmt.Errorf("--limit is %d, but must not be negative", f.limit)
	case f.after != "" && f.state == "":
		return errors.New("--after needs the --state that came with it")
	case f.state != "" || f.id != "" || cmd.Flags().Changed("offset"):
		states = []string{f.state}
	}
	if f.limit == 0 {
		f.limit = math.MaxInt
	}
	if f.full {
		f.truncate = math.MaxInt32
	}
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	p := peeker{peekFlags: f, cmd: cmd, node: node, path: nodeclient.Path("usagi", resourceKind(f.exchange), f.vhost, args[0], "messages"), out: newPrinter(cmd)}
	for _, state := range states {
		if err := p.browse(state); err != nil {
			return hintAtPartitions(cmd.Context(), node, f.vhost, args[0], f.reword(err))
		}
	}
	p.finish()
	return *p.out.err
}

func (p *peeker) browse(state string) error {
	query := url.Values{"state": {state}, "grep": {p.grep}, "after": {p.after}, "id": {p.id}, "truncate": {strconv.Itoa(p.truncate)}}
	if p.cmd.Flags().Changed("offset") {
		query.Set("offset", strconv.FormatUint(p.offset, 10))
	}
	for first := true; *p.out.err == nil; first = false {
		room := min(p.limit-p.shown, peekPage)
		query.Set("limit", strconv.Itoa(max(room, 1)))
		if room == 0 {
			query.Del("grep") // only the total is wanted
		}
		var page apitypes.Page
		if err := p.node.Get(p.cmd.Context(), p.path+"?"+query.Encode(), &page); err != nil {
			return err
		}
		if first && page.Total > 0 && p.id == "" {
			p.totals = append(p.totals, strings.TrimSpace(comma(page.Total)+" "+state))
		}
		if page.Note != "" {
			p.note = "The " + state + " are not shown. " + page.Note
			break
		}
		if room == 0 {
			if p.rest == "" && page.Total > 0 {
				p.rest = "--state " + state
			}
			break
		}
		for i := range page.Messages {
			p.show(&page.Messages[i])
		}
		query.Set("after", page.Next)
		if page.Next == "" {
			break
		}
		if p.shown == p.limit {
			p.rest = "--state " + page.Messages[0].State + " --after " + page.Next
			break
		}
	}
	return nil
}

func (p *peeker) show(m *apitypes.Message) {
	p.shown++
	switch {
	case !p.asJSON:
		showMessage(p.out, m)
		return
	case p.shown == 1:
		p.out.raw("[\n")
	default:
		p.out.raw(",\n")
	}
	p.out.json(m, "")
}

func (p *peeker) finish() {
	summary := printer{p.cmd.ErrOrStderr(), new(error)}
	switch {
	case p.asJSON && p.shown == 0:
		p.out.raw("[]\n")
	case p.asJSON:
		p.out.raw("\n]\n")
	case p.id != "":
	case len(p.totals) == 0:
		summary.line("There are no such messages.")
	default:
		summary.line("%s shown, of %s.", english.Plural(p.shown, "message", "messages"), strings.Join(p.totals, ", "))
	}
	if p.note != "" {
		summary.line("%s", p.note)
	}
	if p.rest != "" {
		summary.line("For more, add: %s", p.rest)
	}
}

func showMessage(out printer, m *apitypes.Message) {
	field := func(name, format string, args ...any) { out.line("  %-18s %s", name, fmt.Sprintf(format, args...)) }
	marks := []string{m.State, humanize.IBytes(uint64(m.Size)), "transient"}
	if m.Persistent {
		marks[2] = "persistent"
	}
	if m.Offset != nil {
		marks[0] = fmt.Sprint("offset ", *m.Offset)
	}
	if m.Returns > 0 {
		marks = append(marks, "given back "+english.Plural(m.Returns, "time", "times"))
	} else if m.Redelivered {
		marks = append(marks, "redelivered")
	}
	out.line("%s: %s", m.ID, strings.Join(marks, ", "))
	field("route", "%s '%s'", exchangeName(m.Exchange), m.Key)
	field("arrived", "%s", formatTimeAndAge(m.Arrived))
	if m.Publisher != nil {
		field("publisher", "%s", m.Publisher)
	}
	if m.Due != 0 {
		field("due", "%s, for a %s", formatTimeAndAge(m.Due), strings.ReplaceAll(m.HeldFor, "_", " "))
	}
	if h := m.Holder; h != nil {
		field("held by", "%s, for %s", h, time.Since(time.UnixMilli(h.Since)).Round(time.Second))
	}
	if d := m.Death; d != nil {
		field("died", "in queue %s: %s, %s", d.Queue, d.Reason, english.Plural(int(d.Count), "time", "times"))
	}
	for _, f := range m.Readable {
		if f.Header {
			field("header", "%s: %s", f.Name, f.Value)
		} else {
			field(f.Name, "%s", f.Value)
		}
	}
	for _, match := range m.Matches {
		field("found in", "%s: %s", match.Where(), match.Before+match.Text+match.After)
	}
	body, _ := m.Body()
	if m.Truncated {
		body += "\n[cut short: --full shows all]"
	}
	// The indent keeps a body from passing for the next message.
	out.raw("\n    " + strings.ReplaceAll(termsafe.Text(body), "\n", "\n    ") + "\n\n")
}
