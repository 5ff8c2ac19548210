package console

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// partitionedType is that of a topic's exchange.
const partitionedType = "x-partitioned"

func topicFields(t *apitypes.Topic) []field {
	return []field{
		countField("Partitions", &t.Partitions), countField("Messages", &t.Messages).partial(&t.Unavailable, "partition"), numberField("Size", &t.Bytes, formatBytes),
	}
}

func listTopics(v *visit) *view {
	t := new(apitypes.Topic)
	name := linkField("Name", "topic", &t.Vhost, &t.Name).badged(func() []string {
		return []string{when(t.Plain, "plain stream"), when(t.HiddenFromKafka != "", "AMQP only")}
	})
	l := listing[apitypes.Topic]{
		row: t, noun: "topics", fields: append([]field{name}, topicFields(t)...), also: []any{&t.Plain, &t.Unavailable, &t.HiddenFromKafka},
		empty: "There are no topics yet. A topic is a log in partitions, which AMQP’s and Kafka’s clients can both write to and read.",
	}
	shown := listView("Topics", l.acrossVhosts(v, &t.Vhost).read(v, v.scoped("usagi/topics")),
		link{Label: "Create a topic", Address: address("create-topic", "vhost", v.scope()), Class: "primary"})
	shown.Lead = v.kafkaScope()
	return shown
}

// kafkaScope says which topics Kafka's clients see.
func (v *visit) kafkaScope() string {
	var summary apitypes.Overview
	v.read(address("overview", "columns", apitypes.Paths(&summary, &summary.KafkaScope)[0]), &summary)
	return summary.KafkaScope
}

func (v *visit) topicPath() string { return apiPath("usagi/topics", v.vhost(), v.name()) }

func (v *visit) findTopic() *apitypes.Topic { return find[apitypes.Topic](v, "topic", v.topicPath()) }

func partitionsBox(value, help string) *input {
	return &input{Kind: nameInput, Name: "partitions", Label: "Partitions", Value: value, Help: help, Required: true}
}

func (in *input) limitInBytes() (int64, error) {
	n, ok := config.SizeLimit(in.Value)
	if !ok {
		return 0, invalid("%s: %s is no size such as 500MB or 1.5GiB. Write one above 0, with no comma, or leave it empty for no limit.", in.Label, quote(in.Value))
	}
	return n, nil
}

func createTopic(v *visit) *view {
	vhost, name := v.vhostChoice(), nameBox("name", "Name", "")
	vhost.Help = v.kafkaScope()
	name.Help = "Letters, digits, dots, hyphens and underscores."
	partitions := partitionsBox("1", "Messages with one key stay in order in one partition. There can be more later, but never fewer.")
	age := &input{
		Kind: nameInput, Name: "max_age", Label: "Keep messages for", Example: "ever",
		Help: "Such as 30m, 12h or 7D. The units are s, m (minutes), h, D, M (months) and Y.",
	}
	size := &input{Kind: nameInput, Name: "max_bytes", Label: "Keep of each partition", Example: "everything", Help: "The newest so much, such as 500MB or 10GiB."}
	configs := configsBox("")
	return v.showForm(form{
		title: "Create a topic", Intro: "This makes a stream for each partition, and an exchange that picks one by the routing key.",
		Button: "Create", Cancel: address("topics", "vhost", v.scope()), Inputs: []*input{vhost, name, partitions, age, size, configs},
		submit: func() (string, string, error) {
			count, err := partitions.count()
			if err != nil {
				return "", "", err
			}
			given, err := configs.configs()
			if err != nil {
				return "", "", err
			}
			arguments := apitypes.Table{}
			if age.Value != "" {
				arguments["x-max-age"] = age.Value
			}
			if size.Value != "" {
				arguments["x-max-length-bytes"], err = size.limitInBytes()
				if err != nil {
					return "", "", err
				}
			}
			return addressOf("topic", vhost.Value, name.Value), "Created the topic " + quote(name.Value) + ".",
				v.change(http.MethodPost, apiPath("usagi/topics", vhost.Value, name.Value), jsonBody{"partitions": count, "arguments": arguments, "configs": given})
		},
	})
}

func growTopic(v *visit) *view {
	t := v.findTopic()
	partitions := partitionsBox("", "How many in all: more than "+strconv.Itoa(t.Partitions)+".")
	return v.showForm(form{
		title: "Grow the topic " + quote(v.name()), Button: "Grow", Cancel: v.about("topic"), Inputs: []*input{partitions},
		Intro: "It has " + english.Plural(t.Partitions, "partition", "") + ". With more, most keys go to another one, so a key’s next messages may be read before " +
			"its earlier ones, which stay where they are. This cannot be undone.",
		submit: func() (string, string, error) {
			count, err := partitions.count()
			if err != nil {
				return "", "", err
			}
			return v.about("topic"), "The topic " + quote(v.name()) + " now has " + english.Plural(count, "partition", "") + ".",
				v.change(http.MethodPatch, v.topicPath(), jsonBody{"partitions": count})
		},
	})
}

func deleteTopic(v *visit) *view {
	t := v.findTopic()
	var dependents []string
	if !t.Plain {
		dependents = v.names("usagi/" + v.exchangePath(v.name()) + "/dependents")
	}
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the topic " + quote(v.name()), target: v.topicPath(), discards: int(t.Messages),
		back: v.about("topic"), next: address("topics", "vhost", v.scope()),
		consequence: fmt.Sprintf("This discards %s for good. It removes %s%s, with their bindings%s.",
			messagesIn(int(t.Messages), leftOut(t.Unavailable, "partition")), when(!t.Plain, "the exchange and "), english.Plural(len(t.Details), "stream", ""),
			when(len(t.Groups) > 0, " and the offsets of "+english.Plural(len(t.Groups), "group", ""))) +
			when(dependents != nil, " It is the dead-letter or alternate exchange of "+firstNames(dependents)+", whose messages will then have nowhere to go."),
	})
}
