package console

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// maxNames is the most that a menu or a list of suggestions has: the API's largest page.
const maxNames = "500"

// A listPage is one page of a list, with what the list leaves out.
type listPage[T any] struct {
	apitypes.ListPage[[]T]
	gaps gaps
}

// readPage records a failure in the visit, and does nothing after one.
func readPage[T any](v *visit, target string) (p listPage[T]) {
	if v.err == nil {
		v.err = v.readPart(target, &p.ListPage, &p.gaps)
	}
	return p
}

// firstOf reads the beginning of a list, and how long it is.
func firstOf[T any](v *visit, list, most string, pairs ...string) listPage[T] {
	return readPage[T](v, address(list, append(pairs, "page", "1", "page_size", most)...))
}

// named is an item of any list, with columns=name.
type named struct {
	Name string `json:"name"`
}

func (v *visit) countOf(list string) int {
	return firstOf[named](v, list, "1", "columns", "name").Total
}

// names returns the first names in a list.
func (v *visit) names(list string) (names []string) {
	for _, item := range firstOf[named](v, list, maxNames, "columns", "name").Items {
		names = append(names, exchangeName(item.Name)) // only an exchange can lack a name
	}
	return names
}

// readPageOrLast reads the last page in place of one that is past the end, as happens when a list shrinks.
func readPageOrLast[T any](v *visit, list string, pairs []string, number int) (p listPage[T]) {
	target := func(n int) string { return address(list, append(pairs, "page", strconv.Itoa(n))...) }
	if number > 1 && v.readPart(target(number), &p.ListPage, &p.gaps) == nil {
		return p
	}
	p = readPage[T](v, target(1))
	if number > 1 && p.Pages > 1 {
		return readPage[T](v, target(p.Pages))
	}
	return p
}

// sortedBy returns the items in the order of a member. Equal ones keep their order.
func sortedBy[T any](items []T, member string, descending bool) []T {
	keys, order := make([]apitypes.SortKey, len(items)), make([]int, len(items))
	for i := range items {
		keys[i], order[i] = apitypes.SortKeyAt(&items[i], member), i
	}
	slices.SortFunc(order, func(a, b int) int {
		if descending {
			return cmp.Or(keys[b].Compare(keys[a]), a-b)
		}
		return cmp.Or(keys[a].Compare(keys[b]), a-b)
	})
	sorted := make([]T, len(items))
	for i, from := range order {
		sorted[i] = items[from]
	}
	return sorted
}

// pageOf cuts one page out of a whole list.
func pageOf[T any](items []T, number, size int) (p listPage[T]) {
	p.Matches, p.Pages = len(items), (len(items)+size-1)/size
	p.Page = max(min(number, p.Pages), 1)
	p.Items = items[(p.Page-1)*size : min(p.Page*size, p.Matches)]
	return p
}
