package console

import (
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var userTags = []struct{ name, meaning string }{
	{"management", "Use this console and the HTTP API, in the vhosts in which they have permissions."},
	{policymaker, "That, and manage the policies there."},
	{monitoring, "What management may, and see the node and every connection."},
	{administrator, "Everything, including users, vhosts and permissions."},
}

func listUsers(v *visit) *view {
	u := new(apitypes.UserInfo)
	l := listing[apitypes.UserInfo]{row: u, noun: "users", empty: "There are no users.", also: []any{&u.Tags, &u.PasswordHash}, fields: []field{
		linkField("Name", "user", nil, &u.Name).badged(func() []string { return []string{when(u.PasswordHash == "", "no password")} }),
		tagsField("Tags", &u.Tags),
	}}
	return listView("Users", l.read(v, "users"), link{Label: "Add a user", Address: "edit-user", Class: "primary"})
}

func showUser(v *visit) *view {
	path := apiPath("users", v.name())
	u := find[apitypes.UserInfo](v, "user", path)
	facts := append(cellsOf(tagsField("Tags", &u.Tags)), cell{Label: "Connections", Text: formatCount(float64(v.countOf(apiPath("connections/username", v.name()))))})
	shown := &view{
		template: "report", Kind: "User", Title: v.name(),
		Actions: []link{{Label: "Edit", Address: address("edit-user", "name", v.name())}, {Label: "Delete", Address: address("delete-user", "name", v.name()), Class: "wary"}},
		Body:    report{Tables: v.grants(path, "user"), Panels: []panel{{Title: "Account", Facts: append(facts, entriesOf(u.Limits)...)}}},
	}
	if slices.Contains(u.Tags, "protected") {
		shown.Lead, shown.Actions = "A protected user can be changed only with usagi ctl, on the node’s own machine.", nil
	} else if v.isLastAdministrator(v.name()) {
		shown.Lead, shown.Actions = "The last administrator, who keeps that tag and cannot be deleted until there is another.", shown.Actions[:1]
	}
	return shown
}

// editUser adds one, if the address names none. It keeps the tags for which it has no box.
func editUser(v *visit) *view {
	name := nameBox("name", "Name", v.name())
	password := &input{Kind: passwordInput, Name: passwordName, Label: "Password", Required: v.name() == ""}
	repeated := &input{Kind: passwordInput, Name: repeatedName, Label: "Password again", Required: password.Required}
	f, method := form{title: "New user", Intro: "A user with no tag can use AMQP only.", Inputs: []*input{name}, Cancel: "users"}, http.MethodPost
	var tags []string
	if v.name() != "" {
		tags, password.Help = find[apitypes.UserInfo](v, "user", apiPath("users", v.name())).Tags, "Leave it empty to keep it. A new one logs the user out of this console."
		f, method = form{title: "Edit the user " + quote(v.name()), Cancel: address("user", "name", v.name())}, http.MethodPatch
	}
	var boxes []*input
	for _, tag := range userTags {
		boxes = append(boxes, checkbox(tag.name, tag.name, tag.meaning, slices.Contains(tags, tag.name)))
	}
	f.Inputs, f.Button = slices.Concat(f.Inputs, []*input{password, repeated}, boxes), "Save"
	chosen := func() []string {
		all := slices.DeleteFunc(append([]string{}, tags...), func(tag string) bool {
			return slices.ContainsFunc(boxes, func(box *input) bool { return box.Name == tag })
		})
		for _, box := range boxes {
			if box.checked() {
				all = append(all, box.Name)
			}
		}
		return all
	}
	f.headline = func(apitypes.Change) string {
		return describeTags(name.Value, tags, chosen(), name.Value == v.session.user)
	}
	f = v.confirmed(f, "Confirm", func() (request, error) {
		body := jsonBody{"tags": chosen()}
		if password.Value != repeated.Value {
			return request{}, invalid("The two passwords differ.")
		}
		if password.Value != "" {
			body["password"] = password.Value
		}
		return request{method, apiPath("usagi/users", name.Value), body}, nil
	}, func() (string, string) {
		next := address("user", "name", name.Value)
		if name.Value == v.session.user && !slices.Contains(chosen(), administrator) {
			next = "./"
		}
		return next, "Saved the user " + quote(name.Value) + "."
	})
	previewAny := f.preview
	f.preview = func() (*preview, error) { // only tags need confirming
		if slices.Equal(slices.Sorted(slices.Values(tags)), slices.Sorted(slices.Values(chosen()))) {
			return nil, nil
		}
		return previewAny()
	}
	return v.showForm(f)
}

func describeTags(user string, before, after []string, own bool) string {
	switch was, is := slices.Contains(before, administrator), slices.Contains(after, administrator); {
	case is && !was:
		return "This makes " + quote(user) + " an administrator, who can give themselves any permission."
	case was && !is && own:
		return "You will no longer be an administrator, and cannot undo this yourself."
	}
	return "This changes what " + quote(user) + " may do in the console and the HTTP API."
}

// isLastAdministrator says that the API would refuse to delete a user, or to take their tag.
func (v *visit) isLastAdministrator(name string) bool {
	var users []apitypes.UserInfo
	v.read(address("users", "columns", columnsOf(func(u *apitypes.UserInfo) []any { return []any{&u.Name, &u.Tags, &u.PasswordHash} })), &users)
	users = slices.DeleteFunc(users, func(u apitypes.UserInfo) bool {
		return u.PasswordHash == "" || !slices.Contains(u.Tags, administrator)
	})
	return len(users) == 1 && users[0].Name == name
}

func deleteUser(v *visit) *view {
	path := apiPath("users", v.name())
	find[apitypes.UserInfo](v, "user", path)
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the user " + quote(v.name()), target: path, back: address("user", "name", v.name()), next: "users", hasDryRun: true,
		consequence: when(v.name() == v.session.user, "That is you: you will be logged out. ") + "Their permissions go too.",
	})
}
