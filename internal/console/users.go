package console

import (
	"net/http"
	"slices"
)

var userListing = listing{
	noun: "users", empty: "There are no users.", also: "tags password_hash",
	fields: []field{
		linkField("Name", "name", "user").badged(func(u object) []string { return []string{when(u.text("password_hash") == "", "no password")} }),
		tagsField("Tags", "tags"),
	},
}

var userTags = []struct{ name, meaning string }{
	{"management", "Use this console and the HTTP API, in the vhosts in which they have permissions."},
	{policymaker, "That, and manage the policies there."},
	{monitoring, "What management may, and see the node and every connection."},
	{administrator, "Everything, including users, vhosts and permissions."},
}

func listUsers(v *visit) *view {
	return listView("Users", v.table(userListing, "users"), link{Label: "Add a user", Address: "edit-user", Class: "primary"})
}

func showUser(v *visit) *view {
	path := at("users", v.name())
	u := v.find("user", path)
	facts := append(cellsOf(u, tagsField("Tags", "tags")), cell{Label: "Connections", Text: formatCount(float64(v.countOf(at("connections/username", v.name()))))})
	return &view{
		template: "report", Kind: "User", Title: v.name(),
		Actions: []link{{Label: "Edit", Address: address("edit-user", "name", v.name())}, {Label: "Delete", Address: address("delete-user", "name", v.name()), Class: "wary"}},
		Body:    report{Tables: v.grants(path, "vhost", "user"), Panels: []panel{{Title: "Account", Facts: append(facts, entriesOf(u.inner("limits"))...)}}},
	}
}

// editUser adds one, if the address names none. It keeps the tags for which it has no box.
func editUser(v *visit) *view {
	name := nameBox("name", "Name", v.name())
	password := &input{Kind: passwordInput, Name: passwordName, Label: "Password", Required: v.name() == ""}
	repeated := &input{Kind: passwordInput, Name: repeatedName, Label: "Password again", Required: password.Required}
	f, method := form{title: "New user", Intro: "A user with no tag can use AMQP only.", Inputs: []*input{name}, Cancel: "users"}, http.MethodPost
	var tags []string
	if v.name() != "" {
		tags, password.Help = v.find("user", at("users", v.name())).words("tags"), "Leave it empty to keep it. A new one logs the user out of this console."
		f, method = form{title: "Edit the user " + quote(v.name()), Cancel: address("user", "name", v.name())}, http.MethodPatch
	}
	var boxes []*input
	for _, tag := range userTags {
		boxes = append(boxes, checkbox(tag.name, tag.name, tag.meaning, slices.Contains(tags, tag.name)))
	}
	f.Inputs, f.Button = slices.Concat(f.Inputs, []*input{password, repeated}, boxes), "Save"
	f.submit = func() (string, string, error) {
		if password.Value != repeated.Value {
			return "", "", invalid("The two passwords differ.")
		}
		for _, box := range boxes {
			if tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == box.Name }); box.checked() {
				tags = append(tags, box.Name)
			}
		}
		body := object{"tags": append([]string{}, tags...)}
		if password.Value != "" {
			body["password"] = password.Value
		}
		return address("user", "name", name.Value), "Saved the user " + quote(name.Value) + ".", v.change(method, at("usagi/users", name.Value), body)
	}
	return v.offer(f)
}

func deleteUser(v *visit) *view {
	path := at("users", v.name())
	v.find("user", path)
	var connections []object
	v.read(address(at("connections/username", v.name()), "columns", "name"), &connections)
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the user " + quote(v.name()), target: path, back: address("user", "name", v.name()), next: "users",
		consequence: when(v.name() == v.session.user, "That is you: you will be logged out. ") + "This removes their permissions and closes " +
			plural(len(connections), "connection") + when(len(connections) > 0, ", which "+v.costOfClosing(connections...)) + ".",
	})
}
