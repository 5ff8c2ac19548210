package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// routeInputs are what decides where a message goes. They begin as the address has them.
func (v *visit) routeInputs(usualExchange string) (exchange, key, headers *input) {
	exchange = nameBox("exchange", "Exchange", cmp.Or(v.query.Get("exchange"), usualExchange), v.names(apiPath("exchanges", v.vhost()))...)
	key = &input{Kind: exactInput, Name: "key", Label: "Routing key", Value: v.query.Get("key"), Example: "order.created.eu"}
	headers = argumentsBox("headers", "Headers", "tenant = acme", nil)
	headers.take(v.query.Get("headers"))
	return exchange, key, headers
}

// publish refuses a message that goes nowhere, so that it need not be typed again.
func publish(v *visit) *view {
	exchange, key, headers := v.routeInputs(defaultExchange)
	exchange.Help = defaultExchange + " sends a message to the queue that its routing key names."
	payload := &input{Kind: areaInput, Name: "payload", Label: "Body"}
	encoded := checkbox("base64", "The body is in base64", "", false)
	persistent := checkbox("persistent", "Persistent", "In a durable queue, it outlives a restart.", true)
	others := argumentsBox("properties", "Other properties", "content_type = application/json\npriority = 5", nil)
	back := addressOf("exchange", v.vhost(), exchange.Value)
	if !v.query.Has("exchange") && key.Value != "" {
		back = addressOf("queue", v.vhost(), key.Value)
	}
	shown := v.showForm(form{
		title: "Publish a message", Intro: "It is a real message, in the vhost " + quote(v.vhost()) + ": consumers will get it.", Button: "Publish", Cancel: back,
		Inputs: []*input{exchange, key, payload, encoded, persistent, headers, others},
		submit: func() (string, string, error) {
			properties, err := messageProperties(headers, others, persistent.checked())
			if err != nil {
				return "", "", err
			}
			var outcome apitypes.Publication
			err = v.call(http.MethodPost, v.exchangePath(exchange.Value)+"/publish", jsonBody{
				"routing_key": key.Value, "properties": properties, "payload": payload.Value, "payload_encoding": cmp.Or(when(encoded.checked(), "base64"), "string"),
			}, &outcome)
			return back, strings.TrimSpace("Published the message to " + quote(exchange.Value) + ". " + outcome.Note), cmp.Or(withoutReplyCode(err), lossOf(&outcome))
		},
	})
	if shown == nil {
		return nil
	}
	if page, isForm := shown.Body.(*formPage); isForm && page.Refusal == wentNowhere {
		shown.Actions = []link{{Label: "Explain this message", Class: "primary", Address: address("explain",
			"vhost", v.vhost(), "exchange", exchange.Value, "key", key.Value, "headers", headers.Value)}}
	}
	return shown
}

const wentNowhere = "The message reached no queue, so it was dropped. “Explain this message”, above, shows why."

// replyCode begins the API's refusal of a publish, as it would on an AMQP channel.
var replyCode = regexp.MustCompile(`^\d{3} [A-Z_]+ - `)

func withoutReplyCode(err error) error {
	if err == nil || !replyCode.MatchString(err.Error()) {
		return err
	}
	return invalid("The publish was not confirmed: %s.", strings.TrimSuffix(replyCode.ReplaceAllString(err.Error(), ""), "."))
}

// lossOf says why a message that was published is nowhere, if it is.
func lossOf(outcome *apitypes.Publication) error {
	switch {
	case !outcome.Routed:
		return invalid(wentNowhere)
	case outcome.Discarded():
		return invalid("The message is in no queue. %s", outcome.Note)
	}
	return nil
}

func messageProperties(headers, others *input, persistent bool) (map[string]json.RawMessage, error) {
	named, headersErr := headers.arguments()
	properties, err := others.arguments()
	if err := cmp.Or(headersErr, err); err != nil {
		return nil, err
	}
	for name, value := range properties {
		switch name {
		case "headers", "delivery_mode":
			return nil, invalid("%s: %s has a field of its own, above.", others.Label, name)
		case "priority", "timestamp":
		case "content_type", "content_encoding", "correlation_id", "reply_to", "expiration", "message_id", "type", "user_id", "app_id", "cluster_id":
			if !strings.HasPrefix(string(value), `"`) { // these are text even when they are all digits
				properties[name] = []byte(formatJSON(string(value)))
			}
		default: // the API would pass it over
			return nil, invalid("%s: a message has no property %s. Is it a header?", others.Label, quote(name))
		}
	}
	if len(named) > 0 {
		properties["headers"] = []byte(formatJSON(named))
	}
	properties["delivery_mode"] = []byte(cmp.Or(when(persistent, "2"), "1"))
	return properties, nil
}
