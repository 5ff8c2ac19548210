package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// grants lists the permissions of the page's user or vhost. own says which of the two it is.
func (v *visit) grants(path, own string) []*table {
	// exchange is nil unless they are topic permissions.
	fields := func(user, vhost, exchange *string, rest ...field) []field {
		who := linkField("User", "user", nil, user)
		if own == "user" {
			who = linkField("Vhost", "vhost", nil, vhost)
		}
		button := func(label, page string) field {
			return buttonField(label, func() string {
				return address(page, "vhost", *vhost, "user", *user, "exchange", valueOf(exchange), "topic", when(exchange != nil, "true"))
			})
		}
		return slices.Concat([]field{who}, rest, []field{button("Edit", "grant"), button("Revoke", "revoke")})
	}
	p, t := new(apitypes.Permission), new(apitypes.TopicPermission)
	plain := listing[apitypes.Permission]{row: p, also: []any{&p.User},
		fields: fields(&p.User, &p.Vhost, nil, codeField("Configure", &p.Configure), codeField("Write", &p.Write), codeField("Read", &p.Read))}
	topic := listing[apitypes.TopicPermission]{row: t, also: []any{&t.User},
		fields: fields(&t.User, &t.Vhost, &t.Exchange, textField("Exchange", &t.Exchange), codeField("Write", &t.Write), codeField("Read", &t.Read))}
	tables := []*table{
		plain.within("grants", "Permissions", "There are none. A user needs permissions in a vhost to connect to it.").read(v, path+"/permissions"),
		topic.within("topics", "Topic permissions", "There are none, so any routing key may be used.").read(v, path+"/topic-permissions"),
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
	path := apiPath(list, v.scope(), v.query.Get("user"))
	if v.query.Has("topic") {
		return apiPath(path, v.query.Get("exchange"))
	}
	return path
}

func (v *visit) grantee() string {
	if v.query.Has("user") {
		return address("user", "name", v.query.Get("user"))
	}
	return address("vhost", "name", v.vhost())
}

// oldGrant returns the patterns of the one that the address names, or nil.
func (v *visit) oldGrant() *apitypes.Permission {
	topic := v.query.Has("topic")
	if v.scope() == "" || !v.query.Has("user") || topic && !v.query.Has("exchange") {
		return nil
	}
	if !topic {
		return lookUp[apitypes.Permission](v, v.namedGrant())
	}
	var found []apitypes.TopicPermission
	if v.call(http.MethodGet, v.namedGrant(), nil, &found) != nil {
		return nil
	}
	return &apitypes.Permission{Write: found[0].Write, Read: found[0].Read}
}

// grant edits the permissions that the address names, whose user and vhost then stay as they are, or else sets any.
func grant(v *visit) *view {
	noun, list := v.grantKind()
	old, topic := v.oldGrant(), v.query.Has("topic")
	vhost, user, exchange := v.vhostChoice(), nameBox("user", "User", v.query.Get("user"), v.names("users")...), nameBox("exchange", "Topic exchange", v.query.Get("exchange"))
	initial := cmp.Or(old, &apitypes.Permission{Configure: ".*", Write: ".*", Read: ".*"})
	subject, patterns := []*input{user, vhost}, []*input{
		patternBox("configure", "Configure", initial.Configure, "The queues and exchanges that they may declare and delete."),
		patternBox("write", "Write", initial.Write, "The exchanges that they may publish to, and the destinations that they may bind."),
		patternBox("read", "Read", initial.Read, "The queues that they may consume, peek at and purge, and the exchanges that they may bind to."),
	}
	if topic {
		subject, patterns = append(subject, exchange), []*input{
			patternBox("write", "Write", initial.Write, "The routing keys with which they may publish."), patternBox("read", "Read", initial.Read, "The routing keys with which they may bind."),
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
	f.headline = func(c apitypes.Change) string {
		return cmp.Or(when(c.Action == apitypes.Alter, "This replaces "), "This adds ") + whose() + "."
	}
	return v.showForm(v.confirmed(f, "Save", func() (request, error) {
		body := jsonBody{"exchange": exchange.Value}
		for _, in := range patterns {
			body[in.Name] = in.Value
		}
		return request{http.MethodPut, apiPath(list, vhost.Value, user.Value), body}, nil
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
