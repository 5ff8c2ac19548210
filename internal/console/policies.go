package console

import (
	"cmp"
	"net/http"
	"slices"
)

// policyListing is for policies, or for operator policies, which only an administrator may change.
func (v *visit) policyListing(operator bool) listing {
	to := func(page string) func(object) string {
		return func(p object) string {
			return when(v.mayChangePolicies(operator), address(page, "vhost", p.text("vhost"), "name", p.text("name"), "operator", when(operator, "true")))
		}
	}
	return v.acrossVhosts(listing{
		noun: "policies", also: "definition", empty: "There are no policies. A policy sets limits, retries or dead-lettering on all queues whose names match a pattern.",
		fields: []field{
			{"Name", "name", "name", func(p object) cell { return cell{Text: p.text("name"), Address: to("policy")(p)} }},
			codeField("Pattern", "pattern"), textField("Applies to", "apply-to"), countField("Priority", "priority"),
			argumentsField("Definition", "definition"), buttonField("Delete", to("delete-policy")),
		},
	}, "vhost")
}

func (v *visit) mayChangePolicies(operator bool) bool {
	return v.has(cmp.Or(when(operator, administrator), policymaker))
}

func listPolicies(v *visit) *view {
	capped := v.table(v.policyListing(true).within("operator", "Operator policies", "There are none. They set limits that no policy or argument can lift."), v.scoped("operator-policies"))
	shown := listView("Policies", nil)
	shown.Body = report{Tables: []*table{v.table(v.policyListing(false), v.scoped("policies")), capped}}
	if v.mayChangePolicies(false) {
		shown.Actions = []link{{Label: "Add a policy", Address: address("policy", "vhost", v.scope()), Class: "primary"}}
	}
	if v.mayChangePolicies(true) {
		capped.Actions = []link{{Label: "Add an operator policy", Address: address("policy", "vhost", v.scope(), "operator", "true")}}
	}
	return shown
}

// policyOf gives the definition that governs an exchange, which the API tells only of a queue.
func (v *visit) policyOf(x object) object {
	if x.text("policy") == "" {
		return nil
	}
	alike := v.firstOf(at("policies", x.text("vhost")), maxNames, "name", x.text("policy")).Items
	if i := slices.IndexFunc(alike, func(p object) bool { return p.text("name") == x.text("policy") }); i >= 0 {
		return alike[i].inner("definition")
	}
	return nil
}

func (v *visit) policyPanel(governed, definition object) panel {
	p := panel{Title: "Effective policy", Empty: "No policy matches its name."}
	for _, f := range []field{textField("Policy", "policy"), textField("Operator policy", "operator_policy")} {
		if c := f.of(governed); !c.Faint {
			c.Address = address("policies", "vhost", v.vhost())
			p.Facts = append(p.Facts, c)
		}
	}
	p.Facts = append(p.Facts, entriesOf(definition)...)
	return p
}

// policyKind says which of the two lists the address is about.
func (v *visit) policyKind() (noun, list string) {
	if v.query.Has("operator") {
		return "operator policy", "operator-policies"
	}
	return "policy", "policies"
}

// editPolicy adds one, if the address names none.
func editPolicy(v *visit) *view {
	noun, list := v.policyKind()
	vhost, name := v.vhostChoice(), nameBox("name", "Name", v.name())
	f := form{
		title: "New " + noun, Inputs: []*input{vhost, name}, Button: "Save", Cancel: address("policies", "vhost", v.scope()),
		Intro: "It applies at once: a new length limit drops or dead-letters the waiting messages that are past it. A shorter time to live is only for those that come later.",
	}
	var old object
	if v.name() != "" {
		old, f.title, f.Inputs = v.find(noun, at(list, v.vhost(), v.name())), "Edit the "+noun+" "+quote(v.name()), nil
	}
	pattern := patternBox("pattern", "Pattern", old.text("pattern"), "A regular expression, which may match anywhere in a name.")
	pattern.Example = `^jobs\.`
	applyTo := choice("apply-to", "Applies to", cmp.Or(old.text("apply-to"), "queues"), "queues", "classic_queues", "quorum_queues", "streams", "exchanges", "all")
	priority := nameBox("priority", "Priority", cmp.Or(old.text("priority"), "0"))
	priority.Help = "Of the policies that match a name, only the highest applies."
	definition := argumentsBox("definition", "Definition", "max-length = 100000\ndead-letter-exchange = failed", old.inner("definition"))
	f.Inputs = append(f.Inputs, pattern, applyTo, priority, definition)
	f.submit = func() (string, string, error) {
		path := at(list, vhost.Value, name.Value)
		values, err := definition.arguments()
		if err := cmp.Or(err, v.checkNew(noun, path)); err != nil {
			return "", "", err
		}
		return f.Cancel, "Saved the " + noun + " " + quote(name.Value) + ".",
			v.change(http.MethodPut, path, object{"pattern": pattern.Value, "apply-to": applyTo.Value, "priority": priority.Value, "definition": values})
	}
	return v.offer(f)
}

func deletePolicy(v *visit) *view {
	noun, list := v.policyKind()
	path := at(list, v.vhost(), v.name())
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the " + noun + " " + quote(v.name()), target: path, back: address("policies", "vhost", v.scope()),
		consequence: "Whatever matches " + quote(v.find(noun, path).text("pattern")) + " follows the next policy that matches it, or none, at once.",
	})
}
