package console

import (
	"net/http"
	"slices"
)

// grants lists the permissions of the page's user or vhost: own says which that is, and other what
// the rows are.
func (v *visit) grants(path, other, own string) []*table {
	who := field{map[string]string{"user": "User", "vhost": "Vhost"}[other], other, "name", func(g object) cell {
		return cell{Text: g.text(other), Address: address(other, "name", g.text(other))}
	}}
	button := func(label, page string) field {
		return buttonField(label, func(g object) string {
			return address(page, "vhost", g.text("vhost"), "user", g.text("user"), "exchange", g.text("exchange"), "topic", when(g["exchange"] != nil, "true"))
		})
	}
	rest := []field{codeField("Write", "write"), codeField("Read", "read"), button("Edit", "grant"), button("Revoke", "revoke")}
	plain := listing{also: "user", fields: slices.Concat([]field{who, codeField("Configure", "configure")}, rest)}
	topic := listing{also: "user", fields: slices.Concat([]field{who, textField("Exchange", "exchange")}, rest)}
	tables := []*table{
		v.table(plain.within("grants", "Permissions", "There are none. A user needs permissions in a vhost to connect to it."), path+"/permissions"),
		v.table(topic.within("topics", "Topic permissions", "There are none, so any routing key may be used."), path+"/topic-permissions"),
	}
	tables[0].Actions = []link{{Label: "Grant permissions", Address: address("grant", own, v.name())}}
	tables[1].Actions = []link{{Label: "Limit routing keys", Address: address("grant", own, v.name(), "topic", "true")}}
	return tables
}

// grantKind says whether the address is about permissions or topic permissions.
func (v *visit) grantKind() (noun, list string) {
	topic := v.query.Has("topic")
	return when(topic, "topic ") + "permissions", when(topic, "topic-") + "permissions"
}

// namedGrant is the path of the one that the address names.
func (v *visit) namedGrant() string {
	_, list := v.grantKind()
	path := at(list, v.scope(), v.query.Get("user"))
	if v.query.Has("topic") {
		return at(path, v.query.Get("exchange"))
	}
	return path
}

func (v *visit) grantee() string {
	if v.query.Has("user") {
		return address("user", "name", v.query.Get("user"))
	}
	return address("vhost", "name", v.vhost())
}

// oldGrant is what the form begins with: everything, unless the address names a user and a vhost.
func (v *visit) oldGrant() (old object) {
	switch {
	case v.scope() == "" || !v.query.Has("user"):
	case v.query.Has("topic"):
		if found := v.firstOf(v.namedGrant(), "1").Items; len(found) > 0 {
			return found[0]
		}
	default:
		old = v.lookUp(v.namedGrant())
	}
	if old == nil {
		return object{"configure": ".*", "write": ".*", "read": ".*"}
	}
	return old
}

func grant(v *visit) *view {
	noun, list := v.grantKind()
	old, vhost, user := v.oldGrant(), v.vhostChoice(), nameBox("user", "User", v.query.Get("user"), v.names("users")...)
	inputs := []*input{
		patternBox("configure", "Configure", old.text("configure"), "The queues and exchanges that they may declare and delete."),
		patternBox("write", "Write", old.text("write"), "The exchanges that they may publish to, and the destinations that they may bind."),
		patternBox("read", "Read", old.text("read"), "The queues that they may consume, peek at and purge, and the exchanges that they may bind to."),
	}
	if v.query.Has("topic") {
		inputs[0] = nameBox("exchange", "Topic exchange", v.query.Get("exchange"))
		inputs[1].Help, inputs[2].Help = "The routing keys with which they may publish.", "The routing keys with which they may bind."
	}
	return v.offer(form{
		title: "Set " + noun, Button: "Save", Cancel: v.grantee(), Inputs: append([]*input{user, vhost}, inputs...),
		Intro: "Each is a regular expression, which may match anywhere: .* allows everything, and an empty one nothing. They replace any that the user has there.",
		submit: func() (string, string, error) {
			body := object{}
			for _, in := range inputs {
				body[in.Name] = in.Value
			}
			return v.grantee(), "Set the " + noun + " of " + quote(user.Value) + " in " + quote(vhost.Value) + ".", v.change(http.MethodPut, at(list, vhost.Value, user.Value), body)
		},
	})
}

func revoke(v *visit) *view {
	noun, _ := v.grantKind()
	v.read(v.namedGrant(), nil)
	consequence := "At once, they can no longer publish or consume there. No message is discarded."
	if v.query.Has("topic") {
		consequence = "They can then use any routing key on the exchange " + quote(v.query.Get("exchange")) + "."
	}
	return v.confirm(removal{
		verb: "Revoke", done: "Revoked", what: "the " + noun + " of " + quote(v.query.Get("user")) + " in " + quote(v.scope()),
		consequence: consequence, target: v.namedGrant(), back: v.grantee(),
	})
}
