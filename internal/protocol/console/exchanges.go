package console

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func exchangeField(label string, vhost, name *string) field {
	return field{label, name, "name", func() cell { return linkCell("exchange", *vhost, exchangeName(*name)) }}
}

func dependentListing() listing[apitypes.Dependent] {
	d := new(apitypes.Dependent)
	return listing[apitypes.Dependent]{row: d, also: []any{&d.Kind}, fields: []field{
		{"Name", &d.Name, "name", func() cell { return linkCell(d.Kind, d.Vhost, d.Name) }},
		textField("Has it as its", &d.As), policyField(&d.Vhost, &d.Policy, nil),
	}}
}

func listExchanges(v *visit) *view {
	x := new(apitypes.ExchangeInfo)
	l := listing[apitypes.ExchangeInfo]{
		row: x, noun: "exchanges", empty: "There is no vhost in which you have permissions.",
		also: []any{&x.Durable, &x.AutoDelete, &x.Internal}, filterBy: []any{&x.Name, &x.Policy},
		fields: []field{
			exchangeField("Name", &x.Vhost, &x.Name).badged(func() []string { return append(lifetimeBadges(x.Durable, x.AutoDelete), when(x.Internal, "internal")) }),
			textField("Type", &x.Type).linked(func() string { return when(x.Type == partitionedType, addressOf("topic", x.Vhost, x.Name)) }),
			policyField(&x.Vhost, &x.Policy, nil), rateField("In", &x.Stats.InDetails), rateField("Out", &x.Stats.OutDetails),
		},
	}
	return listGoverned(v, "Exchanges", l.acrossVhosts(v, &x.Vhost),
		link{Label: "Declare an exchange", Address: address("declare-exchange", "vhost", v.scope()), Class: "primary"})
}

func (v *visit) exchangePath(name string) string { return apiPath("exchanges", v.vhost(), name) }

// exchangeView has the heading that an exchange's pages share.
func (v *visit) exchangeView(template string, x *apitypes.ExchangeInfo) *view {
	from := func(page string) string { return address(page, "vhost", v.vhost(), "exchange", v.name()) }
	shown := &view{
		template: template, Kind: "Exchange in the vhost " + v.vhost(), Title: v.name(),
		Tabs: []link{{Label: "Summary", Address: v.about("exchange"), Current: v.path == "exchange"}},
	}
	if !x.Internal {
		shown.Actions = []link{{Label: "Publish", Address: from("publish")}}
	}
	if x.Delayed != nil {
		shown.Tabs = append(shown.Tabs, link{Label: "Messages", Address: v.about("delayed"), Current: v.path == "delayed", Note: formatCount(float64(*x.Delayed))})
	}
	shown.Tabs = append(shown.Tabs, link{Label: "Explain", Address: from("explain")}, link{Label: "Map", Address: from("map")})
	if x.Type == partitionedType {
		shown.Lead = "The exchange of a topic. It picks a partition by the routing key. Kafka’s producers pick their own, and are not counted here."
		shown.Tabs = append(shown.Tabs, link{Label: "Topic", Address: v.about("topic")})
	}
	if v.name() == defaultExchange {
		shown.Lead = "The exchange with no name. It sends a message to the queue that its routing key names."
	} else if !strings.HasPrefix(v.name(), "amq.") { // those come with the vhost
		shown.Actions = append(shown.Actions, link{Label: "Delete", Address: v.about("delete-exchange"), Class: "wary"})
	}
	return shown
}

func showExchange(v *visit) *view {
	path := v.exchangePath(v.name())
	x := find[apitypes.ExchangeInfo](v, apitypes.Exchange, v.withHistory(path))
	topic := when(x.Type == partitionedType, v.name())
	facts := cellsOf(textField("Type", &x.Type), flagField("Durable", &x.Durable), flagField("Auto-delete", &x.AutoDelete), flagField("Internal", &x.Internal))
	rates := plot{"Message rates", formatRate, true, []figure{{"In", x.Stats.In, x.Stats.InDetails}, {"Out", x.Stats.Out, x.Stats.OutDetails}}}
	body := report{
		Verdict: v.findingsAbout(apitypes.Exchange), Charts: v.charts(rates), Tables: []*table{v.bindingsFrom(path+"/bindings/source", topic)},
		Panels: []panel{
			{Title: "Declared as", Facts: append(facts, entriesOf(x.Arguments)...)},
			v.policyPanel(x.Policy, "", v.definitionOf(x.Policy)), v.dropsPanel(apitypes.Exchange),
		},
	}
	if v.name() != defaultExchange {
		body.Tables = append(body.Tables, v.bindingsTo(apitypes.Exchange, path+"/bindings/destination", ""))
	}
	if dependents := dependentListing().within("dependents", "What falls back on it", "").read(v, "usagi/"+path+"/dependents"); dependents.Rows != nil {
		body.Tables = append(body.Tables, dependents)
	}
	shown := v.exchangeView("report", x)
	shown.Live, shown.Body = true, body
	return shown
}

// declareExchange leaves a topic's to createTopic, since one with no streams drops every message.
func declareExchange(v *visit) *view {
	create := address("create-topic", "vhost", v.scope())
	if v.query.Get("type") == partitionedType {
		return v.redirect(create)
	}
	var summary apitypes.Overview
	v.read(address("overview", "columns", apitypes.Paths(&summary, &summary.ExchangeTypes)[0]), &summary)
	var types []string
	for _, t := range summary.ExchangeTypes {
		if t.Enabled && t.Name != partitionedType {
			types = append(types, t.Name)
		}
	}
	vhost, name, kind := v.vhostChoice(), nameBox("name", "Name", ""), choice("type", "Type", cmp.Or(v.query.Get("type"), "topic"), types...)
	kind.Help = "direct matches the whole routing key, topic matches patterns of its words, and fanout sends everything to everyone."
	durable := checkbox("durable", "Durable", "It outlives a restart.", true)
	autoDelete := checkbox("auto_delete", "Auto-delete", "It is deleted with its last binding.", false)
	internal := checkbox("internal", "Internal", "Only other exchanges can send to it.", false)
	arguments := argumentsBox("arguments", "Arguments", "alternate-exchange = unrouted", nil)
	shown := v.showForm(form{
		title: "Declare an exchange", Button: "Declare", Cancel: address("exchanges", "vhost", v.scope()),
		Inputs: []*input{vhost, name, kind, durable, autoDelete, internal, arguments},
		submit: func() (string, string, error) {
			values, err := arguments.arguments()
			if err != nil {
				return "", "", err
			}
			return addressOf("exchange", vhost.Value, name.Value), "Declared the exchange " + quote(name.Value) + ".", v.change(
				http.MethodPut, apiPath("exchanges", vhost.Value, name.Value),
				jsonBody{"type": kind.Value, "durable": durable.checked(), "auto_delete": autoDelete.checked(), "internal": internal.checked(), "arguments": values})
		},
	})
	if shown != nil {
		shown.Lead = "An exchange only routes, even one of the type topic. For a log in partitions, as in Kafka, create a topic instead."
		shown.Actions = []link{{Label: "Create a topic", Address: create}}
	}
	return shown
}

func deleteExchange(v *visit) *view {
	path := v.exchangePath(v.name())
	x := find[apitypes.ExchangeInfo](v, apitypes.Exchange, path)
	bindings := v.countOf(path+"/bindings/source") + v.countOf(path+"/bindings/destination")
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the exchange " + quote(v.name()), target: path, hasDryRun: true,
		back: v.about("exchange"), next: address("exchanges", "vhost", v.scope()),
		consequence: "This removes " + english.Plural(bindings, "binding", "") +
			". Messages that have reached a queue stay there. Whoever publishes to it afterwards loses their channel." +
			when(x.Type == partitionedType, " It also ends the topic: Kafka’s clients no longer find it, and its partitions stay as plain streams."),
	})
}
