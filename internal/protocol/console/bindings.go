package console

import (
	"cmp"
	"net/http"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func sourceField(b *apitypes.BindingInfo) field { return exchangeField("From", &b.Vhost, &b.Source) }

func destinationField(b *apitypes.BindingInfo) field {
	return field{"To", &b.Destination, "name", func() cell {
		c := linkCell(b.DestinationType, b.Vhost, b.Destination)
		if b.DestinationType == apitypes.Exchange {
			c.Badges = []string{apitypes.Exchange}
		}
		return c
	}}
}

// bindingListing does not offer to unbind from the default exchange or from a topic's, since both refuse.
func bindingListing(otherEnd func(*apitypes.BindingInfo) field, topic string) listing[apitypes.BindingInfo] {
	b := new(apitypes.BindingInfo)
	unbind := buttonField("Unbind", func() string {
		return when(b.Source != "" && b.Source != topic, address("unbind", "vhost", b.Vhost, "source", b.Source, b.DestinationType, b.Destination, "key", b.PropertiesKey))
	})
	return listing[apitypes.BindingInfo]{
		row: b, also: []any{&b.Source, &b.Destination, &b.DestinationType, &b.Arguments, &b.PropertiesKey},
		fields: []field{otherEnd(b), codeField("Routing key", &b.Key), argumentsField("Arguments", &b.Arguments), unbind},
	}
}

// bindingsTo lists those that lead to the page's queue or exchange, which may be a partition of a topic.
func (v *visit) bindingsTo(kind, list, topic string) *table {
	t := bindingListing(sourceField, topic).within("in", "Bindings to it", "No exchange is bound to it.").read(v, list)
	t.Actions = []link{{Label: "Bind to an exchange", Address: address("bind", "vhost", v.vhost(), kind, v.name())}}
	return t
}

// bindingsFrom lists those of the page's exchange, which may be that of a topic.
func (v *visit) bindingsFrom(list, topic string) *table {
	t := bindingListing(destinationField, topic).within("out", "Bindings from it", "Nothing is bound to it, so it has nowhere to send a message.").read(v, list)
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
	return apiPath("bindings", v.vhost(), "e", source, cmp.Or(when(kind == apitypes.Exchange, "e"), "q"), destination)
}

func bind(v *visit) *view {
	givenKind, givenName := v.destination()
	source := nameBox("source", "From the exchange", v.query.Get("source"), v.names(apiPath("exchanges", v.vhost()))...)
	kind := choice("kind", "To a", givenKind, apitypes.Queue, apitypes.Exchange)
	destination := nameBox("destination", "Named", givenName, v.names(apiPath("queues", v.vhost()))...)
	key := &input{Kind: exactInput, Name: "key", Label: "Routing key", Help: "On a topic exchange, * stands for one word and # for any number of them."}
	arguments := argumentsBox("arguments", "Arguments", "x-match = all\nformat = pdf", nil)
	back := address("map", "vhost", v.vhost())
	if givenName != "" {
		back = addressOf(givenKind, v.vhost(), givenName)
	} else if source.Value != "" {
		back = addressOf("exchange", v.vhost(), source.Value)
	}
	return v.showForm(form{
		title: "Add a binding", Intro: "Both ends are in the vhost " + quote(v.vhost()) + ".", Button: "Bind", Cancel: back,
		Inputs: []*input{source, kind, destination, key, arguments},
		submit: func() (string, string, error) {
			values, err := arguments.arguments()
			if err != nil {
				return "", "", err
			}
			return back, "Bound " + quote(destination.Value) + " to " + quote(source.Value) + ".",
				v.change(http.MethodPost, v.bindingPath(source.Value, kind.Value, destination.Value), jsonBody{"routing_key": key.Value, "arguments": values})
		},
	})
}

func unbind(v *visit) *view {
	source := v.query.Get("source")
	kind, name := v.destination()
	path := apiPath(v.bindingPath(source, kind, name), v.query.Get("key"))
	var b apitypes.BindingInfo
	v.read(path, &b)
	return v.confirm(removal{
		verb: "Unbind", done: "Unbound", what: quote(name) + " from " + quote(source), target: path, back: addressOf(kind, v.vhost(), name), hasDryRun: true,
		consequence: "Messages that match only this binding" + when(b.Key != "", ", with the key "+quote(b.Key)+",") + " will no longer reach this " + kind + ".",
	})
}

// dropActions makes a table of bindings read-only.
func (t *table) dropActions() {
	t.Actions, t.Heads = nil, t.Heads[:len(t.Heads)-1]
	for i, row := range t.Rows {
		t.Rows[i] = row[:len(row)-1]
	}
}
