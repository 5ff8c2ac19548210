package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// maxNames is the most that a menu or a list of suggestions has: the API's largest page.
const maxNames = "500"

// A sheet is one page of a list.
type sheet struct {
	Items   []object
	Page    int
	Pages   int `json:"page_count"`
	Matches int `json:"filtered_count"`
	Total   int `json:"total_count"`

	gaps gaps
}

// readSheet leaves a failure in the visit.
func (v *visit) readSheet(target string) (s sheet) {
	if v.err == nil {
		v.err = v.readPart(target, &s, &s.gaps)
	}
	return s
}

// firstOf reads the beginning of a list, and how long it is.
func (v *visit) firstOf(list, most string, pairs ...string) sheet {
	return v.readSheet(address(list, append(pairs, "page", "1", "page_size", most)...))
}

func (v *visit) countOf(list string) int { return v.firstOf(list, "1", "columns", "name").Total }

// names gives the first of a list's names.
func (v *visit) names(list string) (names []string) {
	for _, item := range v.firstOf(list, maxNames, "columns", "name").Items {
		names = append(names, exchangeName(item.text("name"))) // nothing else can lack a name
	}
	return names
}

// sheet gives the last page in place of one that is past the end, as happens when a list shrinks.
func (v *visit) sheet(list string, pairs []string, number int) (s sheet) {
	page := func(n int) string { return address(list, append(pairs, "page", strconv.Itoa(n))...) }
	if number > 1 && v.readPart(page(number), &s, &s.gaps) == nil {
		return s
	}
	s = v.readSheet(page(1))
	if number > 1 && s.Pages > 1 {
		return v.readSheet(page(s.Pages))
	}
	return s
}

// sorted orders a whole list by a member, be that a number or a text. Equals keep their order.
func (s sheet) sorted(member string, descending bool) sheet {
	type keyed struct {
		number float64
		text   string
		place  int
		item   object
	}
	all := make([]keyed, len(s.Items))
	for i, item := range s.Items {
		text, _ := item[member].(string)
		all[i] = keyed{item.number(member), text, i, item}
	}
	slices.SortFunc(all, func(a, b keyed) int {
		order := cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text))
		if descending {
			order = -order
		}
		return cmp.Or(order, a.place-b.place)
	})
	for i, k := range all {
		s.Items[i] = k.item
	}
	return s
}

// cut keeps one page of a whole list.
func (s sheet) cut(number, size int) sheet {
	s.Matches, s.Pages = len(s.Items), (len(s.Items)+size-1)/size
	s.Page = max(min(number, s.Pages), 1)
	s.Items = s.Items[(s.Page-1)*size : min(s.Page*size, s.Matches)]
	return s
}
