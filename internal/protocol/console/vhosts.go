package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func vhostLengthFields(h *apitypes.VhostInfo) (ready, unacked field) {
	return countField("Ready", &h.Ready).partial(&h.UnavailableQueues, "queue"), countField("Unacked", &h.Unacked)
}

func listVhosts(v *visit) *view {
	h := new(apitypes.VhostInfo)
	ready, unacked := vhostLengthFields(h)
	l := listing[apitypes.VhostInfo]{
		row: h, noun: "vhosts", empty: "There is no vhost that you may see.", also: []any{&h.Tags, &h.Protected, &h.UnavailableQueues},
		fields: []field{
			linkField("Name", "vhost", nil, &h.Name).badged(func() []string { return append(h.Tags, when(h.Protected, "protected")) }),
			textField("Description", &h.Description), ready, unacked, rateField("In", &h.Stats.PublishDetails), rateField("Out", &h.Stats.DeliverGetDetails),
		},
	}
	return listView("Vhosts", l.read(v, "vhosts"), link{Label: "Add a vhost", Address: "edit-vhost", Class: "primary"})
}

func showVhost(v *visit) *view {
	path := apiPath("vhosts", v.name())
	h := find[apitypes.VhostInfo](v, "vhost", v.withHistory(path))
	queues := cell{Label: "Queues", Text: formatCount(float64(v.countOf(apiPath("queues", v.name())))), Address: address("queues", "vhost", v.name())}
	actions := []link{{Label: "Edit", Address: address("edit-vhost", "name", v.name())}}
	if !h.Protected {
		actions = append(actions, link{Label: "Delete", Address: address("delete-vhost", "name", v.name()), Class: "wary"})
	}
	return &view{
		template: "report", Kind: "Vhost", Title: v.name(), Lead: h.Description, Live: true,
		Actions: actions,
		Body: report{
			Tiles:  slices.Concat(cellsOf(vhostLengthFields(h)), setAsideTiles(&h.Lengths), []cell{queues}),
			Charts: v.charts(backlogPlot(&h.Lengths), ratesPlot(&h.Stats.QueueStats)), Tables: v.grants(path, "vhost"),
			Panels: []panel{{Title: "Settings", Facts: cellsOf(
				textField("Default queue type", &h.QueueType), tagsField("Tags", &h.Tags), flagField("Protected from deletion", &h.Protected))}},
		},
	}
}

// editVhost adds one, if the address names none.
func editVhost(v *visit) *view {
	name := nameBox("name", "Name", v.name())
	f := form{title: "New vhost", Intro: "A vhost has queues, exchanges and permissions of its own. You get every permission in it.", Inputs: []*input{name}, Cancel: "vhosts"}
	old := new(apitypes.VhostInfo)
	if v.name() != "" {
		old, f = find[apitypes.VhostInfo](v, "vhost", apiPath("vhosts", v.name())), form{title: "Edit the vhost " + quote(v.name()), Cancel: address("vhost", "name", v.name())}
	}
	description := &input{Kind: nameInput, Name: "description", Label: "Description", Value: old.Description}
	tags := &input{Kind: nameInput, Name: "tags", Label: "Tags", Value: strings.Join(old.Tags, ", "), Help: "Your own, with commas between them."}
	const unchanged = "the node’s default"
	queueType := choice("type", "Default queue type", cmp.Or(old.QueueType, unchanged), queueTypes...)
	protected := checkbox("protected", "Protected from deletion", "", old.Protected)
	f.Inputs, f.Button = append(f.Inputs, description, tags, queueType, protected), "Save"
	f.submit = func() (string, string, error) {
		path := apiPath("vhosts", name.Value)
		if err := v.checkNew("vhost", path); err != nil {
			return "", "", err
		}
		return address("vhost", "name", name.Value), "Saved the vhost " + quote(name.Value) + ".", v.change(http.MethodPut, path, jsonBody{
			"description": description.Value, "tags": tags.Value, "protected_from_deletion": protected.checked(),
			"default_queue_type": when(queueType.Value != unchanged && queueType.Value != old.QueueType, queueType.Value),
		})
	}
	return v.showForm(f)
}

func deleteVhost(v *visit) *view {
	path := apiPath("vhosts", v.name())
	find[apitypes.VhostInfo](v, "vhost", path)
	connections := v.countOf(path + "/connections")
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the vhost " + quote(v.name()), target: path, back: address("vhost", "name", v.name()), next: "vhosts", hasDryRun: true,
		consequence: "All of its queues, exchanges, policies, shovels and permissions go" + when(connections > 0, ", and that closes "+english.Plural(connections, "connection", "")) + ".",
	})
}
