package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const grepUsage = "only those with `TEXT` in the body, the routing key, the exchange or a property"

const transferHelp = `

Each message is in one queue or the other, even if the node crashes. One that cannot go stays in its
place, and the command then says why and fails. A full queue is never made to drop any.`

// A transferVerb is one of the commands that take chosen messages out of a queue.
type transferVerb struct {
	name, done, arguments string
	short, long, example  string
}

var transferVerbs = []transferVerb{{
	name: "replay", done: "Replayed", arguments: "QUEUE", short: "Send dead letters back to the queues they died in",
	long: `Send a queue's dead letters back, each to the queue that it last died in and to no other, with the
exchange and routing key that it had there. With --state parked, make its parked messages ready again.
Without --id or --grep, send all.` + transferHelp,
	example: "  usagi replay orders.dead --dry-run\n  usagi replay orders.dead --grep customer-42\n  usagi replay orders --state parked",
}, {
	name: "move", done: "Moved", arguments: "QUEUE TARGET", short: "Move chosen messages to another queue",
	long:    "Move the messages that --id, --grep or --all chooses to the end of the queue TARGET." + transferHelp,
	example: "  usagi move orders orders.old --grep '\"version\":1'",
}, {
	name: "delete", done: "Deleted", arguments: "QUEUE", short: "Delete chosen messages from a queue",
	long: `Delete the messages that --id, --grep or --all chooses. They are not dead-lettered. On a terminal, it
says how many they are and asks first. To delete a queue itself, use 'usagi ctl delete_queue'.`,
	example: "  usagi delete orders --id 19b5a3c0e21-0-2a\n  usagi delete reminders --delayed-exchange --grep customer-42",
}}

type transferFlags struct {
	queryFlags
	transferVerb
	chosen        apitypes.Selection
	yes, exchange bool
}

func transferCommand(verb transferVerb) *cobra.Command {
	f := transferFlags{transferVerb: verb}
	n := len(strings.Fields(verb.arguments))
	cmd := &cobra.Command{
		Use: verb.name + " " + verb.arguments, Short: verb.short, Long: verb.long, Example: verb.example, Args: argCount(n, n), RunE: f.run,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return f.completeFirst(resourceKind(f.exchange))(cmd, args[min(len(args), n-1):], typed)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.chosen.IDs, "id", nil, "only the message with this `ID`, as peek shows it; may be repeated")
	flags.StringVar(&f.chosen.Grep, "grep", "", grepUsage)
	flags.BoolVar(&f.chosen.All, "all", false, "all of them")
	flags.StringVar(&f.chosen.State, "state", "", "those in `STATE`: ready (the default), scheduled or parked")
	flags.IntVarP(&f.chosen.Limit, "limit", "n", 0, "stop after `N` messages")
	flags.BoolVar(&f.chosen.DryRun, "dry-run", false, "say what would happen, and change nothing")
	flags.Int64Var(&f.chosen.Before, "before", 0, "only those that the dry run which started at `TIME` counted; it gives that number")
	if verb.name == "delete" {
		flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
		flags.BoolVar(&f.exchange, delayedExchangeFlag, false, "take QUEUE for an x-delayed-message exchange, and delete from what that holds")
	}
	f.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("all", "id")
	cmd.MarkFlagsMutuallyExclusive("all", "grep")
	return cmd
}

// choose treats an empty flag as a mistake, such as an unset variable, and never as all messages.
func (f *transferFlags) choose(cmd *cobra.Command, args []string) error {
	s, given := &f.chosen, cmd.Flags().Changed
	switch {
	case given("grep") && s.Grep == "":
		return errors.New("--grep is empty")
	case !utf8.ValidString(s.Grep): // JSON would carry other text in its place
		return errors.New("--grep is not UTF-8: find such messages with 'usagi peek --grep', and choose them with --id")
	case given("id") && (len(s.IDs) == 0 || slices.Contains(s.IDs, "")):
		return errors.New("--id is empty")
	case given("limit") && s.Limit < 1:
		return fmt.Errorf("--limit is %d, but must be positive", s.Limit)
	case given("before") && s.Before < 1:
		return fmt.Errorf("--before is %d, but must be the number that a dry run gave", s.Before)
	case given("grep") || given("id") || s.All:
	case f.name == "replay":
		s.All = true
	default:
		return fmt.Errorf("choose the messages to %s with --id, --grep or --all", f.name)
	}
	if len(args) > 1 {
		s.To = args[1]
	}
	return nil
}

func (f *transferFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.choose(cmd, args); err != nil {
		return err
	}
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	if f.name == "delete" && !f.yes && !f.chosen.DryRun && f.chosen.Before == 0 && isTerminal(cmd.InOrStdin()) {
		if err := f.confirm(cmd, node, args[0]); err != nil {
			return err
		}
	}
	report, err := f.send(cmd, node, args[0], f.chosen)
	if err != nil {
		return err
	}
	if err := printReply(cmd, f.asJSON, report, f.show); err != nil {
		return err
	}
	if report.Error != "" {
		return fmt.Errorf("it ended early: %s", report.Error)
	}
	if report.Total == 0 && f.chosen.State == "" && len(f.chosen.IDs) == 0 && !f.exchange && !f.asJSON {
		fmt.Fprintln(cmd.ErrOrStderr(), "The queue has no ready messages. For others, add --state scheduled or --state parked.")
	}
	// That a queue has other messages beside its dead letters is no failure of a replay.
	stayed := func(share apitypes.Share) bool { return share.Queue != "" || len(f.chosen.IDs) > 0 }
	if !report.DryRun && slices.ContainsFunc(report.Skipped, stayed) {
		return errors.New("some of the chosen messages stayed where they were, or had already left")
	}
	return nil
}

// confirm asks the user, and limits the deletion to the messages that it has counted.
func (f *transferFlags) confirm(cmd *cobra.Command, node *nodeclient.API, queue string) error {
	dryRun := f.chosen
	dryRun.DryRun = true
	report, err := f.send(cmd, node, queue, dryRun)
	if err != nil || report.Count == 0 {
		return cmp.Or(err, errors.New("no message is like that, so nothing was deleted"))
	}
	f.chosen.Before = report.Started
	return confirmDeletion(cmd, fmt.Sprintf("%s from %q", english.Plural(report.Count, "message", "messages"), queue))
}

func (f *transferFlags) send(cmd *cobra.Command, node *nodeclient.API, queue string, chosen apitypes.Selection) (last apitypes.Transfer, err error) {
	ctx, stopSignals := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	bar := newProgressBar(cmd.ErrOrStderr(), f.name)
	defer func() { bar.close(last.Done && last.Error == "") }()
	request := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", resourceKind(f.exchange), f.vhost, queue, f.name) + "?progress=true", Body: chosen}
	err = nodeclient.Follow(ctx, node, request, func(report apitypes.Transfer) {
		last = report
		bar.show(report.Scanned, report.Total, report.Done)
	})
	switch {
	case last.Done:
		return last, nil
	case errors.As(err, new(*nodeclient.Refusal)):
		return last, f.reword(err)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil:
		err = errors.New("the node stopped answering")
	}
	if last.Count > 0 && !chosen.DryRun {
		err = fmt.Errorf("%w; by then it had %s at least %s", err, strings.ToLower(f.done), english.Plural(last.Count, "message", "messages"))
	}
	return last, err
}

func (f *transferFlags) show(out printer, report apitypes.Transfer) {
	did, left := f.done, "Left"
	if report.DryRun {
		did, left = "Would "+f.name, "Would leave"
	}
	out.line("%s %s.", did, english.Plural(report.Count, "message", "messages"))
	for _, share := range report.Targets {
		out.line("  %s to queue %s", comma(share.Count), share.Queue)
	}
	for _, share := range report.Skipped {
		out.line("%s %s: %s.", left, english.Plural(share.Count, "message", "messages"), share.Reason)
	}
	if report.DryRun && report.Count > 0 {
		out.line("To %s only these, repeat the command with --before %d in place of --dry-run.", f.name, report.Started)
	}
}
