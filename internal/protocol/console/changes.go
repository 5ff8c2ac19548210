package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file turns the API's dry runs into previews.

// changesSize is how many changes a preview shows at a time.
const changesSize = 20

// A request is a change that the API can also do as a dry run.
type request struct {
	method, target string
	body           any
}

// confirmed makes a form preview the request that compose builds from its inputs, and send the same one once the user has
// confirmed.
func (v *visit) confirmed(f form, button string, compose func() (request, error), afterwards func() (next, notice string)) form {
	f.Button = cmp.Or(f.Button, "Preview")
	f.preview = func() (*preview, error) {
		r, err := compose()
		if err != nil {
			return nil, err
		}
		found, err := v.dryRun(r)
		p := v.previewOf(found, button)
		if f.headline != nil && len(found.Changes) == 1 && found.Loss == (apitypes.Loss{}) {
			p.Figure = f.headline(found.Changes[0])
		}
		return p, err
	}
	f.submit = func() (string, string, error) {
		r, err := compose()
		next, notice := afterwards()
		if err != nil {
			return "", "", err
		}
		return next, notice, v.call(r.method, r.target, r.body, nil)
	}
	return f
}

func (v *visit) dryRun(r request) (found apitypes.Preview, err error) {
	if v.cutOff { // or the API would wait for the others first
		return found, &problem{http.StatusServiceUnavailable, "This node is cut off from the cluster’s majority, so it can neither count nor change anything."}
	}
	err = v.call(r.method, "usagi/preview/"+r.target, r.body, &found)
	return found, err
}

func (v *visit) previewOf(found apitypes.Preview, button string) *preview {
	p := &preview{Figure: found.Summary, Button: button, Danger: found.Loss != apitypes.Loss{}}
	if len(found.Changes) == 0 {
		p.Figure, p.Button = "All of this is so already, and nothing would change.", ""
		return p
	}
	for _, c := range found.Changes {
		transient := slices.Contains([]string{apitypes.Queue, apitypes.Connection, "consumer"}, c.Kind) && c.Uncounted == 0
		p.effects = append(p.effects, effect{digest(fmt.Sprintf("%q %q %q %q %q %d", c.Action, c.Kind, c.Vhost, c.Name, c.Fields, c.Uncounted)), c.Messages(), c.Discarded, transient})
	}
	p.Changes = v.tableOfChanges(found.Changes)
	if len(found.Changes) > 1 {
		p.Lines = []string{summarise(found.Changes)}
	}
	if slices.ContainsFunc(found.Changes, func(c apitypes.Change) bool {
		return c.Kind == apitypes.User && c.Name == v.session.user && c.Notes != nil
	}) {
		p.Lines = append(p.Lines, "It changes your own password, so you will be logged out as soon as it is done.")
	}
	for _, r := range found.Remarks {
		p.Lines = append(p.Lines, r.Text+": "+r.Subjects[0]+when(len(r.Subjects) > 1, " and "+formatCount(float64(len(r.Subjects)-1))+" more")+".")
	}
	return p
}

// changeWords have the words for each action, in a sentence and on a badge.
var changeWords = []struct{ action, verb, badge, tone string }{
	{apitypes.Add, "adds", "added", "good"}, {apitypes.Alter, "changes", "changed", "warning"}, {apitypes.Remove, "deletes", "deleted", "critical"},
	{apitypes.Close, "closes", "closed", "warning"}, {apitypes.Skip, "passes over", "passed over", ""}, {apitypes.Affect, "affects", "affected", "warning"},
}

// summarise counts the changes in a sentence, such as: It adds 1 policy; it changes 3 queues and 1 exchange.
func summarise(changes []apitypes.Change) string {
	var clauses []string
	for _, a := range changeWords {
		var kinds []string
		counts := map[string]int{}
		for _, c := range changes {
			if c.Action == a.action {
				counts[c.Kind]++
			}
			if c.Action == a.action && counts[c.Kind] == 1 {
				kinds = append(kinds, c.Kind)
			}
		}
		for i, kind := range kinds {
			if strings.HasSuffix(kind, "s") { // permissions, and limits
				kinds[i] = english.Plural(counts[kind], "set", "") + " of " + kind
			} else {
				kinds[i] = english.Plural(counts[kind], kind, "")
			}
		}
		if kinds != nil {
			clauses = append(clauses, a.verb+" "+english.WordSeries(kinds, "and"))
		}
	}
	return "It " + strings.Join(clauses, "; it ") + "."
}

func (v *visit) tableOfChanges(changes []apitypes.Change) *table {
	c := new(apitypes.Change)
	l := listing[apitypes.Change]{row: c, key: "changes_", fields: []field{
		{"What", nil, "name", func() cell {
			shown := cell{Text: c.Name, Note: c.Kind + when(c.Vhost != "" && len(v.vhosts) > 1, " in the vhost "+c.Vhost)}
			for _, a := range changeWords {
				if a.action == c.Action {
					shown.Marks = []mark{{a.badge, a.tone}}
				}
			}
			return shown
		}},
		{"How", nil, "code how", func() cell {
			shown := cell{Badges: []string{}, Note: strings.Join(c.Notes, " ")}
			for _, f := range c.Fields {
				shown.Badges = append(shown.Badges, f.String())
			}
			return shown
		}},
	}}
	if slices.ContainsFunc(changes, func(c apitypes.Change) bool { return c.Gist() != "" }) {
		l.fields = append(l.fields, field{"Messages", nil, "", func() cell { return cell{Text: c.Gist(), Class: when(c.Gist() != "", "critical")} }})
	}
	part := v.listQuery(l.key)
	part.size = changesSize
	return l.layOut(v, part, pageOf(changes, part.number, part.size))
}

// A removal is a DELETE that asks for confirmation first.
type removal struct {
	verb, what  string // "Delete", and "queue “jobs”"
	consequence string
	// hasDryRun says that the API counts what is lost. Otherwise discards is the number of messages in the consequence.
	hasDryRun bool
	discards  int
	target    string // in the API
	// premise is anything else in the consequence that must still be true when it is confirmed.
	premise string
	// guard is a query that makes the request itself conditional, such as ?if-empty=true.
	guard      string
	back, next string
	done       string
}

func (v *visit) confirm(r removal) *view {
	return v.showForm(form{
		title: r.verb + " " + r.what + "?", Cancel: r.back, preview: func() (*preview, error) { return v.previewRemoval(r) },
		submit: func() (string, string, error) {
			return cmp.Or(r.next, r.back), r.done + " " + r.what + ".", v.change(http.MethodDelete, r.target+r.guard, nil)
		},
	})
}

func (v *visit) previewRemoval(r removal) (*preview, error) {
	p := &preview{Button: r.verb, effects: []effect{{digest: digest(r.target), messages: r.discards}}}
	if r.hasDryRun {
		found, err := v.dryRun(request{http.MethodDelete, r.target, nil})
		if err != nil {
			return nil, err
		}
		p = v.previewOf(found, r.verb)
		if len(found.Changes) == 1 { // which the title names
			p.Changes, p.Lines = nil, found.Changes[0].Notes
		}
	}
	p.Danger, p.effects = true, append(p.effects, effect{digest: digest(r.premise)})
	if r.consequence != "" {
		p.Lines = append([]string{r.consequence}, p.Lines...)
	}
	return p, nil
}
