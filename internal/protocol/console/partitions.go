package console

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// showTopic has a topic's groups and partitions, and how far one chosen group has come in each.
func showTopic(v *visit) *view {
	t := v.findTopic()
	totals := object{
		"partitions": numeral(t.Partitions), "messages": numeral(t.Messages), "bytes": numeral(t.Bytes), "groups": numeral(len(t.Groups)),
		"unavailable_partitions": numeral(t.Unavailable),
	}
	tiles := []field{partitionsField, messagesField, sizeField}
	if !t.GroupsWithheld {
		tiles = append(tiles, countField("Groups", "groups"))
	}
	body := report{Tiles: cellsOf(totals, tiles...), Tables: []*table{v.groupsOf(t), v.partitionsOf(t)}}
	if len(t.Details) > 0 {
		body.Panels = v.retentionPanels(t.Details[0].Stream)
	}
	shown := &view{template: "report", Kind: "Topic in the vhost " + v.vhost(), Title: v.name(), Live: true, Body: body}
	kind := apitypes.Exchange
	if t.Plain {
		kind, shown.Lead = apitypes.Queue, "A plain stream, which is a topic of one partition."
		shown.Tabs = []link{{Label: "Stream", Address: v.about("queue")}}
		shown.Actions = []link{{Label: "Publish", Address: address("publish", "vhost", v.vhost(), "key", v.name())}}
	} else {
		shown.Tabs = []link{{Label: "Exchange", Address: v.about("exchange")}}
		shown.Actions = []link{
			{Label: "Publish", Address: address("publish", "vhost", v.vhost(), "exchange", v.name())}, {Label: "Grow", Address: v.about("grow-topic")},
		}
	}
	shown.Lead = strings.TrimSpace(shown.Lead + " " + t.HiddenFromKafka)
	shown.Tabs = slices.Concat([]link{{Label: "Summary", Address: v.about("topic"), Current: true}}, shown.Tabs,
		[]link{{Label: "Map", Address: address("map", "vhost", v.vhost(), kind, v.name())}})
	shown.Actions = append(shown.Actions, link{Label: "Delete", Address: v.about("delete-topic"), Class: "wary"})
	return shown
}

// numeral is a number as an object has it.
func numeral[N int | int64 | uint64](n N) json.Number { return json.Number(fmt.Sprint(n)) }

// offsetField has no commas, so that an offset can be copied into a command.
func offsetField(label, member string) field {
	f := textField(label, member)
	f.class = "number"
	return f
}

func (v *visit) groupsOf(t apitypes.Topic) *table {
	var groups []object
	for _, g := range t.Groups {
		groups = append(groups, object{
			"name": g.Name, "lag": numeral(g.Lag), "lag_without_offset": numeral(g.LagWithoutOffset),
			"partitions": numeral(len(g.Offsets)), "committed_at": numeral(g.Committed),
		})
	}
	name := textField("Group", "name").linked(func(g object) string { return v.here("group", g.text("name"), "part_sort", "-lag", "part_page", "") })
	name.class = "name"
	known := numberField("Has offsets in", "partitions", func(n float64) string { return formatCount(n) + " of " + english.Plural(t.Partitions, "partition", "") })
	lag := field{"Lag", "lag", "number", func(g object) cell {
		c := countField("", "lag").show(g)
		c.Note = when(g.count("lag_without_offset") > 0, formatCount(g.number("lag_without_offset"))+" where it has no offset")
		return c
	}}
	empty := "No group of Kafka consumers has committed an offset here."
	if t.GroupsWithheld {
		empty = "Its groups are shown only to a user with read permission on the topic."
	}
	shown := v.tableOf(listing{fields: []field{name, lag, known, ageField("Since last commit", "committed_at")}}.
		within("group", "Groups", empty), groups)
	if !t.GroupsWithheld && (t.Unavailable > 0 || t.GroupsIncomplete) {
		shown.Empty, shown.Gaps = "There are no groups that you can see.", "Not examined: the offsets and the lag in partitions whose leader did not answer."
	}
	return shown
}

func (v *visit) partitionsOf(t apitypes.Topic) *table {
	toMessages := func(p object, offset string) string {
		return address("messages", "vhost", v.vhost(), "name", p.text("stream"), "offset", offset)
	}
	stream := linkField("Partition", "stream", "queue")
	stream.member = "partition" // by its name, the tenth would come before the second
	l := listing{fields: []field{
		markedAway(stream), figureOf(offsetField("First offset", "first")), figureOf(offsetField("Next offset", "next")),
		figureOf(messagesField.linked(func(p object) string { return toMessages(p, "") })), figureOf(sizeField),
	}}.within("part", "Partitions", "No stream is bound to its exchange. Grow it to give it some.")

	offsets := map[int]apitypes.Offset{}
	chosen := slices.IndexFunc(t.Groups, func(g apitypes.Group) bool { return v.query.Has("group") && g.Name == v.query.Get("group") })
	if chosen >= 0 {
		for _, o := range t.Groups[chosen].Offsets {
			offsets[o.Partition] = o
		}
		lag := field{"Lag", "lag", "number", func(p object) cell {
			if p["lag"] == nil {
				return cell{}
			}
			return countField("", "lag").show(p)
		}}
		l.title += ", as read by " + quote(t.Groups[chosen].Name)
		l.fields = append(l.fields, offsetField("Group’s offset", "offset"),
			lag.linked(func(p object) string { return when(p.number("lag") > 0, toMessages(p, p.text("offset"))) }))
	}
	partitions := make([]object, len(t.Details))
	for i, p := range t.Details {
		partitions[i] = object{
			"vhost": t.Vhost, "partition": numeral(p.Partition), "stream": p.Stream, "state": when(p.Unavailable, "down"),
			"first": numeral(p.First), "next": numeral(p.Next), "messages": numeral(p.Messages()), "bytes": numeral(p.Bytes),
		}
		if o, committed := offsets[p.Partition]; committed {
			partitions[i]["offset"], partitions[i]["lag"] = numeral(o.Offset), numeral(o.Lag)
		} else if chosen >= 0 && !p.Unavailable && !t.GroupsIncomplete {
			partitions[i]["lag"] = numeral(p.Messages())
		}
	}
	shown := v.tableOf(l, partitions)
	if chosen >= 0 {
		shown.Actions = []link{{Label: "Without the group", Address: v.here("group", "", "part_sort", "", "part_page", "")}}
	}
	return shown
}

// retentionPanels take one stream for all, since a topic's are declared alike.
func (v *visit) retentionPanels(stream string) []panel {
	q := v.lookUp(address(at("queues", v.vhost(), stream), "columns", "arguments,policy,operator_policy,effective_policy_definition"))
	arguments := q.inner("arguments")
	delete(arguments, "x-queue-type")
	policy := v.policyPanel(q, q.inner("effective_policy_definition"))
	policy.Title += " of " + quote(stream)
	return []panel{{Title: "Retention, as declared", Empty: "No limit: every message stays, unless a policy says otherwise.", Facts: entriesOf(arguments)}, policy}
}
