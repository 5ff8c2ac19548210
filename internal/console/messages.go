package console

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/answer"
)

const (
	peekSize = 25
	// A body is cut at the first of these in a list, and at the second on a page of its own.
	shortBody, longBody = 4 << 10, 1 << 20
)

type messagesPage struct {
	answer.Page
	Vhost, State, Grep string
	Stream             bool
	Offset             string
	States             []link
	Shown              []message
	// Alone says that the page is about one message.
	Alone bool
	// Kept and Chosen are the keptField of the search, and of the form that chooses messages.
	Kept, Chosen   string
	First, Further string
	// Transfers are what can be done with the messages: Note is the verb's parameter, and Address
	// does it to all that the search finds.
	Transfers []link
}

type message struct {
	answer.Message
	Text, Form string
	Address    string
}

func showMessages(v *visit) *view {
	q := v.find(answer.Queue, v.queuePath())
	if isAway(q) {
		shown := v.queueView("report", q)
		shown.Body = report{Verdict: v.awayVerdict(q)}
		return shown
	}
	body := v.peek(v.queuePath(), cmp.Or(v.query.Get("state"), answer.Ready))
	if body.Stream = q.text("type") == "stream"; !body.Stream {
		v.offerStates(body, q)
	}
	shown := v.queueView("messages", q)
	shown.Body = body
	return shown
}

// showDelayed has the messages that an x-delayed-message exchange holds.
func showDelayed(v *visit) *view {
	path := v.exchangePath(v.name())
	shown := v.exchangeView("messages", v.find(answer.Exchange, path))
	shown.Body = v.peek(path, answer.Scheduled)
	return shown
}

func (v *visit) peek(holder, state string) *messagesPage {
	id := v.query.Get("id")
	body := &messagesPage{
		Vhost: v.vhost(), State: state, Grep: v.query.Get("grep"), Alone: id != "", Offset: strings.TrimSpace(v.query.Get("offset")),
		Kept: v.kept("after", "", "id", ""), Chosen: changed(nil, []string{"vhost", v.vhost(), "name", v.name()}).Encode(),
	}
	v.read(address("usagi/"+holder+"/messages",
		"state", body.State, "grep", body.Grep, "after", v.query.Get("after"), "offset", body.Offset, "id", id,
		"limit", strconv.Itoa(peekSize), "truncate", cmp.Or(when(body.Alone, strconv.Itoa(longBody)), strconv.Itoa(shortBody))), &body.Page)
	for _, m := range body.Messages {
		text, form := m.Body()
		body.Shown = append(body.Shown, message{m, text, form, address(v.path, "vhost", v.vhost(), "name", v.name(), "id", m.ID)})
		if body.Alone {
			body.State = m.State
		}
	}
	body.First = when(v.query.Has("after"), v.here("after", ""))
	body.Further = when(body.Next != "" && !body.Alone, v.here("after", body.Next, "offset", ""))
	return body
}

func (v *visit) offerStates(body *messagesPage, q object) {
	for _, s := range []struct {
		state string
		field
	}{{answer.Ready, readyField}, {answer.Scheduled, scheduledField}, {answer.Unacked, unackedField}, {answer.Parked, parkedField}} {
		if s.state == answer.Parked && s.state != body.State && q.count("messages_parked") == 0 {
			continue
		}
		body.States = append(body.States, link{
			Label: s.label, Note: s.of(q).Text, Current: s.state == body.State, Address: v.here("state", s.state, "after", "", "id", ""),
		})
	}
	if body.State == answer.Unacked { // they are their consumers'
		return
	}
	for _, t := range transfers {
		body.Transfers = append(body.Transfers, link{Label: t.Verb, Note: t.route, Class: when(t.Discards, "wary"), Address: address("transfer",
			"vhost", v.vhost(), "name", v.name(), "do", t.route, "state", body.State, "grep", body.Grep, "all", "true")})
	}
}
