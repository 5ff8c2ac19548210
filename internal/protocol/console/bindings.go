package console

import (
	"cmp"
	"net/http"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var (
	destinationField = field{"To", "destination", "name", func(b object) cell {
		kind := b.text("destination_type")
		c := linkField("", "destination", kind).show(b)
		if kind == apitypes.Exchange {
			c.Badges = []string{kind}
		}
		return c
	}}
)

// bindingListing does not offer to unbind from the default exchange or from a topic's, since both refuse.
func bindingListing(end field, topic string) listing {
	unbind := buttonField("Unbind", func(b object) string {
		return when(b.text("source") != "" && b.text("source") != topic, address("unbind", "vhost", b.text("vhost"), "source", b.text("source"),
			b.text("destination_type"), b.text("destination"), "key", b.text("properties_key")))
	})
	return listing{
		also:   "source destination destination_type arguments properties_key",
		fields: []field{end, codeField("Routing key", "routing_key"), argumentsField("Arguments", "arguments"), unbind},
	}
}

// bindingsTo lists those that lead to the page's queue or exchange, which may be a partition of a topic.
func (v *visit) bindingsTo(kind, list, topic string) *table {
	t := v.table(bindingListing(exchangeField("From", "source"), topic).within("in", "Bindings to it", "No exchange is bound to it."), list)
	t.Actions = []link{{Label: "Bind to an exchange", Address: address("bind", "vhost", v.vhost(), kind, v.name())}}
	return t
}

// bindingsFrom lists those of the page's exchange, which may be that of a topic.
func (v *visit) bindingsFrom(list, topic string) *table {
	t := v.table(bindingListing(destinationField, topic).within("out", "Bindings from it", "Nothing is bound to it, so it has nowhere to send a message."), list)
	if topic != "" {
		t.Actions = []link{{Label: "Grow the topic", Address: v.about("grow-topic")}}
	} else if v.name() != defaultExchange {
		t.Actions = []link{{Label: "Add a binding", Address: address("bind", "vhost", v.vhost(), "source", v.name())}}
	}
	return t
}

// destination is the queue or the exchange that the address names.
func (v *visit) destination() (kind, name string) {
	kind = cmp.Or(when(v.query.Has(apitypes.Exchange), apitypes.Exchange), apitypes.Queue)
	return kind, v.query.Get(kind)
}

func (v *visit) bindingPath(source, kind, destination string) string {
	return at("bindings", v.vhost(), "e", source, cmp.Or(when(kind == apitypes.Exchange, "e"), "q"), destination)
}

func bind(v *visit) *view {
	givenKind, givenName := v.destination()
	source := nameBox("source", "From the exchange", v.query.Get("source"), v.names(at("exchanges", v.vhost()))...)
	kind := choice("kind", "To a", givenKind, apitypes.Queue, apitypes.Exchange)
	destination := nameBox("destination", "Named", givenName, v.names(at("queues", v.vhost()))...)
	key := &input{Kind: exactInput, Name: "key", Label: "Routing key", Help: "On a topic exchange, * stands for one word and # for any number of them."}
	arguments := argumentsBox("arguments", "Arguments", "x-match = all\nformat = pdf", nil)
	back := address("map", "vhost", v.vhost())
	if givenName != "" {
		back = addressOf(givenKind, v.vhost(), givenName)
	} else if source.Value != "" {
		back = addressOf("exchange", v.vhost(), source.Value)
	}
	return v.offer(form{
		title: "Add a binding", Intro: "Both ends are in the vhost " + quote(v.vhost()) + ".", Button: "Bind", Cancel: back,
		Inputs: []*input{source, kind, destination, key, arguments},
		submit: func() (string, string, error) {
			values, err := arguments.arguments()
			if err != nil {
				return "", "", err
			}
			return back, "Bound " + quote(destination.Value) + " to " + quote(source.Value) + ".",
				v.change(http.MethodPost, v.bindingPath(source.Value, kind.Value, destination.Value), object{"routing_key": key.Value, "arguments": values})
		},
	})
}

func unbind(v *visit) *view {
	source := v.query.Get("source")
	kind, name := v.destination()
	path := at(v.bindingPath(source, kind, name), v.query.Get("key"))
	var b object
	v.read(path, &b)
	return v.confirm(removal{
		verb: "Unbind", done: "Unbound", what: quote(name) + " from " + quote(source), target: path, back: addressOf(kind, v.vhost(), name), hasDryRun: true,
		consequence: "Messages that match only this binding" + when(b.text("routing_key") != "", ", with the key "+quote(b.text("routing_key"))+",") + " will no longer reach this " + kind + ".",
	})
}

// dropActions leaves a table of bindings only to be read.
func (t *table) dropActions() {
	t.Actions, t.Heads = nil, t.Heads[:len(t.Heads)-1]
	for i, row := range t.Rows {
		t.Rows[i] = row[:len(row)-1]
	}
}
