package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file keeps a list that the user sees only part of from looking whole.

// gaps are what a reply of the API's leaves out.
type gaps struct {
	vhosts, users bool
	nodes         []string
}

var withheldColumns = columnsOf(func(h *apitypes.VhostDefinition) []any { return []any{&h.Name, &h.ContentsWithheld} })

// readVhosts finds those that the user knows of, and those of them in which the user has no permissions.
func (v *visit) readVhosts() {
	for _, h := range firstOf[apitypes.VhostDefinition](v, "vhosts", maxNames, "columns", withheldColumns).Items {
		v.vhosts = append(v.vhosts, h.Name)
		if h.ContentsWithheld {
			v.withheld = append(v.withheld, h.Name)
		}
	}
}

// isWithheld says that the user sees a vhost's clients and totals, but not its queues and exchanges.
func (v *visit) isWithheld(vhost string) bool { return slices.Contains(v.withheld, vhost) }

// ownVhosts are those whose queues and exchanges the user may see.
func (v *visit) ownVhosts() []string { return slices.DeleteFunc(slices.Clone(v.vhosts), v.isWithheld) }

// seesNoVhost says that the user may see no queue or exchange within the page's scope.
func (v *visit) seesNoVhost() bool { return v.isWithheld(v.scope()) || len(v.ownVhosts()) == 0 }

// readPart is call for a GET whose reply may leave things out, which it records in g. A list that is refused because of the
// chosen vhost counts as empty, with that vhost left out.
func (v *visit) readPart(target string, into any, g *gaps) error {
	var got reply
	switch err := v.send(http.MethodGet, target, nil, &got); {
	case statusOf(err) == http.StatusForbidden && v.isWithheld(v.scope()) && v.scopeIsIn(target):
		g.vhosts = true
		return nil
	case err != nil:
		return err
	}
	withheld := got.header.Values(apitypes.WithheldHeader)
	g.vhosts, g.users = slices.Contains(withheld, apitypes.OtherVhosts), slices.Contains(withheld, apitypes.OtherUsers)
	for escaped := range strings.FieldsFuncSeq(got.header.Get(apitypes.UnansweredHeader), func(r rune) bool { return r == ',' }) {
		node, _ := url.PathUnescape(escaped) // the API has escaped it
		g.nodes = append(g.nodes, node)
	}
	return decode(got.Bytes(), into)
}

// scopeIsIn says whether a target names the chosen vhost. Any other may have been refused for want of a tag.
func (v *visit) scopeIsIn(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	return slices.Contains(strings.Split(path, "/")[1:], url.PathEscape(v.scope()))
}

// describeGaps returns a sentence, or nothing if there are none.
func (v *visit) describeGaps(g gaps) string {
	var parts []string
	switch {
	case !g.vhosts:
	case v.isWithheld(v.scope()):
		parts = append(parts, namesOf("vhost", v.scope())+", in which you have no permissions")
	case v.withheld != nil:
		parts = append(parts, namesOf("vhost", v.withheld...)+", in which you have no permissions")
	default:
		parts = append(parts, "the vhosts in which you have no permissions")
	}
	if g.users {
		parts = append(parts, "other users’ connections, which need the tag monitoring")
	}
	if g.nodes != nil {
		parts = append(parts, "the clients of "+namesOf("node", g.nodes...)+", which did not answer")
	}
	return when(parts != nil, "Not examined: "+strings.Join(parts, "; ")+".")
}

// namesOf is such as: the nodes “a” and “b”.
func namesOf(noun string, names ...string) string {
	if len(names) > apitypes.MostNamed {
		return english.Plural(len(names), noun, "")
	}
	return "the " + english.PluralWord(len(names), noun, "") + " " + firstNames(names)
}

// markGaps says above a table what it leaves out, and keeps an empty one from saying that there is nothing.
func (v *visit) markGaps(t *table, noun string, g gaps) {
	t.Gaps = v.describeGaps(g)
	if t.Gaps != "" {
		t.Empty = "There are no " + cmp.Or(noun, "rows") + " that you can see."
	}
	t.noVhost = g.vhosts && v.seesNoVhost()
}

// withoutVhost takes the place of a page about one vhost, for a user who may see into none.
func (v *visit) withoutVhost(title, noun string) *view {
	t := new(table)
	v.markGaps(t, noun, gaps{vhosts: true})
	return listView(title, t)
}
