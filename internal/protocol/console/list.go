package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const (
	pageSize = 50
	// partSize is for a table that shares its page with other things.
	partSize = 10
)

// A listing says how one of the API's lists becomes a table.
type listing struct {
	title  string
	noun   string // in the plural
	fields []field
	// also are the members that the fields use beside their own.
	also string
	// pairs are more parameters for the API.
	pairs []string
	// key begins its parameters in the page's address. The main table of a page has none, and it
	// alone has a filter.
	key   string
	empty string
	// filterBy are the members that the filter looks at, if not the name alone.
	filterBy []string
}

// A table is one page of a list.
type table struct {
	Title, Empty string
	Actions      []link
	Filter       *filter
	Heads        []head
	Rows         [][]cell
	Pager        pager
	// Gaps says what the rows leave out.
	Gaps string
	// noVhost says that they leave out every vhost, so that nothing can be added either.
	noVhost bool
}

type filter struct{ Noun, Text, Kept string }

type head struct {
	link
	Order string // for aria-sort
}

type pager struct{ Range, Previous, Next string }

// within makes a listing one part of a page.
func (l listing) within(key, title, empty string) listing {
	l.key, l.title, l.empty = key+"_", title, empty
	return l
}

// plain gives a table of things that are at hand, with no sorting or paging.
func (l listing) plain(items []object) *table {
	t := &table{Title: l.title, Empty: l.empty}
	for _, f := range l.fields {
		t.Heads = append(t.Heads, head{link: link{Label: f.label, Class: f.class}})
	}
	for _, item := range items {
		t.Rows = append(t.Rows, cellsOf(item, l.fields...))
	}
	return t
}

func (l listing) columns() string {
	members := strings.Fields("name vhost " + l.also)
	for _, f := range l.fields {
		if f.member != "" {
			members = append(members, f.member)
		}
	}
	return strings.Join(members, ",")
}

// acrossVhosts adds a column for the vhost, if the rows may be of several.
func (v *visit) acrossVhosts(l listing, member string) listing {
	if v.scope() == "" && len(v.vhosts) > 1 {
		l.fields = slices.Insert(slices.Clone(l.fields), 1, field{"Vhost", member, "place", textField("", member).show})
	}
	return l
}

// acrossNodes adds a column for the node, in a cluster.
func (v *visit) acrossNodes(l listing) listing {
	if v.clustered {
		l.fields = slices.Insert(slices.Clone(l.fields), 1, field{"Node", "node", "place", textField("", "node").show})
	}
	return l
}

// A cutting is the part of a list that the page's address asks for.
type cutting struct {
	filter, by   string
	descending   bool
	number, size int
}

func (v *visit) cutting(l listing) cutting {
	c := cutting{size: partSize}
	if l.key == "" {
		c.size, c.filter = pageSize, strings.TrimSpace(v.query.Get("filter"))
	}
	c.by, c.descending = strings.CutPrefix(v.query.Get(l.key+"sort"), "-")
	c.number, _ = strconv.Atoi(v.query.Get(l.key + "page"))
	return c
}

// table reads one page of a list of the API's.
func (v *visit) table(l listing, list string) *table {
	c := v.cutting(l)
	pairs := append([]string{"columns", l.columns(), "sort", c.by, "sort_reverse", when(c.descending, "true")}, l.pairs...)
	pairs = append(pairs, "name", c.filter, "filter_by", strings.Join(l.filterBy, ","), "page_size", strconv.Itoa(c.size))
	return v.lay(l, c, v.sheet(list, pairs, c.number))
}

// tableOf is table for things that are at hand, and that share their page.
func (v *visit) tableOf(l listing, items []object) *table {
	c := v.cutting(l)
	return v.lay(l, c, sheet{Items: items}.sorted(c.by, c.descending).cut(c.number, c.size))
}

// lay makes a sheet into a table, with links to the other sheets and orders.
func (v *visit) lay(l listing, c cutting, s sheet) *table {
	t := l.plain(s.Items)
	v.markGaps(t, l.noun, s.gaps)
	for i, f := range l.fields {
		if f.member != "" {
			v.makeSortable(&t.Heads[i], l.key, f, f.member == c.by, c.descending)
		}
	}
	if l.key == "" && s.Total > 0 {
		t.Filter, t.Empty = &filter{l.noun, c.filter, v.kept("page", "")}, "No "+l.noun+" match "+quote(c.filter)+"."
	}
	if s.Pages > 1 || l.key == "" {
		t.Pager = v.pager(l.key, max(s.Page, 1), c.size, len(s.Items), s.Page < s.Pages)
		t.Pager.Range += " of " + formatCount(float64(s.Matches))
	}
	return t
}

// makeSortable links a head to its column's order: the largest first, and then the other way.
func (v *visit) makeSortable(h *head, key string, f field, current, descending bool) {
	age := strings.Contains(f.class, "age") // the greatest is the earliest time
	next := strings.Contains(f.class, "number") && !age
	if current {
		next, h.Order = !descending, cmp.Or(when(descending != age, "descending"), "ascending")
	}
	h.Address = v.here(key+"sort", when(next, "-")+f.member, key+"page", "")
}

func (v *visit) pager(key string, number, size, shown int, more bool) pager {
	before := float64((number - 1) * size)
	return pager{
		Range:    formatCount(before+1) + "–" + formatCount(before+float64(shown)),
		Previous: when(number > 1, v.here(key+"page", when(number > 2, strconv.Itoa(number-1)))),
		Next:     when(more, v.here(key+"page", strconv.Itoa(number+1))),
	}
}

// listView is a page that is one table.
func listView(title string, t *table, actions ...link) *view {
	if t != nil && t.noVhost {
		actions = nil
	}
	return &view{template: "report", Title: title, Actions: actions, Live: true, Body: report{Tables: []*table{t}}}
}
