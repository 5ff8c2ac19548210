package console

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize/english"
)

var vhostReadyField = partialField(readyField, "unavailable_queues", "queue")

var vhostListing = listing{
	noun: "vhosts", empty: "There is no vhost that you may see.", also: "tags protected_from_deletion unavailable_queues",
	fields: []field{
		linkField("Name", "name", "vhost").badged(func(h object) []string {
			return append(h.words("tags"), when(h.flag("protected_from_deletion"), "protected"))
		}),
		textField("Description", "description"), vhostReadyField, unackedField, rateField("In", "publish"), rateField("Out", "deliver_get"),
	},
}

func listVhosts(v *visit) *view {
	return listView("Vhosts", v.table(vhostListing, "vhosts"), link{Label: "Add a vhost", Address: "edit-vhost", Class: "primary"})
}

func showVhost(v *visit) *view {
	path := at("vhosts", v.name())
	h := v.find("vhost", v.withHistory(path))
	queues := cell{Label: "Queues", Text: formatCount(float64(v.countOf(at("queues", v.name())))), Address: address("queues", "vhost", v.name())}
	actions := []link{{Label: "Edit", Address: address("edit-vhost", "name", v.name())}}
	if !h.flag("protected_from_deletion") {
		actions = append(actions, link{Label: "Delete", Address: address("delete-vhost", "name", v.name()), Class: "wary"})
	}
	return &view{
		template: "report", Kind: "Vhost", Title: v.name(), Lead: h.text("description"), Live: true,
		Actions: actions,
		Body: report{
			Tiles: append(cellsOf(h, vhostReadyField, unackedField), queues), Charts: v.charts(h, backlogPlot(""), ratesPlot), Tables: v.grants(path, "user", "vhost"),
			Panels: []panel{{Title: "Settings", Facts: cellsOf(h,
				textField("Default queue type", "default_queue_type"), tagsField("Tags", "tags"), flagField("Protected from deletion", "protected_from_deletion"))}},
		},
	}
}

// editVhost adds one, if the address names none.
func editVhost(v *visit) *view {
	name := nameBox("name", "Name", v.name())
	f := form{title: "New vhost", Intro: "A vhost has queues, exchanges and permissions of its own. You get every permission in it.", Inputs: []*input{name}, Cancel: "vhosts"}
	var old object
	if v.name() != "" {
		old, f = v.find("vhost", at("vhosts", v.name())), form{title: "Edit the vhost " + quote(v.name()), Cancel: address("vhost", "name", v.name())}
	}
	description := &input{Kind: nameInput, Name: "description", Label: "Description", Value: old.text("description")}
	tags := &input{Kind: nameInput, Name: "tags", Label: "Tags", Value: strings.Join(old.words("tags"), ", "), Help: "Your own, with commas between them."}
	const unchanged = "the node’s default"
	queueType := choice("type", "Default queue type", cmp.Or(old.text("default_queue_type"), unchanged), queueTypes...)
	protected := checkbox("protected", "Protected from deletion", "", old.flag("protected_from_deletion"))
	f.Inputs, f.Button = append(f.Inputs, description, tags, queueType, protected), "Save"
	f.submit = func() (string, string, error) {
		path := at("vhosts", name.Value)
		if err := v.checkNew("vhost", path); err != nil {
			return "", "", err
		}
		return address("vhost", "name", name.Value), "Saved the vhost " + quote(name.Value) + ".", v.change(http.MethodPut, path, object{
			"description": description.Value, "tags": tags.Value, "protected_from_deletion": protected.checked(),
			"default_queue_type": when(queueType.Value != unchanged && queueType.Value != old.text("default_queue_type"), queueType.Value),
		})
	}
	return v.offer(f)
}

func deleteVhost(v *visit) *view {
	path := at("vhosts", v.name())
	v.find("vhost", path)
	connections := v.countOf(path + "/connections")
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the vhost " + quote(v.name()), target: path, back: address("vhost", "name", v.name()), next: "vhosts", hasDryRun: true,
		consequence: "All of its queues, exchanges, policies, shovels and permissions go" + when(connections > 0, ", and that closes "+english.Plural(connections, "connection", "")) + ".",
	})
}
