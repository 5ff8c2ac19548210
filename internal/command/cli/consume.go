package cli

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const consumeHelp = `Take messages from a queue and print each body, followed by a newline, until interrupted.

A message is acknowledged only when it is out: synced to a file, or read from a pipe. Whatever
else was fetched goes back to the queue. A terminal is shown control characters as escapes; a pipe
or a file gets the bytes as they are.`

const consumeExamples = `  usagi consume jobs --json | jq .payload
  usagi consume jobs --count 1 --delimiter '' > job.bin
  usagi consume events --offset first --idle 1s`

type consumeFlags struct {
	scope
	count, prefetch   int
	idle              time.Duration
	offset, delimiter string
	asJSON, null      bool
}

func consumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use: "consume QUEUE", Short: "Take messages from a queue and print them", Long: consumeHelp, Example: consumeExamples,
		Args: argCount(1, 1), ValidArgsFunction: f.completeFirst("queues"), RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVarP(&f.count, "count", "n", 0, "stop after `N` messages")
	flags.DurationVar(&f.idle, "idle", 0, "stop when none has come for `TIME`, such as 2s")
	flags.BoolVar(&f.asJSON, "json", false, "print an object a line, with the routing key and the properties")
	flags.StringVar(&f.delimiter, "delimiter", "\n", "follow each body with `TEXT`")
	flags.BoolVarP(&f.null, "null", "0", false, "follow each body with a zero byte, for xargs -0")
	flags.StringVar(&f.offset, "offset", "", "in a stream, `START` at first, last, next, a number, a time in RFC 3339, or an age such as 1h or 7D")
	flags.IntVar(&f.prefetch, "prefetch", 256, "fetch at most `N` messages ahead")
	f.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "delimiter", "null")
	return cmd
}

func (f *consumeFlags) run(cmd *cobra.Command, args []string) error {
	switch err := checkNames("the queue's name", args[0], "the vhost", f.vhost); {
	case err != nil:
		return err
	case args[0] == "":
		return errors.New("the queue's name is empty")
	case cmd.Flags().Changed("count") && f.count < 1:
		return fmt.Errorf("--count is %d, but must be positive", f.count)
	case cmd.Flags().Changed("idle") && f.idle <= 0:
		return fmt.Errorf("--idle is %v, but must be positive", f.idle)
	case f.prefetch < 1 || f.prefetch > math.MaxUint16:
		return fmt.Errorf("--prefetch is %d, but must be from 1 to %d", f.prefetch, math.MaxUint16)
	case f.null:
		f.delimiter = "\x00"
	}
	node, err := nodeclient.New(f.target)
	if err != nil {
		return err
	}
	defer node.Close()
	conn, err := node.AMQP(cmd.Context(), f.vhost, cmd.CommandPath())
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // it would end the process before the last acks
	ctx, stopSignals := interruptible(cmd)
	defer stopSignals()
	c := consumer{conn: conn, count: f.count, prefetch: f.prefetch, idle: f.idle, out: newOutput(cmd.OutOrStdout()), format: f.format(cmd)}
	return hintAtPartitions(ctx, node, f.vhost, args[0], c.consume(ctx, args[0], startAt(f.offset)))
}

func (f *consumeFlags) format(cmd *cobra.Command) func(*amqpclient.Delivery) ([]byte, error) {
	switch {
	case f.asJSON:
		return deliveryAsJSON
	case isTerminal(cmd.OutOrStdout()):
		return func(d *amqpclient.Delivery) ([]byte, error) {
			return []byte(termsafe.Text(string(d.Body)) + f.delimiter), nil
		}
	}
	return func(d *amqpclient.Delivery) ([]byte, error) { return append(d.Body, f.delimiter...), nil }
}

// startAt turns --offset into a consumer argument. Words and ages are passed on as text, for the node to check.
func startAt(offset string) fieldtable.Table {
	start := fieldtable.Text(offset)
	if offset == "" {
		return nil
	} else if number, err := strconv.ParseInt(offset, 10, 64); err == nil {
		start = fieldtable.Int64(number)
	} else if moment, err := time.Parse(time.RFC3339, offset); err == nil {
		start = fieldtable.Value{Type: fieldtable.TypeTimestamp, Data: binary.BigEndian.AppendUint64(nil, uint64(moment.Unix()))}
	}
	return fieldtable.Table{}.With("x-stream-offset", start)
}
