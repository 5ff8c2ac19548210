package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const movesShown = 10

func clusterStatusCommand() *cobra.Command {
	var f queryFlags
	cmd := &cobra.Command{
		Use: "status", Short: "Show the nodes, and the shards with their leaders and replicas", Args: argCount(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		Long: `Show the nodes, and the shards with their leaders and replicas. A node answers even when it is cut off.

It succeeds whenever it gets an answer. 'usagi doctor' fails if something is wrong, and says what to do.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fetchAndPrint(cmd, &f, nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("usagi", "cluster")}, showCluster)
			return err
		},
	}
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON, as the HTTP API gives it")
	f.target.AddFlags(cmd.Flags())
	return cmd
}

func showCluster(out printer, c apitypes.ClusterStatus) {
	if !c.Clustered {
		out.line("Node %s is in no cluster, so it alone has its %s.", c.Node, english.Plural(c.Nodes[0].Queues, "queue", "queues"))
		out.line("To found one, start it with --cluster and --cluster-secret-file, and the other nodes also with --join.")
		return
	}
	out.line("Cluster %s, as %s sees it. %s", c.Name, c.Node, c.Summary())
	if c.CutOff && c.KnownAt == 0 {
		out.line("It has had no news since it started, so what follows may be out of date.")
	} else if c.CutOff {
		out.line("Its last news is of %s, so what follows may be out of date.", formatTimeAndAge(c.KnownAt))
	}
	var nodes, shards []table.Row
	for _, m := range c.Nodes {
		var queues any = m.Queues
		if c.CutOff {
			queues = "?"
		}
		nodes = append(nodes, table.Row{termsafe.Line(m.Name), termsafe.Line(m.Address), stateOf(m), shardNumbers(m.Leads), shardNumbers(m.Holds), queues})
	}
	out.table(table.Row{"Node", "Address", "State", "Leads", "Holds", "Queues"}, nodes)
	for _, shard := range c.Shards {
		var queues any = shard.Queues
		if shard.Number == 0 {
			queues = "definitions"
		}
		state := termsafe.Line(strings.ReplaceAll(shard.State, "_", " "))
		shards = append(shards, table.Row{shard.Number, state, cmp.Or(termsafe.Line(shard.Leader), "-"), replicasOf(shard), queues})
	}
	out.table(table.Row{"Shard", "State", "Leader", "Replicas", "Queues"}, shards)
	for _, shard := range c.Shards {
		if shard.Awaits != "" {
			out.line("Shard %d is changing: %s.", shard.Number, shard.Awaits)
		}
	}
	for _, m := range c.Moving[:min(len(c.Moving), movesShown)] {
		out.line("Queue %s in vhost %s is moving from shard %d to shard %d.", m.Queue, m.Vhost, m.From, m.To)
	}
	if more := len(c.Moving) - movesShown; more > 0 {
		out.line("%s moving.", english.Plural(more, "more is", "more are"))
	}
}

func stateOf(m apitypes.Member) string {
	state := strings.ReplaceAll(m.State, "_", " ")
	if m.Since != 0 {
		state += " for " + apitypes.Span(time.UnixMilli(m.Since), time.Now())
	}
	if m.Standing != apitypes.Active {
		state += ", " + m.Standing
	}
	if m.Maintenance {
		state += ", under maintenance"
	}
	if m.Incompatible {
		state += ", incompatible release"
	}
	if m.Alarm != "" {
		state += ", " + m.Alarm
	}
	return termsafe.Line(state)
}

// replicasOf lists a shard's replicas, with the condition of those that are not as they should be.
func replicasOf(s apitypes.Shard) string {
	var replicas []string
	for _, r := range s.Replicas {
		if r.Current() && !r.Leaving || r.Condition() == apitypes.Unknown {
			replicas = append(replicas, r.Node)
		} else {
			replicas = append(replicas, r.Node+" ("+r.Condition()+")")
		}
	}
	return termsafe.Line(strings.Join(replicas, ", "))
}

func shardNumbers[T int | uint32](shards []T) string {
	return cmp.Or(strings.Trim(fmt.Sprint(shards), "[]"), "-")
}
