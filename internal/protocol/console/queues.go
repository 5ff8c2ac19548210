package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const noQueues = "There are no queues yet. An application declares its own, or you can declare one here."

var (
	queueTypes = []string{"classic", "quorum", "stream"}

	readyField     = figureOf(countField("Ready", "messages_ready"))
	unackedField   = figureOf(countField("Unacked", "messages_unacknowledged"))
	scheduledField = figureOf(countField("Scheduled", "messages_delayed"))
	parkedField    = figureOf(countField("Parked", "messages_parked"))
	consumersField = figureOf(countField("Consumers", "consumers"))
	oldestField    = ageField("Oldest", "oldest_ready_at")

	queueListing = listing{
		noun: "queues", empty: noQueues, also: "messages_parked type durable exclusive auto_delete topic state", pairs: []string{"oldest", "true"},
		fields: []field{
			markedAway(linkField("Name", "name", "queue").badged(func(q object) []string {
				kind := cmp.Or(when(partitionOf(q) != "", "partition"), when(q.text("type") != "classic", q.text("type")))
				parked := when(q.count("messages_parked") > 0, parkedField.of(q).Text+" parked")
				return append([]string{kind, parked}, lifetimeBadges(q)...)
			})),
			readyField, unackedField, scheduledField, consumersField, oldestField,
			figureOf(rateField("In", "publish")), figureOf(rateField("Out", "deliver_get")),
		},
	}
)

// lifetimeBadges mark a queue or an exchange that may vanish.
func lifetimeBadges(o object) []string {
	if o.flag("exclusive") {
		return []string{"exclusive"}
	}
	return []string{when(!o.flag("durable"), "not durable"), when(o.flag("auto_delete"), "auto-delete")}
}

// partitionOf names a stream's topic, unless the stream is all of it.
func partitionOf(q object) string { return when(q.text("topic") != q.text("name"), q.text("topic")) }

func listQueues(v *visit) *view {
	l := queueListing
	l.fields, l.also = append(slices.Clone(l.fields), policyField), l.also+" operator_policy"
	return v.listGoverned("Queues", v.acrossVhosts(v.acrossNodes(l), "vhost"),
		link{Label: "Declare a queue", Address: address("declare-queue", "vhost", v.scope()), Class: "primary"})
}

func (v *visit) queuePath() string { return at("queues", v.vhost(), v.name()) }

// queueView has the heading that a queue's pages share.
func (v *visit) queueView(template string, q object) *view {
	shown := &view{template: template, Kind: cmp.Or(when(q.text("type") == "stream", "Stream"), "Queue") + " in the vhost " + v.vhost(), Title: v.name()}
	shown.Tabs = []link{
		{Label: "Summary", Address: v.about("queue"), Current: v.path == "queue"},
		{Label: "Messages", Address: v.about("messages"), Current: v.path == "messages", Note: when(!isAway(q), formatCount(q.number("messages")+q.number("messages_parked")))},
		{Label: "Map", Address: address("map", "vhost", v.vhost(), "queue", v.name())},
	}
	shown.Actions = []link{{Label: "Publish", Address: address("publish", "vhost", v.vhost(), "key", v.name())}}
	if topic := q.text("topic"); topic != "" {
		shown.Tabs = append(shown.Tabs, link{Label: "Topic", Address: addressOf("topic", v.vhost(), topic)})
	}
	if q.flag("exclusive") {
		shown.Lead, shown.Tabs = "Only the connection that declared it can read, bind or delete it.", slices.Delete(shown.Tabs, 1, 2)
		return shown
	}
	if q.text("type") != "stream" {
		shown.Actions = append(shown.Actions, link{Label: "Purge", Address: v.about("purge-queue"), Class: "wary"})
	}
	if topic := partitionOf(q); topic != "" {
		shown.Lead = "A partition of the topic " + quote(topic) + ". It can be deleted only with that."
	} else {
		shown.Actions = append(shown.Actions, link{Label: "Delete", Address: v.about("delete-queue"), Class: "wary"})
	}
	return shown
}

func showQueue(v *visit) *view {
	q := v.find(apitypes.Queue, v.withHistory(v.queuePath()))
	tiles := cellsOf(q, readyField, unackedField, scheduledField, consumersField, oldestField, figureOf(numberField("Size", "message_bytes", formatBytes)))
	for i, state := range []string{apitypes.Ready, apitypes.Unacked, apitypes.Scheduled} {
		tiles[i].Address = address("messages", "vhost", v.vhost(), "name", v.name(), "state", state)
	}
	if q.count("messages_parked") > 0 {
		parked := parkedField.of(q)
		parked.Address = address("messages", "vhost", v.vhost(), "name", v.name(), "state", apitypes.Parked)
		tiles = slices.Insert(tiles, 3, parked)
	}
	facts := cellsOf(q, textField("Type", "type"), flagField("Durable", "durable"), flagField("Auto-delete", "auto_delete"))
	if q.inner("owner_pid_details") != nil {
		facts = append(facts, v.connectionField("Exclusive to", "owner_pid_details").of(q))
	}
	if q.member("delivery_limit") != nil {
		facts = append(facts, countField("Delivery limit", "delivery_limit").of(q))
	}
	arguments := q.inner("arguments")
	delete(arguments, "x-queue-type")

	consumers := v.consumersOf(q, v.name())
	if q.text("topic") != "" {
		consumers.Empty = "No AMQP client is consuming. Groups of Kafka consumers are on the topic’s page."
	}

	bindings := v.bindingsTo(apitypes.Queue, v.queuePath()+"/bindings", partitionOf(q))
	if q.flag("exclusive") {
		bindings.dropActions()
		for i := range tiles {
			tiles[i].Address = ""
		}
	}

	shown := v.queueView("report", q)
	body := report{
		Verdict: v.findingsAbout(apitypes.Queue), Tiles: tiles, Charts: v.charts(q, backlogPlot(""), ratesPlot),
		Tables: []*table{consumers, bindings},
		Panels: []panel{
			{Title: "Declared as", Facts: append(facts, entriesOf(arguments)...)},
			v.policyPanel(q, q.inner("effective_policy_definition")), v.dropsPanel(apitypes.Queue),
		},
	}
	if v.clustered {
		body.Panels = append(body.Panels, panel{Title: "In the cluster", Facts: placeFacts(q)})
	}
	if isAway(q) {
		body.Verdict, body.Charts, consumers.Empty = v.awayVerdict(q), nil, "They are unknown while no node serves the queue."
	}
	shown.Live, shown.Body = true, body
	return shown
}

func declareQueue(v *visit) *view {
	const usualType = "the vhost’s default"
	vhost, name := v.vhostChoice(), nameBox("name", "Name", "")
	kind := choice("type", "Type", usualType, queueTypes...)
	durable := checkbox("durable", "Durable", "It outlives a restart, and so do its persistent messages.", true)
	autoDelete := checkbox("auto_delete", "Auto-delete", "It is deleted when its last consumer leaves.", false)
	arguments := argumentsBox("arguments", "Arguments", "x-message-ttl = 60000\nx-dead-letter-exchange = failed", nil)
	return v.offer(form{
		title: "Declare a queue", Button: "Declare", Cancel: address("queues", "vhost", v.scope()),
		Inputs: []*input{vhost, name, kind, durable, autoDelete, arguments},
		submit: func() (string, string, error) {
			values, err := arguments.arguments()
			if err != nil {
				return "", "", err
			}
			kind.Value = cmp.Or(kind.Value, usualType)
			if kind.Value != usualType {
				if values["x-queue-type"] != nil {
					return "", "", invalid("The type is given twice: choose it, or give x-queue-type.")
				}
				values["x-queue-type"] = []byte(formatJSON(kind.Value))
			}
			return addressOf("queue", vhost.Value, name.Value), "Declared the queue " + quote(name.Value) + ".", v.change(
				http.MethodPut, at("queues", vhost.Value, name.Value), object{"durable": durable.checked(), "auto_delete": autoDelete.checked(), "arguments": values})
		},
	})
}

func purgeQueue(v *visit) *view {
	q := v.find(apitypes.Queue, v.queuePath())
	if isAway(q) {
		return v.fail(unknownLoss())
	}
	ready, scheduled, unacked := q.count("messages_ready"), q.count("messages_delayed"), q.count("messages_unacknowledged")
	parked := q.count("messages_parked")
	return v.confirm(removal{
		verb: "Purge", done: "Purged", what: "the queue " + quote(v.name()), target: v.queuePath() + "/contents", back: v.about("queue"),
		discards: ready + scheduled + parked,
		consequence: fmt.Sprintf("This discards %s for good%s%s.%s", english.Plural(ready+scheduled+parked, "message", ""),
			when(scheduled > 0, " ("+formatCount(float64(scheduled))+" scheduled)"), when(parked > 0, " ("+formatCount(float64(parked))+" parked)"),
			when(unacked > 0, " Its consumers keep "+english.Plural(unacked, "unacked message", "")+".")),
	})
}

// deleteQueue keeps a queue that was empty when it was counted, and is no longer.
func deleteQueue(v *visit) *view {
	q := v.find(apitypes.Queue, v.queuePath())
	if isAway(q) {
		return v.fail(unknownLoss())
	}
	messages, consumers := q.count("messages")+q.count("messages_parked"), q.count("consumers")
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the queue " + quote(v.name()), back: v.about("queue"), next: address("queues", "vhost", v.scope()),
		target: v.queuePath(), premise: when(consumers > 0, "it has consumers"), guard: when(messages == 0, "?if-empty=true"), hasDryRun: true,
		consequence: "The queue goes with its bindings" + when(consumers > 0, ", and that cancels "+english.Plural(consumers, "consumer", "")) + ".",
	})
}
