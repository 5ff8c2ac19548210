package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A confirm does not say that a message was discarded as a duplicate, or is held. The HTTP API's answer does, so a
// message whose headers may bring that about is published there.

// maxReported is the largest body that is sure to fit in a request.
const maxReported = 8 << 20

// wantsReport leaves the lines of a delayed bulk to AMQP, which is far faster.
func (f *publishFlags) wantsReport(key string) bool {
	has := func(header string) bool { return f.message.Headers[header] != nil }
	isText := utf8.ValidString(fmt.Sprint(key, f.headers, f.textProperties())) // or JSON would alter it
	return isText && (has("x-deduplication-header") || !f.lines && slices.ContainsFunc([]string{"x-delay", "x-deliver-after", "x-deliver-at"}, has))
}

func (f *publishFlags) textProperties() map[string]any {
	m := &f.message
	properties := map[string]any{
		"content_type": m.ContentType, "content_encoding": m.ContentEncoding, "message_id": m.MessageId, "correlation_id": m.CorrelationId,
		"reply_to": m.ReplyTo, "type": m.Type, "app_id": m.AppId, "expiration": m.Expiration,
	}
	maps.DeleteFunc(properties, func(_ string, text any) bool { return text == "" })
	return properties
}

// namedProperties are the message's, as the HTTP API takes them. Its headers have been checked.
func (f *publishFlags) namedProperties() map[string]any {
	properties, headers := f.textProperties(), map[string]any{}
	for _, header := range f.headers {
		name, text, _ := strings.Cut(header, "=")
		name, isJSON := strings.CutSuffix(name, ":")
		headers[name] = text
		if isJSON {
			headers[name] = json.RawMessage(text)
		}
	}
	properties["headers"], properties["delivery_mode"] = headers, f.message.DeliveryMode
	if f.message.Priority != 0 {
		properties["priority"] = f.message.Priority
	}
	return properties
}

// publishAndReport sends one message at a time, and says on standard error what became of each. A duplicate is no
// failure, so that a script may repeat a publish of which it is unsure.
func (f *publishFlags) publishAndReport(cmd *cobra.Command, node *nodeclient.API, p *publisher, bodies iter.Seq[body]) error {
	report, properties := screen{cmd.ErrOrStderr(), new(error)}, f.namedProperties()
	request := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("exchanges", f.vhost, cmp.Or(p.exchange, "amq.default"), "publish")}
	for b := range bodies {
		if b.err != nil {
			return atLine(b.line, b.err)
		}
		var outcome apitypes.Publication
		request.Body = map[string]any{"routing_key": p.key, "properties": properties, "payload": append([]byte{}, b.data...), "payload_encoding": "base64"}
		err := node.Do(cmd.Context(), request, &outcome)
		switch {
		case nodeclient.IsNotFound(err):
			return fmt.Errorf("no exchange '%s' in vhost '%s'", p.exchange, f.vhost)
		case errors.As(err, new(*nodeclient.Refusal)):
			p.refused++
			return atLine(b.line, err)
		case err != nil:
			p.unanswered = true
			return atLine(b.line, err)
		}
		p.acked++
		switch {
		case !outcome.Routed && p.mandatory:
			p.returned++
			return atLine(b.line, p.unroutable())
		case outcome.Note != "" && f.lines:
			report.line("Line %d: %s", b.line, outcome.Note)
		case outcome.Note != "":
			report.line("%s", outcome.Note)
		}
	}
	return nil
}
