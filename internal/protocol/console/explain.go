package console

import (
	"cmp"
	"maps"
	"net/http"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// maxListed is how many of a hop's matches are written out.
const maxListed = 20

type explainPage struct {
	Vhost, Kept string
	// Start is the exchange that the message is published to, or else the queue that it dies in, for a Reason.
	Start, Reason, Key, Headers, Properties *input
	Refusal                                 string
	// Partial says that the form was filled in from a discarded message, and lacks some of its headers.
	Partial bool

	Explanation *apitypes.Explanation
	Hops        []hop
	Misses      []miss
	Map         *drawing
	Publish     string
}

type hop struct {
	apitypes.Hop
	More  int    // matches that were left out
	Topic string // its address, if the exchange is a topic's
}

// A miss has the message's key and the binding's, each cut at the word where they first differ.
type miss struct {
	apitypes.NearMiss
	Sent, Bound cutKey
}

// A cutKey is a routing key split around one word. Ended says that the word would be one past its last.
type cutKey struct {
	Before, Word, After string
	Cut, Ended          bool
}

func cutAt(key string, word int) cutKey {
	parts := strings.Split(key, ".")
	if word < 1 || word > len(parts) || key == "" {
		return cutKey{Before: key, Ended: word > 0}
	}
	return cutKey{
		Before: strings.Join(parts[:word-1], ".") + when(word > 1, "."), Word: parts[word-1],
		After: when(word < len(parts), ".") + strings.Join(parts[word:], "."), Cut: true,
	}
}

// explanationAddress is the page that explains a probe.
func explanationAddress(vhost string, p *apitypes.Probe) string {
	others := maps.Clone(p.Properties)
	delete(others, "headers")
	query := withParameters(nil, []string{
		"vhost", vhost, "exchange", cmp.Or(p.Exchange, when(p.DeadLetterOf == "", defaultExchange)), "queue", p.DeadLetterOf, "reason", p.Reason, "key", p.Key,
		"headers", string(p.Properties["headers"]), "properties", when(len(others) > 0, formatJSON(others)), "partial", when(p.Partial, "true"),
	})
	return join("explain", query)
}

// explainForm builds the form, for a dead letter if dies is set, and returns the API's path that explains it.
func (v *visit) explainForm(dies bool) (body *explainPage, path string) {
	body = &explainPage{Vhost: v.vhost(), Kept: v.kept("vhost", v.vhost(), "partial", ""), Partial: v.query.Has("partial")}
	body.Start, body.Key, body.Headers = v.routeInputs("")
	body.Properties = argumentsBox("properties", "Other properties", "message_id = 4711", nil)
	body.Properties.take(v.query.Get("properties"))
	if dies {
		body.Start = nameBox("queue", "Queue that it dies in", v.query.Get("queue"), v.names(apiPath("queues", v.vhost()))...)
		body.Reason = choice("reason", "Reason", cmp.Or(v.query.Get("reason"), "rejected"), "rejected", "expired", "maxlen", "delivery_limit")
	}
	body.Start.take(body.Start.Value)
	if dies {
		return body, apiPath("usagi/queues", v.vhost(), body.Start.Value, "explain")
	}
	return body, apiPath("usagi/explain", v.vhost(), body.Start.Value)
}

func showExplanation(v *visit) *view {
	if v.seesNoVhost() {
		return v.withoutVhost("Explain", "exchanges")
	}
	dies := v.query.Has("queue") || v.query.Has("reason")
	body, path := v.explainForm(dies)
	shown := &view{
		template: "explain", vhost: v.vhost(), Kind: "In the vhost " + v.vhost(), Title: "Explain", Body: body,
		Lead: "Where would a message go, and if nowhere, why not? Nothing is published.",
		Tabs: []link{
			{Label: "A published message", Address: address("explain", "vhost", v.vhost()), Current: !dies},
			{Label: "A dead letter", Address: address("explain", "vhost", v.vhost(), "reason", "rejected"), Current: dies},
		},
	}
	if body.Start.Value == "" {
		return shown
	}
	properties, err := messageProperties(body.Headers, body.Properties, false)
	if err == nil {
		question := jsonBody{"routing_key": body.Key.Value, "properties": properties, "reason": v.query.Get("reason"), "exchange": v.query.Get("exchange")}
		err = v.call(http.MethodPost, path, question, &body.Explanation)
	}
	if err != nil {
		body.Refusal, shown.status = err.Error(), statusOf(err)
		return shown
	}
	for _, h := range body.Explanation.Hops {
		more := max(len(h.Matches)-maxListed, 0)
		h.Matches = h.Matches[:len(h.Matches)-more]
		body.Hops = append(body.Hops, hop{h, more, when(h.Type == partitionedType, addressOf("topic", v.vhost(), h.Exchange))})
	}
	for _, near := range body.Explanation.Nearest {
		body.Misses = append(body.Misses, miss{near, cutAt(body.Explanation.Key, near.Word), cutAt(near.Key, near.BindingWord)})
	}
	if len(body.Hops) > 0 {
		publish := join("publish", v.query)
		body.Map, body.Publish = v.mapRoute(body.Hops, body.Explanation), when(!dies && v.mayOpen(publish), publish)
	}
	return shown
}
