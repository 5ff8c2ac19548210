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

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

const publishHelp = `Publish a message, and wait until the node has confirmed it. Without BODY, the body is all of
standard input, byte for byte. The exchange "" delivers to the queue that KEY names.

It fails if no queue takes the message, if a full one refuses it, or if an alarm blocks it. If a queue
discards it as a duplicate, or it is held for a delay, the command says so, and succeeds.`

const publishExamples = `  usagi publish "" jobs 'hello'
  usagi publish events order.paid --content-type application/json -H attempt:=1 < order.json
  seq 1000 | usagi publish "" jobs --lines`

type publishFlags struct {
	place
	message                    amqp.Publishing
	headers                    []string
	expiration                 time.Duration
	lines, transient, optional bool
}

func publishCommand() *cobra.Command {
	var f publishFlags
	cmd := &cobra.Command{
		Use: "publish EXCHANGE KEY [BODY]", Short: "Publish messages", Long: publishHelp, Example: publishExamples,
		Args: needs(2, 3), ValidArgsFunction: f.completeFirst("exchanges"), RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&f.lines, "lines", "l", false, "publish each line of standard input that is not empty")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, headerUsage)
	flags.StringVar(&f.message.ContentType, "content-type", "", "the body's media `TYPE`")
	flags.StringVar(&f.message.ContentEncoding, "content-encoding", "", "the body's `ENCODING`")
	flags.StringVar(&f.message.MessageId, "message-id", "", "the message's `ID`")
	flags.StringVar(&f.message.CorrelationId, "correlation-id", "", "the `ID` of what it answers")
	flags.StringVar(&f.message.ReplyTo, "reply-to", "", "the `QUEUE` for answers")
	flags.StringVar(&f.message.Type, "type", "", "the message's `TYPE`")
	flags.StringVar(&f.message.AppId, "app-id", "", "the publisher's `NAME`")
	flags.Uint8Var(&f.message.Priority, "priority", 0, "the priority `N`, from 0 to 255")
	flags.DurationVar(&f.expiration, "expiration", 0, "drop it after `TIME` in a queue, such as 30s")
	flags.BoolVar(&f.transient, "transient", false, "do not keep it through a restart")
	flags.BoolVar(&f.optional, "allow-unroutable", false, "succeed even if no queue takes it")
	f.addFlags(cmd)
	return cmd
}

func (f *publishFlags) run(cmd *cobra.Command, args []string) error {
	m := &f.message
	err := checkNames("the exchange", args[0], "the key", args[1], "the vhost", f.vhost, "--content-type", m.ContentType,
		"--content-encoding", m.ContentEncoding, "--message-id", m.MessageId, "--correlation-id", m.CorrelationId,
		"--reply-to", m.ReplyTo, "--type", m.Type, "--app-id", m.AppId)
	switch {
	case err != nil:
		return err
	case f.lines && len(args) == 3:
		return errors.New("--lines reads standard input, so it takes no BODY")
	case f.expiration < 0:
		return errors.New("--expiration is negative")
	case cmd.Flags().Changed("expiration"):
		m.Expiration = strconv.FormatInt(f.expiration.Milliseconds(), 10)
	}
	m.DeliveryMode = amqp.Persistent
	if f.transient {
		m.DeliveryMode = amqp.Transient
	}
	m.Headers, err = parseHeaders(f.headers)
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
	input, split := cmd.InOrStdin(), whole
	if len(args) == 3 {
		input = strings.NewReader(args[2])
	} else if isTerminal(input) {
		fmt.Fprintln(cmd.ErrOrStderr(), "Reading standard input; end it with Ctrl-D.")
	}
	if f.lines {
		split = byLine
	}
	p := publisher{exchange: args[0], key: args[1], mandatory: !f.optional, message: *m}
	err = f.send(cmd, node, &p, split(input))
	if err != nil && f.lines {
		err = fmt.Errorf("%w; %s", err, p.tally())
	}
	return err
}

func (f *publishFlags) send(cmd *cobra.Command, node *nodeclient.API, p *publisher, bodies iter.Seq[body]) (err error) {
	reports := f.wantsReport(p.key)
	if reports && !f.lines {
		only := slices.Collect(bodies)
		bodies, reports = slices.Values(only), len(only[0].data) <= maxReported
	}
	if reports {
		return f.publishAndReport(cmd, node, p, bodies)
	}
	p.session, err = f.open(cmd, node)
	if err != nil {
		return err
	}
	return p.publish(bodies)
}

// checkAlarms asks first, since a message that an alarm has blocked still arrives when that clears,
// and so would be doubled by a retry. Whatever else is wrong is left for the connection to meet.
func checkAlarms(ctx context.Context, node *nodeclient.API) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	err := node.Get(ctx, nodeclient.Path("health", "checks", "local-alarms"), nil)
	if refused, ok := errors.AsType[*nodeclient.Refusal](err); ok && refused.Status == http.StatusServiceUnavailable {
		return errors.New("nothing was published: the node is short of memory or disk, and an alarm blocks publishers; see 'usagi ctl alarms'")
	}
	return nil
}
