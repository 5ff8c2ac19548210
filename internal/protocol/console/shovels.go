package console

import (
	"cmp"
	"net/http"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// shovelViewer stands for either of the tags that may see shovels.
const shovelViewer = policymaker + " or " + monitoring

// endField shows what a shovel reads or writes, above the broker that has it.
func endField(label string, uri, queue, topic *string, exchange, key **string) field {
	return field{label, uri, "wide", func() cell {
		what := cmp.Or(*queue, "as published")
		if *topic != "" {
			what = "topic " + *topic
		}
		if *exchange != nil {
			what = "exchange " + exchangeName(**exchange)
		}
		if valueOf(*key) != "" && *queue == "" {
			what += ", key " + **key
		}
		return cell{Text: what, Note: *uri}
	}}
}

// shovelState has the last error beneath it.
func shovelState(s *apitypes.ShovelInfo) cell {
	state := mark{s.State, ""}
	switch {
	case s.State == apitypes.ShovelTerminated:
		state.Tone = "critical"
	case s.Blocked == apitypes.ShovelRunning:
		state.Tone = "good"
	case s.Blocked != "":
		state = mark{"held up", "warning"}
	}
	c := cell{Marks: []mark{state}, Badges: []string{}, Note: s.LastError}
	if s.LastErrorAt != 0 && s.Reason == "" {
		c.Note = "Last error, " + formatAgo(s.LastErrorAt) + ": " + c.Note
	}
	return c
}

func shovelBacklog(s *apitypes.ShovelInfo) cell {
	if s.Backlog == nil {
		return cell{Text: "unknown", Hint: "Its source does not answer, or is a stream of RabbitMQ’s.", Faint: true}
	}
	shown := countField("", s.Backlog).show()
	if s.BacklogDropped > 0 {
		shown.Note, shown.Class, shown.Faint = formatCount(float64(s.BacklogDropped))+" dropped", "critical", false
	}
	return shown
}

func listShovels(v *visit) *view {
	s := new(apitypes.ShovelInfo)
	to := func(page string) func() string {
		return func() string { return addressOf(page, s.Vhost, s.Name) }
	}
	l := listing[apitypes.ShovelInfo]{
		row: s, noun: "shovels", empty: "There are no shovels. A shovel moves messages from a queue or an exchange to another, on any broker, or copies a topic.", pairs: []string{"backlog", "true"},
		also: []any{
			&s.Node, &s.BacklogDropped, &s.Forwarded, &s.Blocked, &s.Reason, &s.LastError, &s.LastErrorAt,
			&s.SourceQueue, &s.SourceExchange, &s.SourceKey, &s.DestinationQueue, &s.DestinationExchange, &s.DestinationKey,
			&s.SourceTopic, &s.DestinationTopic,
		},
		fields: []field{
			{"Name", &s.Name, "name", func() cell { return cell{Text: s.Name, Note: when(v.clustered && s.Node != "", "on "+s.Node)} }},
			{"State", &s.State, "state", func() cell { return shovelState(s) }},
			endField("From", &s.SourceURI, &s.SourceQueue, &s.SourceTopic, &s.SourceExchange, &s.SourceKey),
			endField("To", &s.DestinationURI, &s.DestinationQueue, &s.DestinationTopic, &s.DestinationExchange, &s.DestinationKey),
			{"Backlog", &s.Backlog, "number", func() cell { return shovelBacklog(s) }},
			rateField("Forwarded", &s.ForwardedDetails).amended(func(c *cell) { c.Note = formatCount(float64(s.Forwarded)) + " in all" }),
			buttonField("Edit", to("shovel")), buttonField("Restart", to("restart-shovel")), buttonField("Delete", to("delete-shovel")),
		},
	}
	return listView("Shovels", l.acrossVhosts(v, &s.Vhost).read(v, v.scoped("shovels")),
		link{Label: "Add a shovel", Address: address("shovel", "vhost", v.scope()), Class: "primary"})
}

func restartShovel(v *visit) *view {
	path, back := apiPath("shovels/vhost", v.vhost(), v.name()), address("shovels", "vhost", v.scope())
	find[apitypes.ShovelInfo](v, "shovel", path)
	return v.showForm(form{
		title: "Restart the shovel " + quote(v.name()) + "?", Intro: "It connects again, and goes on from where it was.", Button: "Restart", Cancel: back,
		submit: func() (string, string, error) {
			return back, "Restarted the shovel " + quote(v.name()) + ".", v.change(http.MethodDelete, path+"/restart", nil)
		},
	})
}

func deleteShovel(v *visit) *view {
	path := apiPath("shovels/vhost", v.vhost(), v.name())
	find[apitypes.ShovelInfo](v, "shovel", path)
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the shovel " + quote(v.name()), target: path, back: address("shovels", "vhost", v.scope()), hasDryRun: true,
	})
}
