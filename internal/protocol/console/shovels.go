package console

import (
	"cmp"
	"net/http"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// watcher stands for either of the tags that may see shovels.
const watcher = policymaker + " or " + monitoring

// endField shows what a shovel reads or writes, over the broker that has it.
func endField(label, prefix string) field {
	return field{label, prefix + "uri", "wide", func(s object) cell {
		what := cmp.Or(s.text(prefix+"queue"), "as published")
		if s[prefix+"exchange"] != nil {
			what = "exchange " + exchangeName(s.text(prefix+"exchange"))
		}
		if key := s.text(prefix + "exchange_key"); key != "" && s[prefix+"queue"] == nil {
			what += ", key " + key
		}
		return cell{Text: what, Note: s.text(prefix + "uri")}
	}}
}

// shovelState has the last error beneath it.
func shovelState(s object) cell {
	state := mark{s.text("state"), ""}
	switch hindrance := s.text("blocked_status"); {
	case state.Text == apitypes.ShovelTerminated:
		state.Tone = "critical"
	case hindrance == apitypes.ShovelRunning:
		state.Tone = "good"
	case hindrance != "":
		state = mark{"held up", "warning"}
	}
	c := cell{Marks: []mark{state}, Badges: []string{}, Note: s.text("last_error")}
	if at := int64(s.number("last_error_at")); at != 0 && s.text("reason") == "" {
		c.Note = "Last error, " + formatAgo(at) + ": " + c.Note
	}
	return c
}

func forwarded(s object) cell {
	rate := s.number("forwarded_details.rate")
	return cell{Text: formatRate(rate), Note: formatCount(s.number("forwarded")) + " in all", Faint: rate == 0}
}

func backlog(s object) cell {
	if s["backlog"] == nil {
		return cell{Text: "unknown", Hint: "Its source does not answer, or is a stream of another broker’s.", Faint: true}
	}
	shown := countField("", "backlog").show(s)
	if dropped := s.number("backlog_dropped"); dropped > 0 {
		shown.Note, shown.Class, shown.Faint = formatCount(dropped)+" dropped", "critical", false
	}
	return shown
}

func listShovels(v *visit) *view {
	to := func(page string) func(object) string {
		return func(s object) string { return addressOf(page, s.text("vhost"), s.text("name")) }
	}
	l := listing{
		noun: "shovels", empty: "There are no shovels. A shovel moves messages from a queue or an exchange to another, on any broker.", pairs: []string{"backlog", "true"},
		also: "node backlog_dropped forwarded blocked_status reason last_error last_error_at src_queue src_exchange src_exchange_key dest_queue dest_exchange dest_exchange_key",
		fields: []field{
			{"Name", "name", "name", func(s object) cell {
				return cell{Text: s.text("name"), Note: when(v.clustered && s.text("node") != "", "on "+s.text("node"))}
			}},
			{"State", "state", "state", shovelState}, endField("From", "src_"), endField("To", "dest_"),
			{"Backlog", "backlog", "number", backlog}, {"Forwarded", "forwarded_details.rate", "number", forwarded},
			buttonField("Edit", to("shovel")), buttonField("Restart", to("restart-shovel")), buttonField("Delete", to("delete-shovel")),
		},
	}
	return listView("Shovels", v.table(v.acrossVhosts(l, "vhost"), v.scoped("shovels")),
		link{Label: "Add a shovel", Address: address("shovel", "vhost", v.scope()), Class: "primary"})
}

func restartShovel(v *visit) *view {
	path, back := at("shovels/vhost", v.vhost(), v.name()), address("shovels", "vhost", v.scope())
	v.find("shovel", path)
	return v.offer(form{
		title: "Restart the shovel " + quote(v.name()) + "?", Intro: "It connects again, and goes on from where it was.", Button: "Restart", Cancel: back,
		submit: func() (string, string, error) {
			return back, "Restarted the shovel " + quote(v.name()) + ".", v.change(http.MethodDelete, path+"/restart", nil)
		},
	})
}

func deleteShovel(v *visit) *view {
	path := at("shovels/vhost", v.vhost(), v.name())
	v.find("shovel", path)
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the shovel " + quote(v.name()), target: path, back: address("shovels", "vhost", v.scope()), hasDryRun: true,
	})
}
