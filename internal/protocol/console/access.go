package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// The API decides what a user may do. This file only keeps the console from offering what that would refuse.

// A requirement is what a page requires of its user.
type requirement struct {
	tag string
	// rights are permissions in the address's vhost.
	rights []right
	// changes says that the page is of no use on a node that is cut off.
	changes bool
}

// A right is a permission on the object that one of the parameters in namedBy names, or on any name if the address has none of
// them.
type right struct {
	granted func(apitypes.Permitted) bool
	namedBy []string
}

func mayConfigure(namedBy ...string) right {
	return right{func(p apitypes.Permitted) bool { return p.Configure }, namedBy}
}

func mayWrite(namedBy ...string) right {
	return right{func(p apitypes.Permitted) bool { return p.Write }, namedBy}
}

func mayRead(namedBy ...string) right {
	return right{func(p apitypes.Permitted) bool { return p.Read }, namedBy}
}

func changing(tag string, rights ...right) requirement { return requirement{tag, rights, true} }

// requirements leaves out the pages that are for everybody.
var requirements = map[string]requirement{
	"cluster": {tag: monitoring}, "shovels": {tag: shovelViewer},
	"vhosts": {tag: administrator}, "vhost": {tag: administrator}, "users": {tag: administrator}, "user": {tag: administrator},
	"definitions": {tag: administrator}, "backup": {tag: administrator}, "audit": {tag: administrator},
	"messages": {rights: []right{mayRead("name")}}, "delayed": {rights: []right{mayRead("name")}},

	"declare-queue": changing("", mayConfigure("name")), "delete-queue": changing("", mayConfigure("name")),
	"purge-queue": changing("", mayRead("name")), "transfer": changing("", mayRead("name")),
	"declare-exchange": changing("", mayConfigure("name")), "delete-exchange": changing("", mayConfigure("name")),
	"bind":    changing("", mayRead("source"), mayWrite("queue", "exchange")),
	"unbind":  changing("", mayRead("source"), mayWrite("queue", "exchange")),
	"publish": changing("", mayWrite("exchange")),

	"alter-topic":  changing("", mayConfigure("name")),
	"create-topic": changing("", mayConfigure("name")), "grow-topic": changing("", mayConfigure("name")), "delete-topic": changing("", mayConfigure("name")),

	"reset-group": changing("", mayRead("topic")), "delete-group": changing("", mayRead()),

	"shovel": changing(policymaker), "restart-shovel": changing(policymaker), "delete-shovel": changing(policymaker),
	"policy": changing(policymaker), "delete-policy": changing(policymaker),
	"edit-vhost": changing(administrator), "delete-vhost": changing(administrator), "edit-user": changing(administrator), "delete-user": changing(administrator),
	"grant": changing(administrator), "revoke": changing(administrator), "export": changing(administrator), "download-backup": changing(administrator),
}

// requirementOf returns a page's requirement, raised by any parameters that need more.
func requirementOf(page string, query url.Values) requirement {
	d := requirements[page]
	switch {
	case query.Has("operator") && d.tag == policymaker:
		d.tag = administrator
	case page == "transfer" && query.Get("kind") == apitypes.Exchange:
		d.rights = []right{mayRead("name"), mayConfigure("name")}
	case page == "transfer" && query.Get("do") != "delete":
		d.rights = []right{mayRead("name"), mayWrite("to")}
	case page == "publish" && query.Has("key") && !query.Has("exchange"):
		query.Set("exchange", defaultExchange)
	}
	return d
}

// checkTag refuses a page for which the user lacks the tag.
func (v *visit) checkTag() error {
	if tag := requirementOf(v.path, withParameters(v.query, nil)).tag; !v.has(tag) {
		return &problem{http.StatusForbidden, "This page needs the tag " + tag + ". An administrator can give it to you."}
	}
	return nil
}

// mayOpen says whether the user may use the page at an address.
func (v *visit) mayOpen(address string) bool {
	page, rest, _ := strings.Cut(address, "?")
	if _, restricted := requirements[page]; !restricted {
		return true
	}
	query, _ := url.ParseQuery(rest) // it is one of the console's own
	d := requirementOf(page, query)
	if !v.has(d.tag) || d.changes && v.cutOff {
		return false
	}
	vhosts := v.ownVhosts()
	if query.Has("vhost") {
		vhosts = query["vhost"]
	}
	hasRights := func(vhost string) bool {
		return !v.isWithheld(vhost) && !slices.ContainsFunc(d.rights, func(r right) bool { return !v.hasRight(vhost, r, query) })
	}
	return d.rights == nil && d.tag != policymaker || slices.ContainsFunc(vhosts, hasRights)
}

func (v *visit) hasRight(vhost string, r right, query url.Values) bool {
	var name string
	for _, parameter := range r.namedBy {
		name = cmp.Or(name, query.Get(parameter))
	}
	target := address(apiPath("usagi/permitted", vhost), "name", name)
	permitted, known := v.permitted[target]
	if !known {
		_ = v.call(http.MethodGet, target, nil, &permitted) // a refusal leaves none
		v.permitted[target] = permitted
	}
	return r.granted(permitted)
}

// removeRefused takes out of a view the links that would be refused, and returns the labels of the tabs and actions among
// them.
func (v *visit) removeRefused(shown *view) (withdrawn []string) {
	refused := func(l link) bool { return !v.mayOpen(l.Address) }
	for _, l := range slices.Concat(shown.Tabs, shown.Actions) {
		if refused(l) {
			withdrawn = append(withdrawn, l.Label)
		}
	}
	shown.Tabs, shown.Actions = slices.DeleteFunc(shown.Tabs, refused), slices.DeleteFunc(shown.Actions, refused)
	body, _ := shown.Body.(report)
	v.unlinkRefused(body.Tiles)
	for _, p := range body.Panels {
		v.unlinkRefused(p.Facts)
	}
	for _, t := range body.Tables {
		t.Actions = slices.DeleteFunc(t.Actions, refused)
		for _, row := range t.Rows {
			v.unlinkRefused(row)
		}
	}
	return withdrawn
}

func (v *visit) unlinkRefused(cells []cell) {
	for i := range cells {
		switch c := &cells[i]; {
		case v.mayOpen(c.Address):
		case c.Class == "act":
			c.Text, c.Address = "", ""
		default:
			c.Address = ""
		}
	}
}
