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

var queueTypes = []string{"classic", "quorum", "stream"}

// queueFields are those that several of the pages about queues show.
type queueFields struct{ ready, unacked, scheduled, parked, consumers, oldest field }

func fieldsOfQueue(q *apitypes.QueueInfo) queueFields {
	return queueFields{
		ready: countField("Ready", &q.Ready).unlessUnavailable(&q.State), unacked: countField("Unacked", &q.Unacked).unlessUnavailable(&q.State),
		scheduled: countField("Scheduled", &q.Scheduled).unlessUnavailable(&q.State), parked: countField("Parked", &q.Parked).unlessUnavailable(&q.State),
		consumers: countField("Consumers", &q.Consumers).unlessUnavailable(&q.State), oldest: ageField("Oldest", &q.OldestReadyAt),
	}
}

func queueListing(q *apitypes.QueueInfo) listing[apitypes.QueueInfo] {
	f := fieldsOfQueue(q)
	name := linkField("Name", "queue", &q.Vhost, &q.Name).markedIfUnavailable(&q.State).badged(func() []string {
		kind := cmp.Or(when(partitionOf(q) != "", "partition"), when(q.Type != "classic", q.Type))
		badges := []string{kind, when(q.Parked > 0, f.parked.cell().Text+" parked")}
		if q.Exclusive {
			return append(badges, "exclusive")
		}
		return append(badges, lifetimeBadges(q.Durable, q.AutoDelete)...)
	})
	return listing[apitypes.QueueInfo]{
		row: q, noun: "queues", empty: noQueues, pairs: []string{"oldest", "true"},
		also: []any{&q.Parked, &q.Type, &q.Durable, &q.Exclusive, &q.AutoDelete, &q.Topic, &q.State},
		fields: []field{
			name, f.ready, f.unacked, f.scheduled, f.consumers, f.oldest,
			rateField("In", &q.Stats.PublishDetails).unlessUnavailable(&q.State), rateField("Out", &q.Stats.DeliverGetDetails).unlessUnavailable(&q.State),
		},
	}
}

// lifetimeBadges mark a queue or an exchange that may vanish.
func lifetimeBadges(durable, autoDelete bool) []string {
	return []string{when(!durable, "not durable"), when(autoDelete, "auto-delete")}
}

// partitionOf names a stream's topic, unless the stream is all of it.
func partitionOf(q *apitypes.QueueInfo) string { return when(q.Topic != q.Name, q.Topic) }

func listQueues(v *visit) *view {
	q := new(apitypes.QueueInfo)
	l := queueListing(q).withPlace(v.clustered, textField("Node", &q.Node)).acrossVhosts(v, &q.Vhost)
	l.fields, l.also = append(l.fields, policyField(&q.Vhost, &q.Policy, &q.OperatorPolicy)), append(l.also, &q.OperatorPolicy)
	l.filterBy = []any{&q.Name, &q.Policy, &q.OperatorPolicy}
	return listGoverned(v, "Queues", l, link{Label: "Declare a queue", Address: address("declare-queue", "vhost", v.scope()), Class: "primary"})
}

func (v *visit) queuePath() string { return apiPath("queues", v.vhost(), v.name()) }

// queueView has the heading that a queue's pages share.
func (v *visit) queueView(template string, q *apitypes.QueueInfo) *view {
	shown := &view{template: template, Kind: cmp.Or(when(q.Type == "stream", "Stream"), "Queue") + " in the vhost " + v.vhost(), Title: v.name()}
	shown.Tabs = []link{
		{Label: "Summary", Address: v.about("queue"), Current: v.path == "queue"},
		{Label: "Messages", Address: v.about("messages"), Current: v.path == "messages", Note: when(!isUnavailable(q.State), formatCount(float64(q.Stored())))},
		{Label: "Map", Address: address("map", "vhost", v.vhost(), "queue", v.name())},
	}
	shown.Actions = []link{{Label: "Publish", Address: address("publish", "vhost", v.vhost(), "key", v.name())}}
	if q.Topic != "" {
		shown.Tabs = append(shown.Tabs, link{Label: "Topic", Address: addressOf("topic", v.vhost(), q.Topic)})
	}
	if q.Exclusive {
		shown.Lead, shown.Tabs = "Only the connection that declared it can read, bind or delete it.", slices.Delete(shown.Tabs, 1, 2)
		return shown
	}
	if q.Type != "stream" {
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
	q := find[apitypes.QueueInfo](v, apitypes.Queue, v.withHistory(v.queuePath()))
	f := fieldsOfQueue(q)
	tiles := cellsOf(f.ready, f.unacked, f.scheduled, f.consumers, f.oldest, numberField("Size", new(q.Bytes+q.ScheduledBytes+q.ParkedBytes), formatBytes).unlessUnavailable(&q.State))
	for i, state := range []string{apitypes.Ready, apitypes.Unacked, apitypes.Scheduled} {
		tiles[i].Address = address("messages", "vhost", v.vhost(), "name", v.name(), "state", state)
	}
	if q.Parked > 0 {
		parked := f.parked.cell()
		parked.Address = address("messages", "vhost", v.vhost(), "name", v.name(), "state", apitypes.Parked)
		tiles = slices.Insert(tiles, 3, parked)
	}
	facts := cellsOf(textField("Type", &q.Type), flagField("Durable", &q.Durable), flagField("Auto-delete", &q.AutoDelete))
	if q.Owner.Name != "" {
		facts = append(facts, v.connectionFact("Exclusive to", q.Owner, q.Vhost))
	}
	if q.DeliveryLimit != nil {
		facts = append(facts, countField("Delivery limit", q.DeliveryLimit).cell())
	}
	delete(q.Arguments, "x-queue-type")

	consumers := v.consumersOf(q.ConsumerDetails, q.Consumers, q.Vhost)
	if q.Topic != "" {
		consumers.Empty = "No AMQP client is consuming. Groups of Kafka consumers are on the topic’s page."
	}

	bindings := v.bindingsTo(apitypes.Queue, v.queuePath()+"/bindings", partitionOf(q))
	if q.Exclusive {
		bindings.dropActions()
		for i := range tiles {
			tiles[i].Address = ""
		}
	}

	shown := v.queueView("report", q)
	body := report{
		Verdict: v.findingsAbout(apitypes.Queue), Tiles: tiles, Charts: v.charts(backlogPlot(&q.Lengths), ratesPlot(&q.Stats)),
		Tables: []*table{consumers, bindings},
		Panels: []panel{
			{Title: "Declared as", Facts: append(facts, entriesOf(q.Arguments)...)},
			v.policyPanel(string(q.Policy), string(q.OperatorPolicy), q.EffectivePolicy), v.dropsPanel(apitypes.Queue),
		},
	}
	if v.clustered {
		body.Panels = append(body.Panels, panel{Title: "In the cluster", Facts: placeFacts(q)})
	}
	if isUnavailable(q.State) {
		body.Verdict, body.Charts, consumers.Empty = v.unavailableVerdict(q), nil, "They are unknown while no node serves the queue."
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
	return v.showForm(form{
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
				http.MethodPut, apiPath("queues", vhost.Value, name.Value), jsonBody{"durable": durable.checked(), "auto_delete": autoDelete.checked(), "arguments": values})
		},
	})
}

func purgeQueue(v *visit) *view {
	q := find[apitypes.QueueInfo](v, apitypes.Queue, v.queuePath())
	if isUnavailable(q.State) {
		return v.fail(unknownLoss())
	}
	ready, scheduled, unacked := int(q.Ready), int(q.Scheduled), int(q.Unacked)
	parked := int(q.Parked)
	return v.confirm(removal{
		verb: "Purge", done: "Purged", what: "the queue " + quote(v.name()), target: v.queuePath() + "/contents", back: v.about("queue"),
		discards: ready + scheduled + parked,
		consequence: fmt.Sprintf("This discards %s for good%s%s.%s", english.Plural(ready+scheduled+parked, "message", ""),
			when(scheduled > 0, " ("+formatCount(float64(scheduled))+" scheduled)"), when(parked > 0, " ("+formatCount(float64(parked))+" parked)"),
			when(unacked > 0, " Its consumers keep "+english.Plural(unacked, "unacked message", "")+".")),
	})
}

// deleteQueue sends if-empty for a queue that was empty when the user confirmed, so that later arrivals are not lost.
func deleteQueue(v *visit) *view {
	q := find[apitypes.QueueInfo](v, apitypes.Queue, v.queuePath())
	if isUnavailable(q.State) {
		return v.fail(unknownLoss())
	}
	messages, consumers := q.Stored(), q.Consumers
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the queue " + quote(v.name()), back: v.about("queue"), next: address("queues", "vhost", v.scope()),
		target: v.queuePath(), premise: when(consumers > 0, "it has consumers"), guard: when(messages == 0, "?if-empty=true"), hasDryRun: true,
		consequence: "The queue goes with its bindings" + when(consumers > 0, ", and that cancels "+english.Plural(consumers, "consumer", "")) + ".",
	})
}
