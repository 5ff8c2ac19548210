package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const publishHelp = `Publish a message, and wait until the node has confirmed it. Without BODY, the body is all of
standard input, byte for byte. The exchange "" delivers to the queue that KEY names.

It fails if no queue takes the message, if a full one refuses it, or if an alarm blocks it. If a queue
discards it as a duplicate, or it is held for a delay, the command says so, and succeeds.`

const publishExamples = `  usagi publish "" jobs 'hello'
  usagi publish events order.paid --content-type application/json -H attempt:=1 < order.json
  seq 1000 | usagi publish "" jobs --lines`

// textProperties are the flags that set a property to a text. The property's name has _ in place of -.
var textProperties = []struct{ flag, usage string }{
	{"content-type", "the body's media `TYPE`"},
	{"content-encoding", "the body's `ENCODING`"},
	{"message-id", "the message's `ID`"},
	{"correlation-id", "the `ID` of what it answers"},
	{"reply-to", "the `QUEUE` for answers"},
	{"type", "the message's `TYPE`"},
	{"app-id", "the publisher's `NAME`"},
}

type publishFlags struct {
	scope
	priority                   uint8
	headers                    []string
	expiration                 time.Duration
	lines, transient, optional bool
}

func publishCommand() *cobra.Command {
	var f publishFlags
	cmd := &cobra.Command{
		Use: "publish EXCHANGE KEY [BODY]", Short: "Publish messages", Long: publishHelp, Example: publishExamples,
		Args: argCount(2, 3), ValidArgsFunction: f.completeFirst("exchanges"), RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&f.lines, "lines", "l", false, "publish each line of standard input that is not empty")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, headerUsage)
	for _, property := range textProperties {
		flags.String(property.flag, "", property.usage)
	}
	flags.Uint8Var(&f.priority, "priority", 0, "the priority `N`, from 0 to 255")
	flags.DurationVar(&f.expiration, "expiration", 0, "drop it after `TIME` in a queue, such as 30s")
	flags.BoolVar(&f.transient, "transient", false, "do not keep it through a restart")
	flags.BoolVar(&f.optional, "allow-unroutable", false, "succeed even if no queue takes it")
	f.addFlags(cmd)
	return cmd
}

func (f *publishFlags) run(cmd *cobra.Command, args []string) error {
	if err := checkNames("the exchange", args[0], "the key", args[1], "the vhost", f.vhost); err != nil {
		return err
	}
	if f.lines && len(args) == 3 {
		return errors.New("--lines reads standard input, so it takes no BODY")
	}
	properties, err := f.properties(cmd)
	if err != nil {
		return err
	}
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	if err := checkAlarms(cmd.Context(), node); err != nil {
		return err
	}
	input, split := cmd.InOrStdin(), readWhole
	if len(args) == 3 {
		input = strings.NewReader(args[2])
	} else if isTerminal(input) {
		fmt.Fprintln(cmd.ErrOrStderr(), "Reading standard input; end it with Ctrl-D.")
	}
	if f.lines {
		split = readLines
	}
	p := publisher{exchange: args[0], key: args[1], mandatory: !f.optional, properties: properties}
	err = f.send(cmd, node, &p, split(input))
	if err != nil && f.lines {
		err = fmt.Errorf("%w; %s", err, p.summary())
	}
	return err
}

// properties returns the message's properties by name.
func (f *publishFlags) properties(cmd *cobra.Command) (fieldtable.Table, error) {
	const transient, persistent = 1, 2
	named := fieldtable.Table{}.With("delivery_mode", fieldtable.Int64(persistent))
	if f.transient {
		named = named.With("delivery_mode", fieldtable.Int64(transient))
	}
	if f.priority != 0 {
		named = named.With("priority", fieldtable.Int64(int64(f.priority)))
	}
	for _, property := range textProperties {
		text := cmd.Flag(property.flag).Value.String()
		if err := checkNames("--"+property.flag, text); err != nil {
			return nil, err
		}
		if text != "" {
			named = named.With(strings.ReplaceAll(property.flag, "-", "_"), fieldtable.Text(text))
		}
	}
	if f.expiration < 0 {
		return nil, errors.New("--expiration is negative")
	}
	if cmd.Flags().Changed("expiration") {
		named = named.With("expiration", fieldtable.Text(strconv.FormatInt(f.expiration.Milliseconds(), 10)))
	}
	headers, err := parseHeaders(f.headers)
	if len(headers) > 0 {
		named = named.With("headers", fieldtable.Nested(headers))
	}
	return named, err
}

func (f *publishFlags) send(cmd *cobra.Command, node *nodeclient.API, p *publisher, bodies iter.Seq[body]) error {
	reports := f.wantsReport(p)
	if reports && !f.lines {
		only := slices.Collect(bodies)
		bodies, reports = slices.Values(only), len(only[0].data) <= maxReported
	}
	if reports {
		return f.publishAndReport(cmd, node, p, bodies)
	}
	conn, err := node.AMQP(cmd.Context(), f.vhost, cmd.CommandPath())
	if err != nil {
		return err
	}
	return p.publish(conn, bodies)
}

// checkAlarms asks before publishing, since a message that an alarm has blocked still arrives when that clears, and so
// a retry would duplicate it. Any other problem is left for the connection to report.
func checkAlarms(ctx context.Context, node *nodeclient.API) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	err := node.Get(ctx, nodeclient.Path("health", "checks", "local-alarms"), nil)
	if nodeclient.StatusOf(err) == http.StatusServiceUnavailable {
		return errors.New("nothing was published: the node is short of memory or disk, and an alarm blocks publishers; see 'usagi ctl alarms'")
	}
	return nil
}
