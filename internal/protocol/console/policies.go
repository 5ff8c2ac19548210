package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// policyListing is for policies, or for operator policies, which only an administrator may change.
func (v *visit) policyListing(operator bool) listing[apitypes.PolicyInfo] {
	p := new(apitypes.PolicyInfo)
	to := func(page string) func() string {
		return func() string {
			return address(page, "vhost", p.Vhost, "name", p.Name, "operator", when(operator, "true"))
		}
	}
	governed := func(label, list string, count **int) field {
		return field{label, count, "number", func() cell {
			n := valueOf(*count)
			return cell{Text: formatCount(float64(n)), Faint: n == 0, Address: when(n > 0, governedBy(list, p.Vhost, p.Name, operator))}
		}}
	}
	fields := []field{
		textField("Name", &p.Name).classed("name").linked(to("policy")),
		codeField("Pattern", &p.Pattern), textField("Applies to", &p.ApplyTo), countField("Priority", &p.Priority), argumentsField("Definition", &p.Definition),
		governed("Queues", "queues", &p.Queues),
	}
	if !operator {
		fields = append(fields, governed("Exchanges", "exchanges", &p.Exchanges))
	}
	return listing[apitypes.PolicyInfo]{
		row: p, noun: "policies", empty: "There are no policies. A policy sets limits, retries or dead-lettering on all queues whose names match a pattern.",
		also: []any{&p.Definition}, pairs: []string{"governed", "true"}, fields: append(fields, buttonField("Delete", to("delete-policy"))),
	}.acrossVhosts(v, &p.Vhost)
}

// governedBy is the list of the queues or of the exchanges that a policy governs.
func governedBy(list, vhost, policy string, operator bool) string {
	return address(list, "vhost", vhost, when(operator, "operator_")+"policy", policy)
}

// listGoverned shows a list of queues or of exchanges, narrowed to those of a policy if the address names one.
func listGoverned[T any](v *visit, title string, l listing[T], actions ...link) *view {
	policy, operator := v.query.Get("policy"), v.query.Get("operator_policy")
	l.pairs = append(l.pairs, "policy", policy, "operator_policy", operator)
	governor := when(operator != "", "operator ") + "policy " + quote(cmp.Or(operator, policy))
	if policy+operator != "" {
		l.empty = "The " + governor + " governs no " + l.noun + "."
	}
	shown := listView(title, l.read(v, v.scoped(l.noun)), actions...)
	shown.Lead = when(policy+operator != "", "Those that the "+governor+" governs.")
	body := shown.Body.(report)
	body.Chips = v.policyChips(l.noun)
	shown.Body = body
	return shown
}

// mostChips is how many policies a list offers as filters. The page of policies links to the others.
const mostChips = 12

func (v *visit) policyChips(list string) (chips []link) {
	if v.seesNoVhost() {
		return nil
	}
	narrowed := func(pairs ...string) string {
		return v.here(append([]string{"policy", "", "operator_policy", "", "page", ""}, pairs...)...)
	}
	columns := columnsOf(func(p *apitypes.PolicyInfo) []any { return []any{&p.Name, &p.ApplyTo} })
	for _, operator := range []bool{false, true} {
		parameter := when(operator, "operator_") + "policy"
		for _, p := range firstOf[apitypes.PolicyInfo](v, v.scoped(when(operator, "operator-")+"policies"), maxNames, "columns", columns).Items {
			name, applyTo := p.Name, p.ApplyTo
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
// operatorPolicy is nil for what can have none.
func policyField[S ~string](vhost *string, policy, operatorPolicy *S) field {
	return field{"Policy", policy, "brief", func() cell {
		shown := linkCell("policy", *vhost, string(*policy))
		if operator := string(valueOf(operatorPolicy)); operator != "" {
			shown.Note = "operator: " + operator
			if *policy == "" {
				shown.Badges = []string{}
			}
		}
		return shown
	}}
}

func listPolicies(v *visit) *view {
	capped := v.policyListing(true).within("operator", "Operator policies", "There are none. They set limits that no policy or argument can lift.").read(v, v.scoped("operator-policies"))
	shown := listView("Policies", nil, link{Label: "Add a policy", Address: address("policy", "vhost", v.scope()), Class: "primary"})
	shown.Body = report{Tables: []*table{v.policyListing(false).read(v, v.scoped("policies")), capped}}
	capped.Actions = []link{{Label: "Add an operator policy", Address: address("policy", "vhost", v.scope(), "operator", "true")}}
	return shown
}

// definitionOf reads that of an exchange's policy, in the page's vhost. The API includes it only with a queue.
func (v *visit) definitionOf(policy string) apitypes.Table {
	if policy == "" {
		return nil
	}
	alike := firstOf[apitypes.PolicyInfo](v, apiPath("policies", v.vhost()), maxNames, "name", policy).Items
	if i := slices.IndexFunc(alike, func(p apitypes.PolicyInfo) bool { return p.Name == policy }); i >= 0 {
		return alike[i].Definition
	}
	return nil
}

func (v *visit) policyPanel(policy, operatorPolicy string, definition apitypes.Table) panel {
	p := panel{Title: "Effective policy", Empty: "No policy matches its name."}
	if policy != "" {
		p.Facts = append(p.Facts, cell{Label: "Policy", Text: policy, Address: address("policies", "vhost", v.vhost(), "filter", policy)})
	}
	if operatorPolicy != "" {
		p.Facts = append(p.Facts, cell{Label: "Operator policy", Text: operatorPolicy, Address: address("policies", "vhost", v.vhost())})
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
	old := new(apitypes.PolicyInfo)
	if v.name() != "" {
		old, f.title, f.Inputs = find[apitypes.PolicyInfo](v, noun, apiPath(list, v.vhost(), v.name())), "Edit the "+noun+" "+quote(v.name()), nil
	}
	pattern := patternBox("pattern", "Pattern", old.Pattern, "A regular expression, which may match anywhere in a name. For every name, write .*")
	pattern.Example, pattern.Required = `^jobs\.`, true
	if v.name() != "" && pattern.Value == "" { // as a command or a file may have it
		pattern.Value = ".*"
	}
	applyTo := choice("apply-to", "Applies to", cmp.Or(old.ApplyTo, "queues"), "queues", "classic_queues", "quorum_queues", "streams", "exchanges", "all")
	priority := nameBox("priority", "Priority", strconv.FormatInt(old.Priority, 10))
	priority.Help = "Of the policies that match a name, only the highest applies."
	definition := argumentsBox("definition", "Definition", "max-length = 100000\ndead-letter-exchange = failed", old.Definition)
	f.Inputs = append(f.Inputs, pattern, applyTo, priority, definition)
	shown := v.showForm(v.confirmed(f, "Save", func() (request, error) {
		path := apiPath(list, vhost.Value, name.Value)
		values, err := definition.arguments()
		body := jsonBody{"pattern": pattern.Value, "apply-to": applyTo.Value, "priority": priority.Value, "definition": values}
		return request{http.MethodPut, path, body}, cmp.Or(err, v.checkNew(noun, path))
	}, func() (string, string) { return f.Cancel, "Saved the " + noun + " " + quote(name.Value) + "." }))
	if shown != nil && v.name() != "" {
		shown.Kind = "In the vhost " + v.vhost()
		shown.Actions = []link{{Label: "Its queues", Address: governedBy("queues", v.vhost(), v.name(), v.query.Has("operator"))}}
	}
	return shown
}

func deletePolicy(v *visit) *view {
	noun, list := v.policyKind()
	path := apiPath(list, v.vhost(), v.name())
	find[apitypes.PolicyInfo](v, noun, path)
	return v.confirm(removal{
		verb: "Delete", done: "Deleted", what: "the " + noun + " " + quote(v.name()), target: path, back: address("policies", "vhost", v.scope()), hasDryRun: true,
		consequence: "What it governs follows the next policy that matches, or none, at once.",
	})
}
