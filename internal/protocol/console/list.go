package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	pageSize = 50
	// smallPageSize is for a table that shares its page with other things.
	smallPageSize = 10
)

// A listing says how a list of items of type T becomes a table.
type listing[T any] struct {
	// row is what the fields point into. Each item is copied there in turn.
	row    *T
	title  string
	noun   string // in the plural
	fields []field
	// also has the addresses of what the fields read, besides their own members and the row's name and vhost.
	also []any
	// pairs are more parameters for the API, as names and values in turn.
	pairs []string
	// key is the prefix of its parameters in the page's address. The main table of a page has none, and only that has a
	// filter.
	key   string
	empty string
	// filterBy has the addresses of what the filter looks at, if not the name alone.
	filterBy []any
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
	// noVhost says that the user may see no vhost at all, so that nothing can be added either.
	noVhost bool
}

type filter struct{ Noun, Text, Kept string }

type head struct {
	link
	Order string // for aria-sort
}

type pager struct{ Range, Previous, Next string }

// within makes a listing one part of a page.
func (l listing[T]) within(key, title, empty string) listing[T] {
	l.key, l.title, l.empty = key+"_", title, empty
	return l
}

// plain makes a table of all the items, with no sorting or paging.
func (l listing[T]) plain(items []T) *table {
	t := &table{Title: l.title, Empty: l.empty}
	for _, f := range l.fields {
		t.Heads = append(t.Heads, head{link: link{Label: f.label, Class: f.class}})
	}
	for _, item := range items {
		*l.row = item
		t.Rows = append(t.Rows, cellsOf(l.fields...))
	}
	return t
}

// columns is the API's parameter of that name.
func (l listing[T]) columns() string {
	members := slices.Clone(l.also)
	for _, f := range l.fields {
		if f.member != nil {
			members = append(members, f.member)
		}
	}
	return "name,vhost," + strings.Join(apitypes.Paths(l.row, members...), ",")
}

// withPlace inserts a second column that says where each row is, if that is needed.
func (l listing[T]) withPlace(needed bool, place field) listing[T] {
	if needed {
		l.fields = slices.Insert(slices.Clone(l.fields), 1, place.classed("place"))
	}
	return l
}

// acrossVhosts adds a column for the vhost, if the rows may be of several.
func (l listing[T]) acrossVhosts(v *visit, vhost *string) listing[T] {
	return l.withPlace(v.scope() == "" && len(v.vhosts) > 1, textField("Vhost", vhost))
}

// A listQuery is the filter, the order and the page of a list, as the page's address asks for them.
type listQuery struct {
	filter, by   string
	descending   bool
	number, size int
}

func (v *visit) listQuery(key string) listQuery {
	c := listQuery{size: smallPageSize}
	if key == "" {
		c.size, c.filter = pageSize, strings.TrimSpace(v.query.Get("filter"))
	}
	c.by, c.descending = strings.CutPrefix(v.query.Get(key+"sort"), "-")
	c.number, _ = strconv.Atoi(v.query.Get(key + "page"))
	return c
}

// read makes a table of one page of one of the API's lists.
func (l listing[T]) read(v *visit, list string) *table {
	c := v.listQuery(l.key)
	pairs := append([]string{"columns", l.columns(), "sort", c.by, "sort_reverse", when(c.descending, "true")}, l.pairs...)
	pairs = append(pairs, "name", c.filter, "filter_by", strings.Join(apitypes.Paths(l.row, l.filterBy...), ","), "page_size", strconv.Itoa(c.size))
	return l.layOut(v, c, readPageOrLast[T](v, list, pairs, c.number))
}

// paged is read for items that the console already has. It offers no filter.
func (l listing[T]) paged(v *visit, items []T) *table {
	c := v.listQuery(l.key)
	return l.layOut(v, c, pageOf(sortedBy(items, c.by, c.descending), c.number, c.size))
}

// layOut makes a page of a list into a table, with links to the other pages and orders.
func (l listing[T]) layOut(v *visit, c listQuery, s listPage[T]) *table {
	t := l.plain(s.Items)
	v.markGaps(t, l.noun, s.gaps)
	for i, f := range l.fields {
		if f.member != nil {
			v.makeSortable(&t.Heads[i], l.key, apitypes.Paths(l.row, f.member)[0], c)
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

// makeSortable links a heading to its column's order. Numbers and ages go largest first, and a second click reverses that.
func (v *visit) makeSortable(h *head, key, member string, current listQuery) {
	age := strings.Contains(h.Class, "age") // the greatest is the earliest time
	next := strings.Contains(h.Class, "number") && !age
	if current.by == member {
		next, h.Order = !current.descending, cmp.Or(when(current.descending != age, "descending"), "ascending")
	}
	h.Address = v.here(key+"sort", when(next, "-")+member, key+"page", "")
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
