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
			return address(page, "vhost", p.text("vhost"), "name", p.text("name"), "operator", when(operator, "true"))
		}
	}
	governed := func(label, list string) field {
		return countField(label, list).linked(func(p object) string {
			return when(p.count(list) > 0, governedBy(list, p.text("vhost"), p.text("name"), operator))
		})
	}
	fields := []field{
		{"Name", "name", "name", func(p object) cell { return cell{Text: p.text("name"), Address: to("policy")(p)} }},
		codeField("Pattern", "pattern"), textField("Applies to", "apply-to"), countField("Priority", "priority"), argumentsField("Definition", "definition"),
		governed("Queues", "queues"),
	}
	if !operator {
		fields = append(fields, governed("Exchanges", "exchanges"))
	}
	return v.acrossVhosts(listing{
		noun: "policies", also: "definition", empty: "There are no policies. A policy sets limits, retries or dead-lettering on all queues whose names match a pattern.",
		pairs: []string{"governed", "true"}, fields: append(fields, buttonField("Delete", to("delete-policy"))),
	}, "vhost")
}

// governedBy is the list of the queues or of the exchanges that a policy governs.
func governedBy(list, vhost, policy string, operator bool) string {
	return address(list, "vhost", vhost, when(operator, "operator_")+"policy", policy)
}

// listGoverned is a list of queues or of exchanges, which keeps to those of the address's policy if it has one.
func (v *visit) listGoverned(title string, l listing, actions ...link) *view {
	policy, operator := v.query.Get("policy"), v.query.Get("operator_policy")
	l.pairs, l.filterBy = append(slices.Clone(l.pairs), "policy", policy, "operator_policy", operator), []string{"name", "policy", "operator_policy"}
	governor := when(operator != "", "operator ") + "policy " + quote(cmp.Or(operator, policy))
	if policy+operator != "" {
		l.empty = "The " + governor + " governs no " + l.noun + "."
	}
	shown := listView(title, v.table(l, v.scoped(l.noun)), actions...)
	shown.Lead = when(policy+operator != "", "Those that the "+governor+" governs.")
	body := shown.Body.(report)
	body.Chips = v.policyChips(l.noun)
	shown.Body = body
	return shown
}

// mostChips is how many policies a list offers to be narrowed to. The list of policies leads to the others.
const mostChips = 12

func (v *visit) policyChips(list string) (chips []link) {
	if v.seesNoVhost() {
		return nil
	}
	narrowed := func(pairs ...string) string {
		return v.here(append([]string{"policy", "", "operator_policy", "", "page", ""}, pairs...)...)
	}
	for _, operator := range []bool{false, true} {
		parameter := when(operator, "operator_") + "policy"
		for _, p := range v.firstOf(v.scoped(when(operator, "operator-")+"policies"), maxNames, "columns", "name,apply-to").Items {
			name, applyTo := p.text("name"), p.text("apply-to")
			chip := link{Label: when(operator, "operator: ") + shorten(name, 32), Address: narrowed(parameter, name), Current: name == v.query.Get(parameter)}
			fits := list == "queues" && applyTo != "exchanges" || list == "exchanges" && !operator && (applyTo == "exchanges" || applyTo == "all")
			if fits && len(chips) < mostChips && !slices.Contains(chips, chip) {
				chips = append(chips, chip)
			}
		}
	}
	everything := !v.query.Has("policy") && !v.query.Has("operator_policy")
	if chips == nil && everything {
		return nil
	}
	return slices.Insert(chips, 0, link{Label: "any policy or none", Address: narrowed(), Current: everything})
}

// policyField leads to the page of the policy that governs a queue or an exchange, and names an operator policy beneath.
var policyField = field{"Policy", "policy", "brief", func(o object) cell {
	policy, operator := o.text("policy"), o.text("operator_policy")
	shown := cell{Text: policy, Address: when(policy != "", addressOf("policy", o.text("vhost"), policy)), Note: when(operator != "", "operator: "+operator)}
	if policy == "" && operator != "" {
		shown.Badges = []string{}
	}
	return shown
}}

func listPolicies(v *visit) *view {
	capped := v.table(v.policyListing(true).within("operator", "Operator policies", "There are none. They set limits that no policy or argument can lift."), v.scoped("operator-policies"))
	shown := listView("Policies", nil, link{Label: "Add a policy", Address: address("policy", "vhost", v.scope()), Class: "primary"})
	shown.Body = report{Tables: []*table{v.table(v.policyListing(false), v.scoped("policies")), capped}}
	capped.Actions = []link{{Label: "Add an operator policy", Address: address("policy", "vhost", v.scope(), "operator", "true")}}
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
			c.Address = address("policies", "vhost", v.vhost(), "filter", when(f.member == "policy", c.Text))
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
	vhost, name := v.vhostChoice(), nameBox("name", "Name", cmp.Or(v.name(), v.query.Get("new-name")))
	f := form{title: "New " + noun, Inputs: []*input{vhost, name}, Cancel: address("policies", "vhost", v.scope())}
	var old object
	if v.name() != "" {
		old, f.title, f.Inputs = v.find(noun, at(list, v.vhost(), v.name())), "Edit the "+noun+" "+quote(v.name()), nil
	}
	pattern := patternBox("pattern", "Pattern", old.text("pattern"), "A regular expression, which may match anywhere in a name. For every name, write .*")
	pattern.Example, pattern.Required = `^jobs\.`, true
	if old != nil && pattern.Value == "" { // as a command or a file may have it
		pattern.Value = ".*"
	}
	applyTo := choice("apply-to", "Applies to", cmp.Or(old.text("apply-to"), "queues"), "queues", "classic_queues", "quorum_queues", "streams", "exchanges", "all")
	priority := nameBox("priority", "Priority", cmp.Or(old.text("priority"), "0"))
	priority.Help = "Of the policies that match a name, only the highest applies."
	definition := argumentsBox("definition", "Definition", "max-length = 100000\ndead-letter-exchange = failed", old.inner("definition"))
	f.Inputs = append(f.Inputs, pattern, applyTo, priority, definition)
	shown := v.offer(v.confirmed(f, "Save", func() (request, error) {
		path := at(list, vhost.Value, name.Value)
		values, err := definition.arguments()
		body := object{"pattern": pattern.Value, "apply-to": applyTo.Value, "priority": priority.Value, "definition": values}
		return request{http.MethodPut, path, body}, cmp.Or(err, v.checkNew(noun, path))
	}, func() (string, string) { return f.Cancel, "Saved the " + noun + " " + quote(name.Value) + "." }))
	if shown != nil && old != nil {
		shown.Kind = "In the vhost " + v.vhost()
		shown.Actions = []link{{Label: "Its queues", Address: governedBy("queues", v.vhost(), v.name(), v.query.Has("operator"))}}
	}
	return shown
}

func deletePolicy(v *visit) *view {
	noun, list := v.policyKind()
	path := at(list, v.vhost(), v.name())
	v.find(noun, path)
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the " + noun + " " + quote(v.name()), target: path, back: address("policies", "vhost", v.scope()), hasDryRun: true,
		consequence: "What it governs follows the next policy that matches, or none, at once.",
	})
}
