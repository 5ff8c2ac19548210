package cli

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// A confirm does not say that a message was discarded as a duplicate, or is held. The HTTP API's response does, so a
// message whose headers may cause that is published there.

// maxReported is the largest body that is sure to fit in a request.
const maxReported = 8 << 20

// wantsReport says whether to publish over HTTP. Delayed messages under --lines go over AMQP, which is far faster.
func (f *publishFlags) wantsReport(p *publisher) bool {
	texts := append([]string{p.key}, f.headers...)
	for _, value := range p.properties.All() {
		text, _ := value.Text()
		texts = append(texts, string(text))
	}
	if !utf8.ValidString(strings.Join(texts, " ")) { // JSON would alter it
		return false
	}
	headers, _ := p.properties.Get("headers")
	has := func(name string) bool {
		value, found := fieldtable.Table(headers.Data).Get(name)
		return found && !value.IsVoid()
	}
	return has("x-deduplication-header") || !f.lines && slices.ContainsFunc([]string{"x-delay", "x-deliver-after", "x-deliver-at"}, has)
}

// publishAndReport sends one message at a time, and says on standard error what became of each. A duplicate is no
// failure, so that a script may repeat a publish of which it is unsure.
func (f *publishFlags) publishAndReport(cmd *cobra.Command, node *nodeclient.API, p *publisher, bodies iter.Seq[body]) error {
	report := printer{cmd.ErrOrStderr(), new(error)}
	request := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("exchanges", f.vhost, exchangeName(p.exchange), "publish")}
	for b := range bodies {
		if b.err != nil {
			return atLine(b.line, b.err)
		}
		var outcome apitypes.Publication
		request.Body = map[string]any{"routing_key": p.key, "properties": p.properties, "payload": append([]byte{}, b.data...), "payload_encoding": "base64"}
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
