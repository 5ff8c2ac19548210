package console

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const incompleteGroups = "Not examined: the members, offsets and lag that are with a leader that did not answer."

func groupFields(g *apitypes.ConsumerGroup) []field {
	return []field{textField("State", &g.State), countField("Members", &g.Members), countField("Lag", &g.Lag), ageField("Since last commit", &g.Committed)}
}

func listGroups(v *visit) *view {
	g := new(apitypes.ConsumerGroup)
	name := linkField("Name", "group", &g.Vhost, &g.Name).badged(func() []string { return []string{when(g.Incomplete, "incomplete")} })
	topics := field{"Topics", nil, "wide", func() cell { return cell{Text: firstNames(g.Topics)} }}
	l := listing[apitypes.ConsumerGroup]{
		row: g, noun: "groups", fields: append([]field{name, topics}, groupFields(g)...), also: []any{&g.Topics, &g.Incomplete},
		empty: "There are no groups in the topics that you may read. A group is some of Kafka’s consumers, which share the partitions of their topics.",
	}
	return listView("Groups", l.acrossVhosts(v, &g.Vhost).read(v, v.scoped("usagi/groups")))
}

func (v *visit) groupPath() string { return apiPath("usagi/groups", v.vhost(), v.name()) }

func (v *visit) findGroup() *apitypes.ConsumerGroup {
	return find[apitypes.ConsumerGroup](v, "group", v.groupPath())
}

func showGroup(v *visit) *view {
	g := v.findGroup()
	body := report{Tiles: cellsOf(groupFields(g)...), Tables: []*table{v.positionsOf(g), v.membersOf(g)}}
	lead := when(g.Assignor != "", "It uses the "+g.Protocol+" protocol, with the assignor "+quote(g.Assignor)+". ") +
		when(g.Members > 0, "It can be reset or deleted once its consumers have stopped. ") +
		when(g.TopicsWithheld, "It also has offsets in topics that you may not read.")
	shown := &view{template: "report", Kind: "Group in the vhost " + v.vhost(), Title: v.name(), Lead: strings.TrimSpace(lead), Live: true, Body: body}
	if g.Members == 0 {
		shown.Actions = []link{{Label: "Reset offsets", Address: v.about("reset-group")}}
	}
	if g.Members == 0 && !g.TopicsWithheld {
		shown.Actions = append(shown.Actions, link{Label: "Delete", Address: v.about("delete-group"), Class: "wary"})
	}
	return shown
}

func optionalOffsetField(label string, offset **int64) field {
	return field{label, offset, "number", func() cell { return cell{Text: when(*offset != nil, strconv.FormatInt(valueOf(*offset), 10))} }}
}

func partitionField(n *int) field {
	return field{"Partition", n, "number", func() cell { return cell{Text: strconv.Itoa(*n)} }}
}

func (v *visit) positionsOf(g *apitypes.ConsumerGroup) *table {
	p := new(apitypes.GroupPosition)
	topic := textField("Topic", &p.Topic).classed("name").linked(func() string { return address("topic", "vhost", g.Vhost, "name", p.Topic, "group", g.Name) })
	fields := []field{topic.badged(func() []string { return []string{when(p.Unavailable, "unavailable")} }), partitionField(&p.Partition)}
	for _, figure := range []field{
		optionalOffsetField("Group’s offset", &p.Offset), offsetField("First offset", &p.First), offsetField("Next offset", &p.Next), countField("Lag", &p.Lag),
	} {
		fields = append(fields, figure.amended(func(c *cell) { c.Text = when(!p.Unavailable, c.Text) }))
	}
	l := listing[apitypes.GroupPosition]{row: p, fields: append(fields, textField("Member", &p.Member))}
	shown := l.within("part", "Partitions", "It has no offsets.").paged(v, g.Positions)
	shown.Gaps = when(g.Incomplete, incompleteGroups)
	return shown
}

func (v *visit) membersOf(g *apitypes.ConsumerGroup) *table {
	m := new(apitypes.GroupMember)
	l := listing[apitypes.GroupMember]{row: m, fields: []field{
		textField("Member", &m.ID), textField("Instance", &m.Instance), textField("Client", &m.Client), textField("Host", &m.Host), textField("Protocol", &m.Protocol),
		{"Partitions", nil, "number", func() cell { return cell{Text: formatCount(float64(m.Partitions()))} }},
	}}
	return l.within("member", "Members", "None of its consumers is running.").paged(v, g.Details)
}

func deleteGroup(v *visit) *view {
	g := v.findGroup()
	consequence := "It has no offsets."
	if len(g.Topics) > 0 {
		consequence = "This removes its offsets in " + firstNames(g.Topics) + ". Consumers that come back under its name start by their auto.offset.reset, " +
			"and so skip messages or read them again."
	}
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the group " + quote(v.name()), target: v.groupPath(), consequence: consequence, premise: consequence,
		back: v.about("group"), next: address("groups", "vhost", v.scope()),
	})
}

func resetGroup(v *visit) *view {
	g := v.findGroup()
	topic := &input{Kind: nameInput, Name: "topic", Label: "Topic", Options: g.Topics, Required: true}
	if len(g.Topics) == 1 {
		topic.Value = g.Topics[0]
	}
	to := &input{
		Kind: nameInput, Name: "to", Label: "Go to", Options: []string{"earliest", "latest"}, Required: true,
		Help: "earliest, latest, an offset, or the first record from a time on, such as 2027-01-31T14:30:00Z.",
	}
	partitions := &input{Kind: nameInput, Name: "partitions", Label: "Partitions", Example: "all", Help: "Their numbers, with commas."}
	reset := func(dryRun bool) (done apitypes.GroupReset, err error) {
		var numbers []int
		for word := range strings.FieldsSeq(strings.ReplaceAll(partitions.Value, ",", " ")) {
			n, err := strconv.Atoi(word)
			if err != nil {
				return done, invalid("Partitions: %s is no number.", quote(word))
			}
			numbers = append(numbers, n)
		}
		err = v.call(http.MethodPost, v.groupPath()+"/reset", jsonBody{"topic": topic.Value, "to": to.Value, "partitions": numbers, "dry_run": dryRun}, &done)
		return done, err
	}
	return v.showForm(form{
		title: "Reset the group " + quote(v.name()), Intro: "This sets where its consumers go on when they are started again.",
		Button: "Preview", Cancel: v.about("group"), Inputs: []*input{topic, to, partitions},
		preview: func() (*preview, error) {
			plan, err := reset(true)
			if err != nil {
				return nil, err
			}
			m := new(apitypes.OffsetMove)
			l := listing[apitypes.OffsetMove]{row: m, fields: []field{
				partitionField(&m.Partition), optionalOffsetField("Old offset", &m.From), offsetField("New offset", &m.To), countField("Lag", &m.Lag),
			}}
			return &preview{
				Figure: plan.Summary, Changes: l.within("move", "", "").paged(v, plan.Moves), Button: "Reset", Danger: plan.Skipped > 0,
				effects: []effect{{digest: digest(v.groupPath()), messages: int(plan.Skipped)}},
			}, nil
		},
		submit: func() (string, string, error) {
			done, err := reset(false)
			return v.about("group"), done.Summary, err
		},
	})
}
