package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/broker"
)

const publishHelp = `Publish a message, and wait until the node has confirmed it. Without BODY, the body is all of
standard input, byte for byte. The exchange "" delivers to the queue that KEY names.

It fails if no queue takes the message, if a full one refuses it, or if an alarm blocks it.`

const publishExamples = `  usagi publish "" jobs 'hello'
  usagi publish events order.paid --content-type application/json -H attempt:=1 < order.json
  seq 1000 | usagi publish "" jobs --lines`

type publishFlags struct {
	place
	message                    amqp091.Publishing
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
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add a header: `NAME=TEXT`, or NAME:=JSON for a number, a boolean, a list or a table")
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
	if m.DeliveryMode = amqp091.Persistent; f.transient {
		m.DeliveryMode = amqp091.Transient
	}
	if m.Headers, err = parseHeaders(f.headers); err != nil {
		return err
	}
	s, err := f.open(cmd)
	if err != nil {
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
	p := publisher{session: s, exchange: args[0], key: args[1], mandatory: !f.optional, message: *m}
	if err = p.publish(split(input)); err != nil && f.lines {
		err = fmt.Errorf("%w; %s", err, p.tally())
	}
	return err
}

// A body is a message's, or else the error that ended the input.
type body struct {
	data []byte
	line int // from 1, or 0 for the whole input
	err  error
}

var errTooLarge = fmt.Errorf("a message can have at most %d bytes", broker.LargestMessage)

func whole(input io.Reader) iter.Seq[body] {
	return func(yield func(body) bool) {
		data, err := io.ReadAll(io.LimitReader(input, broker.LargestMessage+1))
		if len(data) > broker.LargestMessage {
			err = errTooLarge
		}
		yield(body{data: data, err: err})
	}
}

// byLine reads a file as the same lines however it was saved: with CRLF, or a byte-order mark.
func byLine(input io.Reader) iter.Seq[body] {
	return func(yield func(body) bool) {
		lines, number := bufio.NewScanner(input), 1
		for lines.Buffer(nil, broker.LargestMessage+len("\r\n")); lines.Scan() && lines.Err() == nil; number++ {
			line := lines.Bytes()
			if number == 1 {
				line = bytes.TrimPrefix(line, []byte("\ufeff"))
			}
			if len(line) > 0 && !yield(body{data: bytes.Clone(line), line: number}) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(body{line: number, err: errTooLarge})
		} else if err != nil {
			yield(body{line: number, err: err})
		}
	}
}

func parseHeaders(given []string) (headers amqp091.Table, err error) {
	for _, header := range given {
		name, text, found := strings.Cut(header, "=")
		name, isJSON := strings.CutSuffix(name, ":")
		if !found || name == "" {
			return nil, fmt.Errorf("the header %q is neither NAME=TEXT nor NAME:=JSON", header)
		}
		if err := checkNames("the name of a header", name); err != nil {
			return nil, err
		}
		var value any = text
		if isJSON {
			decoder := json.NewDecoder(strings.NewReader(text))
			if decoder.UseNumber(); !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
				return nil, fmt.Errorf("the header %q has := but no JSON after it; for text, use =", name)
			}
		}
		if headers == nil {
			headers = amqp091.Table{}
		}
		if headers[name], err = fieldOf(value); err != nil {
			return nil, fmt.Errorf("the header %q: %w", name, err)
		}
	}
	return headers, nil
}

// fieldOf gives decoded JSON the types of AMQP.
func fieldOf(value any) (_ any, err error) {
	switch value := value.(type) {
	case json.Number:
		if strings.ContainsAny(value.String(), ".eE") {
			return value.Float64()
		}
		return value.Int64()
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = fieldOf(value[i])
		}
	case map[string]any:
		for name := range value {
			if value[name], err = fieldOf(value[name]); err != nil {
				break
			}
		}
		return amqp091.Table(value), err
	}
	return value, err
}
