package console

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// showTopic has a topic's groups and partitions, and how far one chosen group has come in each.
func showTopic(v *visit) *view {
	t := v.findTopic()
	tiles := topicFields(t)
	if !t.GroupsWithheld {
		tiles = append(tiles, countField("Groups", new(len(t.Groups))))
	}
	body := report{Tiles: cellsOf(tiles...), Tables: []*table{v.groupsOf(t), v.partitionsOf(t)}}
	if len(t.Details) > 0 {
		body.Panels = append([]panel{configsPanel(t)}, v.retentionPanels(t.Details[0].Stream)...)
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
	shown.Actions = append(shown.Actions, link{Label: "Configure", Address: v.about("alter-topic")}, link{Label: "Delete", Address: v.about("delete-topic"), Class: "wary"})
	return shown
}

// The json tags of these rows are the names by which a page's address sorts them.
type (
	groupRow struct {
		apitypes.Group
		Partitions int `json:"partitions"` // in which it has an offset
	}
	partitionRow struct {
		Partition int    `json:"partition"`
		First     uint64 `json:"first"`
		Next      uint64 `json:"next"`
		Messages  uint64 `json:"messages"`
		Bytes     int64  `json:"bytes"`
		// These are the chosen group's.
		Offset *int64  `json:"offset"`
		Lag    *uint64 `json:"lag"`

		stream, state string
	}
)

// offsetField has no commas, so that an offset can be copied into a command.
func offsetField(label string, offset *uint64) field {
	return field{label, offset, "number", func() cell { return cell{Text: strconv.FormatUint(*offset, 10)} }}
}

func (v *visit) groupsOf(t *apitypes.Topic) *table {
	var groups []groupRow
	for _, g := range t.Groups {
		groups = append(groups, groupRow{g, len(g.Offsets)})
	}
	g := new(groupRow)
	name := textField("Group", &g.Name).classed("name").linked(func() string { return v.here("group", g.Name, "part_sort", "-lag", "part_page", "") })
	known := numberField("Has offsets in", &g.Partitions, func(n float64) string { return formatCount(n) + " of " + english.Plural(t.Partitions, "partition", "") })
	lag := countField("Lag", &g.Lag).amended(func(c *cell) {
		c.Note = when(g.LagWithoutOffset > 0, formatCount(float64(g.LagWithoutOffset))+" where it has no offset")
	})
	empty := "No group of Kafka consumers has committed an offset here."
	if t.GroupsWithheld {
		empty = "Its groups are shown only to a user with read permission on the topic."
	}
	l := listing[groupRow]{row: g, fields: []field{name, lag, known, ageField("Since last commit", &g.Committed)}}
	shown := l.within("group", "Groups", empty).paged(v, groups)
	if !t.GroupsWithheld && (t.Unavailable > 0 || t.GroupsIncomplete) {
		shown.Empty, shown.Gaps = "There are no groups that you can see.", "Not examined: the offsets and the lag in partitions whose leader did not answer."
	}
	return shown
}

func (v *visit) partitionsOf(t *apitypes.Topic) *table {
	row := new(partitionRow)
	toMessages := func(offset string) string {
		return address("messages", "vhost", v.vhost(), "name", row.stream, "offset", offset)
	}
	stream := linkField("Partition", "queue", &t.Vhost, &row.stream)
	stream.member = &row.Partition // by its name, the tenth would come before the second
	l := listing[partitionRow]{row: row, fields: []field{
		stream.markedIfUnavailable(&row.state),
		offsetField("First offset", &row.First).unlessUnavailable(&row.state), offsetField("Next offset", &row.Next).unlessUnavailable(&row.state),
		countField("Messages", &row.Messages).linked(func() string { return toMessages("") }).unlessUnavailable(&row.state),
		numberField("Size", &row.Bytes, formatBytes).unlessUnavailable(&row.state),
	}}.within("part", "Partitions", "No stream is bound to its exchange. Grow it to give it some.")

	offsets := map[int]apitypes.Offset{}
	chosen := slices.IndexFunc(t.Groups, func(g apitypes.Group) bool { return v.query.Has("group") && g.Name == v.query.Get("group") })
	if chosen >= 0 {
		for _, o := range t.Groups[chosen].Offsets {
			offsets[o.Partition] = o
		}
		offset := func() string { return when(row.Offset != nil, strconv.FormatInt(valueOf(row.Offset), 10)) }
		lag := field{"Lag", &row.Lag, "number", func() cell {
			if row.Lag == nil {
				return cell{}
			}
			return countField("", row.Lag).linked(func() string { return when(*row.Lag > 0, toMessages(offset())) }).show()
		}}
		l.title += ", as read by " + quote(t.Groups[chosen].Name)
		l.fields = append(l.fields, field{"Group’s offset", &row.Offset, "number", func() cell { return cell{Text: offset()} }}, lag)
	}
	partitions := make([]partitionRow, len(t.Details))
	for i, p := range t.Details {
		partitions[i] = partitionRow{
			Partition: p.Partition, First: p.First, Next: p.Next, Messages: p.Messages(), Bytes: p.Bytes,
			stream: p.Stream, state: when(p.Unavailable, apitypes.QueueDown),
		}
		if o, committed := offsets[p.Partition]; committed {
			partitions[i].Offset, partitions[i].Lag = &o.Offset, &o.Lag
		} else if chosen >= 0 && !p.Unavailable && !t.GroupsIncomplete {
			partitions[i].Lag = new(p.Messages())
		}
	}
	shown := l.paged(v, partitions)
	if chosen >= 0 {
		shown.Actions = []link{{Label: "Without the group", Address: v.here("group", "", "part_sort", "", "part_page", "")}}
	}
	return shown
}

// retentionPanels take one stream for all, since a topic's are declared alike.
func (v *visit) retentionPanels(stream string) []panel {
	columns := columnsOf(func(q *apitypes.QueueDefinition) []any {
		return []any{&q.Arguments, &q.Policy, &q.OperatorPolicy, &q.EffectivePolicy}
	})
	q := valueOf(lookUp[apitypes.QueueDefinition](v, address(apiPath("queues", v.vhost(), stream), "columns", columns)))
	delete(q.Arguments, "x-queue-type")
	delete(q.Arguments, "x-topic-configs")
	policy := v.policyPanel(string(q.Policy), string(q.OperatorPolicy), q.EffectivePolicy)
	policy.Title += " of " + quote(stream)
	return []panel{{Title: "Arguments, as declared", Empty: "None.", Facts: entriesOf(q.Arguments)}, policy}
}
