package console

import (
	"net/http"
	"net/url"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// fromDoctorName, in the address of a form that is only the first step of a fix, has the vhost whose findings to go back to.
const fromDoctorName = "from-doctor"

// A verdict is the doctor's findings, or the first of them.
type verdict struct {
	// Healthy makes the page show the Summary, since there is no problem to show.
	Healthy    bool
	Summary    string
	Findings   []finding
	Rest       link
	Discarded  []link
	Unexamined []apitypes.Omission
}

// AllClear says that nothing was discarded or left unexamined.
func (all *verdict) AllClear() bool { return len(all.Discarded)+len(all.Unexamined) == 0 }

type finding struct {
	apitypes.Finding
	Address string // of the object at fault, if it has a page
	Steps   []link
}

func showDoctor(v *visit) *view {
	return &view{
		template: "report", Title: "Doctor", Live: true, Body: report{Verdict: v.diagnose()},
		Lead: "What is wrong now, the worst first, and how to fix it.",
	}
}

func (v *visit) diagnose() *verdict {
	if v.isWithheld(v.scope()) {
		return &verdict{Unexamined: []apitypes.Omission{{Text: "You have no permissions in the vhost " + quote(v.scope()) + "."}}}
	}
	var diagnosis apitypes.Diagnosis
	v.read(v.scoped("usagi/doctor"), &diagnosis)
	all := &verdict{Healthy: diagnosis.Healthy, Summary: diagnosis.Summary, Unexamined: diagnosis.Unexamined}
	for _, f := range diagnosis.Findings {
		all.Findings = append(all.Findings, finding{f, v.addressAtFault(f), v.stepsOf(f)})
	}
	for _, d := range diagnosis.Discarded {
		all.Discarded = append(all.Discarded, link{Label: words(d.Cause), Note: d.Text, Address: address("drops", "vhost", v.scope(), "cause", d.Cause)})
	}
	return all
}

func (v *visit) addressAtFault(f apitypes.Finding) string {
	if f.Check == "lost_with_node" || f.Name == "amq.rabbitmq.reply-to" { // neither has a page
		return ""
	}
	switch f.Kind {
	case apitypes.Queue, apitypes.Exchange, apitypes.Connection, apitypes.Channel, apitypes.ConsumerGroupKind:
		return addressOf(f.Kind, f.Vhost, exchangeName(f.Name))
	case apitypes.Shovel:
		return address("shovels", "vhost", f.Vhost, "filter", f.Name)
	case apitypes.Policy:
		return address("policies", "vhost", f.Vhost)
	case apitypes.Node, apitypes.Cluster:
		return when(v.has(monitoring), "cluster")
	case apitypes.User:
		return address("user", "name", f.Name)
	}
	return ""
}

// stepsOf links to the page for each remedy, with its form filled in.
func (v *visit) stepsOf(f apitypes.Finding) (steps []link) {
	for _, r := range f.Remedies {
		var to string
		switch r.Action {
		case apitypes.DeclareExchange:
			to = address("declare-exchange", "vhost", f.Vhost, "name", r.Name, "type", r.Type, fromDoctorName, f.Vhost)
		case apitypes.DeclareQueue:
			to = address("declare-queue", "vhost", f.Vhost, "name", r.Name, fromDoctorName, f.Vhost)
		case apitypes.Bind:
			to = address("bind", "vhost", f.Vhost, "source", r.Name, "key", r.Key)
		case apitypes.AddPolicy:
			definition := argumentsBox("", "", "", decodeTable(r.Definition)).Value
			to = address("policy", "vhost", f.Vhost, "new-name", r.Name, "pattern", r.Pattern, "definition", definition)
		case apitypes.EditPolicy:
			to = addressOf("policy", f.Vhost, r.Name)
		case apitypes.EditOperatorPolicy:
			to = address("policy", "vhost", f.Vhost, "name", r.Name, "operator", "true")
		case apitypes.EditShovel:
			to = addressOf("shovel", f.Vhost, r.Name)
		case apitypes.EditUser:
			to = address("edit-user", "name", r.Name)
		case apitypes.Peek:
			to = address("messages", "vhost", f.Vhost, "name", r.Name, "state", r.State)
		case apitypes.Explain:
			to = explanationAddress(f.Vhost, r.Probe)
		case apitypes.ListDrops:
			to = address("drops", "vhost", f.Vhost, "kind", f.Kind, "name", exchangeName(f.Name), "cause", r.Cause)
		default:
			continue
		}
		if v.mayOpen(to) { // a node that is cut off changes nothing
			steps = append(steps, link{Label: r.Text, Address: to})
		}
	}
	return steps
}

// first keeps the first few findings, and replaces the rest with a link.
func (all *verdict) first(most int, rest string) *verdict {
	if len(all.Findings) > most {
		var left int
		for i, f := range all.Findings {
			left += f.More
			if i >= most {
				left++
			}
		}
		all.Findings, all.Rest = all.Findings[:most], link{Label: english.Plural(left, "more finding", ""), Address: rest}
	}
	if !all.Healthy {
		all.Discarded = nil
	}
	return all
}

// findingsAbout returns those that concern the page's object, or nil if none does.
func (v *visit) findingsAbout(kind string) *verdict {
	path := "usagi/doctor"
	if kind == apitypes.Queue || kind == apitypes.Exchange {
		path = apiPath(path, v.vhost())
	}
	var diagnosis apitypes.Diagnosis
	err := v.call(http.MethodGet, join(path, url.Values{"kind": {kind}, "name": {v.name()}}), nil, &diagnosis)
	if statusOf(err) != http.StatusNotFound { // the page says so itself, if it does not exist
		v.fail(err)
	}
	if len(diagnosis.Findings) == 0 {
		return nil
	}
	all := new(verdict)
	for _, f := range diagnosis.Findings {
		all.Findings = append(all.Findings, finding{f, when(f.Kind != kind, v.addressAtFault(f)), v.stepsOf(f)})
	}
	return all
}
