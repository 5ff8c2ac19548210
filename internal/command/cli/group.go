package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const groupHelp = `A group is some of Kafka's consumers, which share the partitions of their topics. It has an offset in
each partition, the next that it is to read, and its lag is what lies beyond those.`

const groupExamples = `  usagi group describe billing
  usagi group reset billing --topic orders --to 2h --dry-run
  usagi group delete billing`

const resetHelp = `Set where a group goes on in a topic. Its consumers must have stopped. --to takes one of:

  earliest, latest   the start or the end of each partition
  OFFSET             that offset, or the nearest that a partition has
  TIME               the first record with that timestamp or a later one: an age such as 90m or 7d,
                     or a date such as 2027-01-31 or "2027-01-31 14:30"`

type groupFlags struct {
	queryFlags
	topic, to   string
	partitions  []int
	dryRun, yes bool
}

func groupCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "group", Short: "List, describe, reset and delete Kafka's consumer groups", Long: groupHelp, Example: groupExamples,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, arguments int, run func(*groupFlags, *cobra.Command, []string) error) (*cobra.Command, *groupFlags) {
		f := new(groupFlags)
		cmd := &cobra.Command{
			Use: use, Short: short, Args: argCount(arguments, arguments), ValidArgsFunction: f.completeFirst("usagi", "groups"),
			RunE: func(cmd *cobra.Command, args []string) error { return run(f, cmd, args) },
		}
		group.AddCommand(cmd)
		return cmd, f
	}
	cmd, f := add("list", "List the groups, with their lag", 0, (*groupFlags).list)
	f.addFlags(cmd)
	cmd, f = add("describe GROUP", "Show a group's members, and its offset and lag in each partition", 1, (*groupFlags).describe)
	f.addFlags(cmd)
	cmd, f = add("delete GROUP", "Delete a group that has no member, with its offsets", 1, (*groupFlags).delete)
	f.addChangeFlags(cmd)

	cmd, f = add("reset GROUP", "Rewind a group that has no member, or have it skip ahead", 1, (*groupFlags).reset)
	cmd.Long = resetHelp
	cmd.Flags().StringVar(&f.topic, "topic", "", "in `TOPIC`")
	cmd.Flags().StringVar(&f.to, "to", "", "go to `WHERE`: earliest, latest, an offset or a time")
	cmd.Flags().IntSliceVar(&f.partitions, "partition", nil, "only in the partitions `N,...`")
	f.addChangeFlags(cmd)
	_ = errors.Join(cmd.MarkFlagRequired("topic"), cmd.MarkFlagRequired("to"), // these fail only for a flag that does not exist
		cmd.RegisterFlagCompletionFunc("to", cobra.FixedCompletions([]string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp)),
		cmd.RegisterFlagCompletionFunc("topic", func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return f.completeFirst("usagi", "topics")(cmd, nil, typed)
		}))
	return group
}

func (f *groupFlags) addChangeFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would change, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask, even on a terminal")
	f.addFlags(cmd)
}

func (f *groupFlags) request(method string, body any, path ...string) nodeclient.Request {
	return nodeclient.Request{Method: method, Path: nodeclient.Path(append([]string{"usagi", "groups", f.vhost}, path...)...), Body: body}
}

func (f *groupFlags) asks(cmd *cobra.Command) bool {
	return !f.yes && !f.dryRun && isTerminal(cmd.InOrStdin())
}

const incompleteGroups = "Some shard's leader did not answer, so members, offsets or lag may be missing: see usagi cluster status."

func (f *groupFlags) list(cmd *cobra.Command, _ []string) error {
	_, err := fetchAndPrint(cmd, &f.queryFlags, f.request(http.MethodGet, nil), func(out printer, groups []apitypes.ConsumerGroup) {
		var rows []table.Row
		for _, g := range groups {
			rows = append(rows, table.Row{termsafe.Line(g.Name), g.State, g.Protocol, g.Members, firstTopics(g.Topics), g.Lag})
		}
		out.table(table.Row{"Group", "State", "Protocol", "Members", "Topics", "Lag"}, rows)
		if slices.ContainsFunc(groups, func(g apitypes.ConsumerGroup) bool { return g.Incomplete }) {
			out.line(incompleteGroups)
		}
	})
	return err
}

func firstTopics(topics []string) string {
	const most = 3
	text := termsafe.Line(strings.Join(topics[:min(len(topics), most)], ", "))
	if len(topics) > most {
		text += " and " + comma(len(topics)-most) + " more"
	}
	return text
}

func (f *groupFlags) describe(cmd *cobra.Command, args []string) error {
	_, err := fetchAndPrint(cmd, &f.queryFlags, f.request(http.MethodGet, nil, args[0]), func(out printer, g apitypes.ConsumerGroup) {
		out.line("Group %s: %s, %s, a lag of %s", g.Name, g.State, english.Plural(g.Members, "member", ""), humanize.Comma(int64(g.Lag)))
		if g.Assignor != "" {
			out.line("It uses the %s protocol, with the assignor %s.", g.Protocol, g.Assignor)
		}
		if g.Committed != 0 {
			out.line("It last committed at %s.", formatTimeAndAge(g.Committed))
		}
		if g.TopicsWithheld {
			out.line("It also has offsets in topics that you may not read.")
		}
		if g.Incomplete {
			out.line(incompleteGroups)
		}
		out.groupTables(g)
	})
	return err
}

// groupTables number the members, since their ids are too long to repeat for each partition.
func (out printer) groupTables(g apitypes.ConsumerGroup) {
	var members, positions []table.Row
	numbers := map[string]string{}
	for i, m := range g.Details {
		numbers[m.ID] = strconv.Itoa(i + 1)
		members = append(members, table.Row{
			numbers[m.ID], termsafe.Line(m.ID), termsafe.Line(m.Instance), termsafe.Line(m.Client), m.Host, m.Protocol, m.Partitions(),
		})
	}
	for _, p := range g.Positions {
		figures := table.Row{offsetOrNone(p.Offset), p.First, p.Next, p.Lag}
		if p.Unavailable {
			figures = table.Row{"?", "?", "?", "?"}
		}
		positions = append(positions, slices.Concat(table.Row{termsafe.Line(p.Topic), p.Partition}, figures, table.Row{numbers[p.Member]}))
	}
	if members != nil {
		out.line("")
		out.table(table.Row{"Member", "Id", "Instance", "Client", "Host", "Protocol", "Partitions"}, members)
	}
	if positions != nil {
		out.line("")
		out.table(table.Row{"Topic", "Partition", "Offset", "First offset", "Next offset", "Lag", "Member"}, positions)
	}
}

func offsetOrNone(offset *int64) any {
	if offset == nil {
		return "none"
	}
	return *offset
}

// delete prints, as JSON, the group as it was.
func (f *groupFlags) delete(cmd *cobra.Command, args []string) error {
	var g apitypes.ConsumerGroup
	if err := f.call(cmd, f.request(http.MethodDelete, map[string]any{"dry_run": true}, args[0]), &g); err != nil {
		return err
	}
	what := fmt.Sprintf("group %q, which has no offsets", g.Name)
	if len(g.Topics) > 0 {
		what = fmt.Sprintf("group %q with its offsets in %s", g.Name, firstTopics(g.Topics))
	}
	if f.asks(cmd) {
		if err := confirmDeletion(cmd, what); err != nil {
			return err
		}
	}
	verb := "Would delete"
	if !f.dryRun {
		verb = "Deleted"
		if err := f.call(cmd, f.request(http.MethodDelete, nil, args[0]), nil); err != nil {
			return err
		}
	}
	return printReply(cmd, f.asJSON, g, func(out printer, _ apitypes.ConsumerGroup) { out.line("%s %s.", verb, what) })
}

// target turns a time into the form that the API takes.
func (f *groupFlags) target() (string, error) {
	to := strings.TrimSpace(f.to)
	if _, err := strconv.ParseUint(to, 10, 64); err == nil || strings.EqualFold(to, "earliest") || strings.EqualFold(to, "latest") {
		return strings.ToLower(to), nil
	}
	moment, err := parseMoment(to, time.Now())
	if err != nil {
		return "", fmt.Errorf("--to is not earliest, latest or an offset, and %w", err)
	}
	return moment.Format(time.RFC3339Nano), nil
}

func (f *groupFlags) reset(cmd *cobra.Command, args []string) error {
	to, err := f.target()
	if err != nil {
		return err
	}
	request := func(dryRun bool) nodeclient.Request {
		return f.request(http.MethodPost, map[string]any{"topic": f.topic, "partitions": f.partitions, "to": to, "dry_run": dryRun}, args[0], "reset")
	}
	if f.asks(cmd) {
		var plan apitypes.GroupReset
		if err := f.call(cmd, request(true), &plan); err != nil {
			return err
		}
		showReset(printer{cmd.ErrOrStderr(), new(error)}, plan)
		if !agrees(cmd, "Reset it?") {
			return errors.New("nothing was changed")
		}
	}
	_, err = fetchAndPrint(cmd, &f.queryFlags, request(f.dryRun), showReset)
	return err
}

func showReset(out printer, r apitypes.GroupReset) {
	var rows []table.Row
	for _, m := range r.Moves {
		rows = append(rows, table.Row{m.Partition, offsetOrNone(m.From), m.To, m.Lag})
	}
	out.table(table.Row{"Partition", "Old offset", "New offset", "Lag"}, rows)
	out.line("%s", r.Summary)
}
