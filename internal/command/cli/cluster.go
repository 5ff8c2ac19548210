package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const operationHelp = `

Clients go on meanwhile. It returns when the work is done, and says what it waits for. If it is
interrupted, what it has begun goes on, and it can be run again.`

// A clusterVerb is one of the commands that change the cluster.
type clusterVerb struct {
	use, short, long string
	// plan returns the request, and what to print when it has been carried out.
	plan func(f *clusterFlags, args []string) (_ nodeclient.Request, done string, _ error)
}

var clusterVerbs = []clusterVerb{{
	use: "drain NODE", short: "Take the work off a node, ahead of maintenance",
	long: `Have a node lead nothing, and give up the replicas that other nodes can take. It stays a member, and
its clients stay connected. 'usagi cluster resume' undoes that.`,
	plan: func(_ *clusterFlags, args []string) (nodeclient.Request, string, error) {
		return clusterRequest("nodes", args[0], "drain"), "Drained " + args[0] + ".", nil
	},
}, {
	use: "resume NODE", short: "Let a drained node take work again",
	long: "Undo a drain, or a removal that has not finished.",
	plan: func(_ *clusterFlags, args []string) (nodeclient.Request, string, error) {
		return clusterRequest("nodes", args[0], "resume"), "Resumed " + args[0] + ". 'usagi cluster rebalance' gives it its share.", nil
	},
}, {
	use: "remove NODE", short: "Take a node out of the cluster for good",
	long: `Move a node's replicas to the others, and end its membership. It may be up or down; if it is up, it then
stops. Ask any node but that one.`,
	plan: func(f *clusterFlags, args []string) (nodeclient.Request, string, error) {
		r := nodeclient.Request{Method: http.MethodDelete, Path: nodeclient.Path("usagi", "cluster", "nodes", args[0]) + "?progress=true&force=" + strconv.FormatBool(f.force)}
		return r, "Removed " + args[0] + ". To join again, it needs an empty data directory.", nil
	},
}, {
	use: "rebalance", short: "Spread replicas, leaders and queues evenly",
	long: `Spread the replicas and then the leaders over the active nodes, and then the queues over the shards. A
queue keeps its order and its offsets, and goes on delivering while it is copied.`,
	plan: func(*clusterFlags, []string) (nodeclient.Request, string, error) {
		return clusterRequest("rebalance"), "The cluster is balanced.", nil
	},
}, {
	use: "replicas N", short: "Set how many nodes keep each message",
	long: "Give each shard N replicas, or one on each node while there are fewer. With 3 a node may fail; with 5, two.",
	plan: func(_ *clusterFlags, args []string) (nodeclient.Request, string, error) {
		n, err := strconv.Atoi(args[0])
		if err != nil {
			err = fmt.Errorf("the number of replicas is %q, but must be a whole number", args[0])
		}
		r := clusterRequest("replicas")
		r.Method, r.Body = http.MethodPut, map[string]int{"replicas": n}
		return r, fmt.Sprintf("Each shard has %s, as far as there are nodes for that.", english.Plural(n, "replica", "replicas")), err
	},
}}

func clusterRequest(segments ...string) nodeclient.Request {
	return nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path(append([]string{"usagi", "cluster"}, segments...)...) + "?progress=true"}
}

type clusterFlags struct {
	target nodeclient.Target
	force  bool
}

func clusterCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "cluster", Short: "Show the cluster, and move work between its nodes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(clusterStatusCommand(), recoverCommand(), shrinkCommand())
	for _, verb := range clusterVerbs {
		f, n := new(clusterFlags), strings.Count(verb.use, " ")
		cmd := &cobra.Command{
			Use: verb.use, Short: verb.short, Long: verb.long + operationHelp, Args: argCount(n, n),
			RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, verb, args) },
			ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
				if len(args) == 0 && strings.HasSuffix(verb.use, "NODE") {
					names = nodeclient.Names(cmd.Context(), f.target, "nodes")
				}
				return names, cobra.ShellCompDirectiveNoFileComp
			},
		}
		f.target.AddFlags(cmd.Flags())
		if cmd.Name() == "remove" {
			cmd.Flags().BoolVar(&f.force, "force", false, "go on with shards that have lost their majority, which may lose confirmed messages")
		}
		group.AddCommand(cmd)
	}
	return group
}

func (f *clusterFlags) run(cmd *cobra.Command, verb clusterVerb, args []string) error {
	if len(args) > 0 && args[0] == "" {
		return fmt.Errorf("%s is empty", strings.Fields(verb.use)[1])
	}
	request, done, err := verb.plan(f, args)
	if err != nil {
		return err
	}
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	if err := follow(cmd, node, request); err != nil {
		return err
	}
	out := newPrinter(cmd)
	out.line("%s", done)
	return *out.err
}

// stalledAfter is how long an operation may wait for one thing before that is printed, where no bar is drawn.
const stalledAfter = 5 * time.Second

// follow draws a bar for each step of an operation.
func follow(cmd *cobra.Command, node *nodeclient.API, r nodeclient.Request) error {
	ctx, stopSignals := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	var last apitypes.Progress
	out := cmd.ErrOrStderr()
	bar, cancelNotice := newProgressBar(out, ""), func() bool { return false }
	err := nodeclient.Follow(ctx, node, r, func(p apitypes.Progress) {
		cancelNotice()
		if p.Step != last.Step {
			bar.close(true)
			bar = newProgressBar(out, p.Step)
		}
		last = p
		label := termsafe.Line(p.Step)
		if p.Waiting != "" {
			label += " (" + termsafe.Line(p.Waiting) + ")"
		}
		bar.relabel(label)
		bar.show(p.Count, p.Total, p.Done)
		if !isTerminal(out) {
			cancelNotice = time.AfterFunc(stalledAfter, func() { fmt.Fprintf(out, "Waiting: %d of %d %s\n", p.Count, p.Total, label) }).Stop
		}
	})
	cancelNotice()
	bar.close(last.Done && last.Error == "")
	switch {
	case last.Done && last.Error == "":
		return nil
	case last.Done:
		err = errors.New(last.Error)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case last.Step == "" && err != nil:
		return err
	}
	return fmt.Errorf("%w; what was begun goes on, and the command can be run again", cmp.Or(err, errors.New("the node stopped answering")))
}
