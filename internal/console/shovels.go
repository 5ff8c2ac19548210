package console

import (
	"cmp"
	"net/http"

	"github.com/usagi-mq/usagi/internal/answer"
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

func shovelState(s object) cell {
	state := mark{s.text("state"), ""}
	switch hindrance := s.text("blocked_status"); {
	case state.Text == answer.ShovelTerminated:
		state.Tone = "critical"
	case hindrance == answer.ShovelRunning:
		state.Tone = "good"
	case hindrance != "":
		state = mark{"held up", "warning"}
	}
	return cell{Marks: []mark{state}, Badges: []string{}}
}

func forwarded(s object) cell {
	rate := s.number("forwarded_details.rate")
	return cell{Text: formatRate(rate), Note: formatCount(s.number("forwarded")) + " in all", Faint: rate == 0}
}

func lastError(s object) cell {
	c := cell{Text: s.text("last_error"), Faint: s.text("reason") == ""}
	if at := int64(s.number("last_error_at")); at != 0 {
		c.Note, c.Hint = formatAgo(at), formatTime(at)
	}
	return c
}

func listShovels(v *visit) *view {
	to := func(page string) func(object) string {
		return func(s object) string {
			return when(v.has(policymaker), address(page, "vhost", s.text("vhost"), "name", s.text("name")))
		}
	}
	l := listing{
		noun: "shovels", empty: "There are no shovels. A shovel moves messages to another broker: define one with 'usagi ctl set_parameter shovel'.",
		also: "forwarded blocked_status reason last_error_at src_queue src_exchange src_exchange_key dest_queue dest_exchange dest_exchange_key",
		fields: []field{
			{"Name", "name", "name", textField("", "name").show}, {"State", "state", "", shovelState}, endField("From", "src_"), endField("To", "dest_"),
			{"Forwarded", "forwarded_details.rate", "number", forwarded},
			{"Last error", "last_error", "wide", lastError}, buttonField("Restart", to("restart-shovel")), buttonField("Delete", to("delete-shovel")),
		},
	}
	return listView("Shovels", v.table(v.acrossVhosts(v.acrossNodes(l), "vhost"), v.scoped("shovels")))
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
	consequence := "What it has not moved stays in its source. Its place in a stream is forgotten."
	if v.find("shovel", path)["src_exchange"] != nil {
		consequence = "What it has taken from its exchange, and not yet moved, is dropped."
	}
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the shovel " + quote(v.name()), target: path, back: address("shovels", "vhost", v.scope()),
		consequence: consequence,
	})
}
