package cli

import (
	"fmt"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const topicHelp = `A topic is a log in partitions. The topic NAME is the streams NAME-0, NAME-1 and so on, and an exchange
NAME that picks one of them by hashing the routing key. Kafka clients produce to and fetch from the
same streams. A plain stream is a topic of one partition.`

const topicExamples = `  usagi topic create orders --partitions 8 --max-age 7D
  usagi topic create prices --config cleanup.policy=compact
  usagi topic describe orders
  usagi topic alter orders --config retention.ms=86400000 --delete-config retention.bytes
  usagi topic grow orders --partitions 16`

type topicFlags struct {
	queryFlags
	partitions       int
	maxAge, maxBytes string
	configs, deleted []string
	yes, dryRun      bool
}

func topicCommand() *cobra.Command {
	topic := &cobra.Command{
		Use: "topic", Short: "Create, list, describe, alter, grow, copy and delete topics", Long: topicHelp, Example: topicExamples,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, arguments int, run func(*topicFlags, *cobra.Command, []string) error) (*cobra.Command, *topicFlags) {
		f := new(topicFlags)
		cmd := &cobra.Command{
			Use: use, Short: short, Args: argCount(arguments, arguments), ValidArgsFunction: f.completeFirst("usagi", "topics"),
			RunE: func(cmd *cobra.Command, args []string) error { return run(f, cmd, args) },
		}
		topic.AddCommand(cmd)
		return cmd, f
	}
	cmd, f := add("create NAME", "Create a topic", 1, (*topicFlags).create)
	cmd.Flags().IntVar(&f.partitions, "partitions", 1, "with `N` partitions")
	cmd.Flags().StringVar(&f.maxAge, "max-age", "", "drop messages older than `AGE`, such as 12h or 7D")
	cmd.Flags().StringVar(&f.maxBytes, "max-bytes", "", "keep the newest `SIZE` of each partition, such as 10GiB")
	f.addConfigFlag(cmd)
	f.scope.addFlags(cmd)

	cmd, f = add("alter NAME", "Set or delete a topic's configs", 1, (*topicFlags).alter)
	f.addConfigFlag(cmd)
	cmd.Flags().StringSliceVar(&f.deleted, "delete-config", nil, "put the config `NAME` back to its default; may be repeated")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask before discarding messages, even on a terminal")
	cmd.MarkFlagsOneRequired("config", "delete-config")
	f.scope.addFlags(cmd)

	cmd, f = add("grow NAME", "Give a topic more partitions, which moves most keys to another", 1, (*topicFlags).grow)
	cmd.Flags().IntVar(&f.partitions, "partitions", 0, "to `N` in all")
	_ = cmd.MarkFlagRequired("partitions")
	f.scope.addFlags(cmd)

	cmd, f = add("delete NAME", "Delete a topic, with its messages and its groups' offsets", 1, (*topicFlags).delete)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask, even on a terminal")
	f.scope.addFlags(cmd)

	cmd, f = add("list", "List the topics", 0, (*topicFlags).list)
	f.addFlags(cmd)
	cmd, f = add("describe NAME", "Show a topic's configs, offsets and sizes, and its groups with their lag", 1, (*topicFlags).describe)
	f.addFlags(cmd)
	topic.AddCommand(topicCopyCommand())
	return topic
}

func (f *topicFlags) request(method string, body any, name ...string) nodeclient.Request {
	return nodeclient.Request{Method: method, Path: nodeclient.Path(append([]string{"usagi", "topics", f.vhost}, name...)...), Body: body}
}

// change makes a call that has no response body, and says what it did.
func (f *topicFlags) change(cmd *cobra.Command, r nodeclient.Request, format string, args ...any) error {
	if err := f.call(cmd, r, nil); err != nil {
		return err
	}
	out := newPrinter(cmd)
	out.line(format, args...)
	return *out.err
}

func (f *topicFlags) create(cmd *cobra.Command, args []string) error {
	arguments := map[string]any{}
	if cmd.Flags().Changed("max-age") {
		arguments["x-max-age"] = f.maxAge
	}
	if cmd.Flags().Changed("max-bytes") {
		bytes, ok := config.SizeLimit(f.maxBytes)
		if !ok {
			return fmt.Errorf("--max-bytes is %q, which is no size such as 500MB or 1.5GiB: write one above 0, with no comma, or leave it out for no limit", f.maxBytes)
		}
		arguments["x-max-length-bytes"] = bytes
	}
	configs, err := apitypes.ParseConfigs(f.configs)
	if err != nil {
		return err
	}
	r := f.request(http.MethodPost, map[string]any{"partitions": f.partitions, "arguments": arguments, "configs": configs}, args[0])
	if err := f.change(cmd, r, "Created topic %s with %s.", args[0], english.Plural(f.partitions, "partition", "partitions")); err != nil {
		return err
	}
	var t apitypes.Topic
	_ = f.call(cmd, f.request(http.MethodGet, nil, args[0]), &t) // the topic has been made, whatever becomes of the hint
	out := newPrinter(cmd)
	out.noteHidden(t)
	return *out.err
}

func (f *topicFlags) grow(cmd *cobra.Command, args []string) error {
	r := f.request(http.MethodPatch, map[string]any{"partitions": f.partitions}, args[0])
	return f.change(cmd, r, "Topic %s now has %s.", args[0], english.Plural(f.partitions, "partition", "partitions"))
}

func (f *topicFlags) delete(cmd *cobra.Command, args []string) error {
	var t apitypes.Topic
	if err := f.call(cmd, f.request(http.MethodGet, nil, args[0]), &t); err != nil {
		return err
	}
	messages := english.Plural(int(t.Messages), "message", "messages")
	if t.Unavailable > 0 {
		messages += ", and those of " + english.Plural(t.Unavailable, "partition", "partitions") + " with no leader"
	}
	if !f.yes && isTerminal(cmd.InOrStdin()) {
		if err := confirmDeletion(cmd, fmt.Sprintf("topic %q with its %s", t.Name, messages)); err != nil {
			return err
		}
	}
	return f.change(cmd, f.request(http.MethodDelete, nil, args[0]), "Deleted topic %s with its %s.", args[0], messages)
}

func (f *topicFlags) list(cmd *cobra.Command, _ []string) error {
	_, err := fetchAndPrint(cmd, &f.queryFlags, f.request(http.MethodGet, nil), func(out printer, topics []apitypes.Topic) {
		var rows []table.Row
		for _, t := range topics {
			rows = append(rows, table.Row{termsafe.Line(t.Name), t.Partitions, t.Messages, humanize.IBytes(uint64(t.Bytes))})
		}
		out.table(table.Row{"Topic", "Partitions", "Messages", "Size"}, rows)
		for _, t := range topics {
			out.noteUnavailable(t)
		}
		if len(topics) > 0 { // they are of one vhost
			out.noteHidden(topics[0])
		}
	})
	return err
}

func (f *topicFlags) describe(cmd *cobra.Command, args []string) error {
	_, err := fetchAndPrint(cmd, &f.queryFlags, f.request(http.MethodGet, nil, args[0]), func(out printer, t apitypes.Topic) {
		out.line("Topic %s: %s, %s, %s", t.Name, english.Plural(t.Partitions, "partition", "partitions"),
			english.Plural(int(t.Messages), "message", "messages"), humanize.IBytes(uint64(t.Bytes)))
		out.noteUnavailable(t)
		out.noteHidden(t)
		out.describeConfigs(t.Configs)
		var partitions []table.Row
		for _, p := range t.Details {
			figures := table.Row{p.First, p.Next, humanize.IBytes(uint64(p.Bytes))}
			if p.Unavailable {
				figures = table.Row{"?", "?", "?"}
			}
			partitions = append(partitions, append(table.Row{p.Partition, termsafe.Line(p.Stream)}, figures...))
		}
		out.line("")
		out.table(table.Row{"Partition", "Stream", "First offset", "Next offset", "Size"}, partitions)
		for _, g := range t.Groups {
			out.line("")
			out.describeGroup(g, t)
		}
		if t.GroupsIncomplete {
			out.line("")
			out.line("Some leader did not give its offsets, so groups or part of their lag may be missing: see usagi cluster status.")
		}
		if t.GroupsWithheld {
			out.line("")
			out.line("Its groups are shown only to a user with read permission on the topic.")
		}
	})
	return err
}

// describeGroup has a row for each partition in which the group has an offset or a lag.
func (out printer) describeGroup(g apitypes.Group, t apitypes.Topic) {
	lag := english.Plural(int(g.Lag), "message", "messages")
	if g.LagWithoutOffset > 0 {
		lag += ", " + humanize.Comma(int64(g.LagWithoutOffset)) + " of them in partitions where it has no offset"
	}
	out.line("Group %s: a lag of %s; last committed at %s", g.Name, lag, formatTimeAndAge(g.Committed))
	var rows []table.Row
	offsets := g.Offsets // in the order of the partitions
	for _, p := range t.Details {
		if len(offsets) > 0 && offsets[0].Partition == p.Partition {
			rows, offsets = append(rows, table.Row{p.Partition, offsets[0].Offset, offsets[0].Lag}), offsets[1:]
		} else if p.Messages() > 0 && g.LagWithoutOffset > 0 {
			rows = append(rows, table.Row{p.Partition, "none", p.Messages()})
		}
	}
	out.table(table.Row{"Partition", "Offset", "Lag"}, rows)
}

func (out printer) noteHidden(t apitypes.Topic) {
	if t.HiddenFromKafka != "" {
		out.line("%s", t.HiddenFromKafka)
	}
}

func (out printer) noteUnavailable(t apitypes.Topic) {
	if t.Unavailable > 0 {
		out.line("The figures of %s leave out %s with no leader just now: see usagi cluster status.", t.Name, english.Plural(t.Unavailable, "partition", "partitions"))
	}
}
