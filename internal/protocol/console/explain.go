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
	// Partial says that it stands for a discarded message, and lacks some of its headers.
	Partial bool

	Answer  *apitypes.Explanation
	Hops    []hop
	Misses  []miss
	Map     *drawing
	Publish string
}

type hop struct {
	apitypes.Hop
	More  int    // matches that were left out
	Topic string // its address, if the exchange is a topic's
}

// A miss has both keys, each cut at the word where they part.
type miss struct {
	apitypes.NearMiss
	Sent, Bound cutKey
}

// A cutKey has Ended if the word is one past its last.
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
	query := changed(nil, []string{
		"vhost", vhost, "exchange", cmp.Or(p.Exchange, when(p.DeadLetterOf == "", defaultExchange)), "queue", p.DeadLetterOf, "reason", p.Reason, "key", p.Key,
		"headers", string(p.Properties["headers"]), "properties", when(len(others) > 0, formatJSON(others)), "partial", when(p.Partial, "true"),
	})
	return join("explain", query)
}

// explainForm asks about a dead letter if the message dies, and gives the path that answers.
func (v *visit) explainForm(dies bool) (body *explainPage, path string) {
	body = &explainPage{Vhost: v.vhost(), Kept: v.kept("vhost", v.vhost(), "partial", ""), Partial: v.query.Has("partial")}
	body.Start, body.Key, body.Headers = v.routeInputs("")
	body.Properties = argumentsBox("properties", "Other properties", "message_id = 4711", nil)
	body.Properties.take(v.query.Get("properties"))
	if dies {
		body.Start = nameBox("queue", "Queue that it dies in", v.query.Get("queue"), v.names(at("queues", v.vhost()))...)
		body.Reason = choice("reason", "Reason", cmp.Or(v.query.Get("reason"), "rejected"), "rejected", "expired", "maxlen", "delivery_limit")
	}
	body.Start.take(body.Start.Value)
	if dies {
		return body, at("usagi/queues", v.vhost(), body.Start.Value, "explain")
	}
	return body, at("usagi/explain", v.vhost(), body.Start.Value)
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
		err = v.call(http.MethodPost, path, question, &body.Answer)
	}
	if err != nil {
		body.Refusal, shown.status = err.Error(), statusOf(err)
		return shown
	}
	for _, h := range body.Answer.Hops {
		more := max(len(h.Matches)-maxListed, 0)
		h.Matches = h.Matches[:len(h.Matches)-more]
		body.Hops = append(body.Hops, hop{h, more, when(h.Type == partitionedType, addressOf("topic", v.vhost(), h.Exchange))})
	}
	for _, near := range body.Answer.Nearest {
		body.Misses = append(body.Misses, miss{near, cutAt(body.Answer.Key, near.Word), cutAt(near.Key, near.BindingWord)})
	}
	if len(body.Hops) > 0 {
		publish := join("publish", v.query)
		body.Map, body.Publish = v.mapRoute(body.Hops, body.Answer), when(!dies && v.offers(publish), publish)
	}
	return shown
}
