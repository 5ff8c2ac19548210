package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	peekSize = 25
	// A body is cut at the first of these in a list, and at the second on a page of its own.
	shortBody, longBody = 4 << 10, 1 << 20
)

type messagesPage struct {
	apitypes.Page
	Vhost, State, Grep string
	// Offsets says that the messages have them, and Offset is the one to begin at.
	Offsets bool
	Offset  string
	States  []link
	Shown   []message
	// Alone says that the page is about one message.
	Alone bool
	// Kept and Chosen are the values of keptField in the search form, and in the form that chooses messages.
	Kept, Chosen            string
	First, Earlier, Further string
	// Consumers is where to see who holds the messages that the page cannot list.
	Consumers string
	// Transfers are what can be done with the messages: Note is the verb's parameter, and Address
	// does it to all that the search finds.
	Transfers []link
}

type messageState struct {
	state string
	count int
	field
}

func messageStates(q *apitypes.QueueInfo) []messageState {
	f := fieldsOfQueue(q)
	return []messageState{
		{apitypes.Ready, int(q.Ready), f.ready}, {apitypes.Scheduled, int(q.Scheduled), f.scheduled},
		{apitypes.Unacked, int(q.Unacked), f.unacked}, {apitypes.Parked, int(q.Parked), f.parked},
	}
}

// firstState is the first in which a queue has messages.
func firstState(q *apitypes.QueueInfo) string {
	states := messageStates(q)
	return states[max(slices.IndexFunc(states, func(s messageState) bool { return s.count > 0 }), 0)].state
}

func showMessages(v *visit) *view {
	q := find[apitypes.QueueInfo](v, apitypes.Queue, v.queuePath())
	if isUnavailable(q.State) {
		shown := v.queueView("report", q)
		shown.Body = report{Verdict: v.unavailableVerdict(q)}
		return shown
	}
	body, stream := v.peek(v.queuePath(), cmp.Or(v.query.Get("state"), firstState(q))), q.Type == "stream"
	body.States, body.Offsets = v.stateLinks(body, q), stream && body.State == apitypes.Ready
	body.Consumers = address("consumers", "vhost", v.vhost(), "filter", v.name())
	if !stream && body.State != apitypes.Unacked { // which belong to their consumers
		v.offerTransfers(body, "", transfers)
	}
	shown := v.queueView("messages", q)
	shown.Body = body
	return shown
}

// showDelayed has the messages that an x-delayed-message exchange holds.
func showDelayed(v *visit) *view {
	path := v.exchangePath(v.name())
	shown := v.exchangeView("messages", find[apitypes.ExchangeInfo](v, apitypes.Exchange, path))
	body := v.peek(path, apitypes.Scheduled)
	v.offerTransfers(body, apitypes.Exchange, slices.DeleteFunc(slices.Clone(transfers), func(t transfer) bool { return !t.Discards }))
	shown.Body = body
	return shown
}

// fromStart are the changes to a query that lead to the first page of a list in some state.
func fromStart(state string, more ...string) []string {
	return append([]string{"state", state, "after", "", "until", "", "id", ""}, more...)
}

func (v *visit) peek(holder, state string) *messagesPage {
	id, until := v.query.Get("id"), v.query.Get("until")
	body := &messagesPage{Vhost: v.vhost(), State: state, Grep: v.query.Get("grep"), Alone: id != "", Offset: strings.TrimSpace(v.query.Get("offset"))}
	v.read(address("usagi/"+holder+"/messages",
		"state", body.State, "grep", body.Grep, "after", v.query.Get("after"), "until", until, "offset", body.Offset, "id", id,
		"limit", strconv.Itoa(peekSize), "truncate", cmp.Or(when(body.Alone, strconv.Itoa(longBody)), strconv.Itoa(shortBody))), &body.Page)
	search := apitypes.NewSearch(body.Grep)
	for _, m := range body.Messages {
		shown := markMessage(m, search)
		shown.Address = address(v.path, "vhost", v.vhost(), "name", v.name(), "grep", body.Grep, "id", m.ID)
		if h := m.Holder; h != nil && h.Connection != "" {
			channel := apitypes.ClientIdentity{Name: apitypes.ChannelName(h.Connection, h.Channel), User: h.User}
			shown.HeldBy = v.channelCell(channel, cmp.Or(h.Client, apitypes.PeerOf(h.Connection)), h.Channel, v.vhost())
		}
		body.Shown = append(body.Shown, shown)
		if body.Alone {
			body.State = m.State
		}
	}
	body.Kept = v.kept(fromStart(body.State)...)
	if body.Previous != "" {
		body.First, body.Earlier = v.here(fromStart(body.State, "offset", "")...), v.here(fromStart(body.State, "offset", "", "until", body.Previous)...)
	}
	body.Further = when(body.Next != "", v.here(fromStart(body.State, "offset", "", "after", body.Next)...))
	return body
}

// stateLinks leaves out a state that few queues have, unless this one has messages in it.
func (v *visit) stateLinks(body *messagesPage, q *apitypes.QueueInfo) (links []link) {
	for _, s := range messageStates(q) {
		if s.state != apitypes.Parked || s.state == body.State || q.Parked > 0 {
			links = append(links, link{Label: s.label, Note: s.cell().Text, Current: s.state == body.State, Address: v.here(fromStart(s.state, "offset", "")...)})
		}
	}
	return links
}

// offerTransfers adds links to the transfers that the user may do. Each leads back to this list, with its search and its
// position.
func (v *visit) offerTransfers(body *messagesPage, kind string, offered []transfer) {
	common := []string{"vhost", v.vhost(), "name", v.name(), "kind", kind, "back", v.kept("state", body.State, "id", "")}
	body.Chosen = withParameters(nil, common).Encode()
	for _, t := range offered {
		all := address("transfer", slices.Concat(common, []string{"do", t.route, "state", body.State, "grep", body.Grep, "all", "true"})...)
		if v.mayOpen(all) {
			body.Transfers = append(body.Transfers, link{Label: t.Verb, Note: t.route, Class: when(t.Discards, "wary"), Address: all})
		}
	}
}
