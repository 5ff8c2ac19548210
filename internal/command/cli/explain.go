package cli

import (
	"fmt"
	"net/http"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const explainHelp = `Show where a message would go, and publish nothing: each exchange that it would pass, the bindings
that match, and the queues that it would reach. If it would reach none, show the nearest bindings
and the word at which each fails.

With --dead-letter the first argument is a queue, and the message is one that dies in it.`

const explainExamples = `  usagi explain orders order.eu.created
  usagi explain amq.headers "" -H format=pdf -H pages:=3
  usagi explain --dead-letter expired jobs order.eu.created`

type explainFlags struct {
	queryFlags
	headers                  []string
	messageID, correlationID string
	reason                   string
}

func explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use: "explain EXCHANGE KEY", Short: "Show where a message would go, or why nowhere", Long: explainHelp, Example: explainExamples,
		Args: argCount(2, 2), ValidArgsFunction: f.completeFirst("exchanges"), RunE: f.run,
	}
	cmd.Flags().StringArrayVarP(&f.headers, "header", "H", nil, headerUsage)
	cmd.Flags().StringVar(&f.messageID, "message-id", "", "the message's `ID`, for an exchange that hashes it")
	cmd.Flags().StringVar(&f.correlationID, "correlation-id", "", "likewise, the `ID` of what it answers")
	cmd.Flags().StringVar(&f.reason, "dead-letter", "", "follow it out of a queue, for the `REASON` rejected, expired, maxlen or delivery_limit")
	f.addFlags(cmd)
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	headers, err := parseHeaders(f.headers)
	if err != nil {
		return err
	}
	body := map[string]any{
		"routing_key": args[1], "properties": map[string]any{"headers": headers, "message_id": f.messageID, "correlation_id": f.correlationID},
	}
	request := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "explain", f.vhost, exchangeName(args[0])), Body: body}
	if cmd.Flags().Changed("dead-letter") {
		request.Path, body["reason"] = nodeclient.Path("usagi", "queues", f.vhost, args[0], "explain"), f.reason
	}
	_, err = fetchAndPrint(cmd, &f.queryFlags, request, showExplanation)
	return err
}

func showExplanation(out printer, e apitypes.Explanation) {
	for _, hop := range e.Hops {
		var held string
		if hop.Delay > 0 {
			held = fmt.Sprintf(", after holding it for %d ms", hop.Delay)
		}
		if hop.Random {
			held += ", of which it follows one at random"
		} else if hop.Keeps {
			held += ", and keeps it for later ones"
		}
		out.line("%s (%s): %d of %s%s", exchangeName(hop.Exchange), hop.Type, len(hop.Matches), english.Plural(hop.Bindings, "binding", "bindings"), held)
		for _, b := range hop.Matches {
			out.line("  %s", describeBinding(b))
		}
		if hop.AlternateMissing {
			out.line("  otherwise -> exchange %s, which does not exist", hop.Alternate)
		} else if hop.Alternate != "" {
			out.line("  otherwise -> exchange %s", hop.Alternate)
		}
	}
	if len(e.Hops) > 0 {
		out.line("")
	}
	out.line("%s", e.Summary)
	if len(e.Queues) > 1 {
		for _, name := range e.Queues {
			out.line("  %s", name)
		}
	}
	if len(e.Nearest) > 0 {
		out.raw("\nThe nearest bindings:\n")
	}
	for _, miss := range e.Nearest {
		out.line("  %s: %s", exchangeName(miss.Source), describeBinding(miss.Binding))
		out.line("    %s", miss.Reason)
	}
}

func describeBinding(b apitypes.Binding) string {
	rule := "'" + b.Key + "'"
	if len(b.Arguments) > 0 {
		rule += " " + string(b.Arguments)
	}
	return fmt.Sprintf("%s -> %s %s", rule, b.DestinationType, b.Destination)
}
