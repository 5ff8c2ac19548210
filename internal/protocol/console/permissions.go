package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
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

// oldGrant is the one that the address names, or nil.
func (v *visit) oldGrant() object {
	topic := v.query.Has("topic")
	if v.scope() == "" || !v.query.Has("user") || topic && !v.query.Has("exchange") {
		return nil
	}
	if !topic {
		return v.lookUp(v.namedGrant())
	}
	var found []object
	if v.call(http.MethodGet, v.namedGrant(), nil, &found) != nil {
		return nil
	}
	return found[0]
}

// grant edits the permissions that the address names, whose user and vhost then stay as they are, or else sets any.
func grant(v *visit) *view {
	noun, list := v.grantKind()
	old, topic := v.oldGrant(), v.query.Has("topic")
	vhost, user, exchange := v.vhostChoice(), nameBox("user", "User", v.query.Get("user"), v.names("users")...), nameBox("exchange", "Topic exchange", v.query.Get("exchange"))
	pattern := func(name, label, help string) *input {
		return patternBox(name, label, cmp.Or(when(old == nil, ".*"), old.text(name)), help)
	}
	subject, patterns := []*input{user, vhost}, []*input{
		pattern("configure", "Configure", "The queues and exchanges that they may declare and delete."),
		pattern("write", "Write", "The exchanges that they may publish to, and the destinations that they may bind."),
		pattern("read", "Read", "The queues that they may consume, peek at and purge, and the exchanges that they may bind to."),
	}
	if topic {
		subject, patterns = append(subject, exchange), []*input{
			pattern("write", "Write", "The routing keys with which they may publish."), pattern("read", "Read", "The routing keys with which they may bind."),
		}
	}
	whose := func() string {
		return "the " + noun + " of " + quote(user.Value) + when(topic, " on "+quote(exchange.Value)) + " in " + quote(vhost.Value)
	}
	f := form{
		title: "Set " + noun, Cancel: v.grantee(), Inputs: append(subject, patterns...),
		Intro: "Each is a regular expression, which may match anywhere: .* allows everything, and an empty one nothing.",
	}
	if old != nil {
		f.title, f.Inputs = "Edit "+whose(), patterns
	}
	f.gist = func(c apitypes.Change) string {
		return cmp.Or(when(c.Action == apitypes.Alter, "This replaces "), "This adds ") + whose() + "."
	}
	return v.offer(v.confirmed(f, "Save", func() (request, error) {
		body := object{"exchange": exchange.Value}
		for _, in := range patterns {
			body[in.Name] = in.Value
		}
		return request{http.MethodPut, at(list, vhost.Value, user.Value), body}, nil
	}, func() (string, string) { return v.grantee(), "Set " + whose() + "." }))
}

func revoke(v *visit) *view {
	noun, _ := v.grantKind()
	v.read(v.namedGrant(), nil)
	consequence := "At once, they can no longer publish or consume there."
	if v.query.Has("topic") {
		consequence = "They can then use any routing key on the exchange " + quote(v.query.Get("exchange")) + "."
	}
	return v.confirm(removal{
		verb: "Revoke", done: "Revoked", what: "the " + noun + " of " + quote(v.query.Get("user")) + " in " + quote(v.scope()),
		consequence: consequence, target: v.namedGrant(), back: v.grantee(), hasDryRun: !v.query.Has("topic"),
	})
}
