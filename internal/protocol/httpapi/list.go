package httpapi

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	// filterTime is how long a regular expression may take, for all names together.
	filterTime = time.Second
	// maxFilterMembers is how many members of each entry a filter may look at.
	maxFilterMembers = 16
)

// show replies with one object, in the columns that the caller wants.
func (r *request) show(item any) (any, error) { return r.columns.pick(item), nil }

// showFirst shows the first of a list, which may be empty.
func (r *request) showFirst(all items) (any, error) {
	if all.count == 0 {
		return nil, errNotFound
	}
	return r.show(all.describer(r.columns)(0))
}

// showAt shows the entries at some indexes.
func (r *request) showAt(all items, indexes []int) lazyList {
	describe := all.describer(r.columns)
	return lazyList{len(indexes), func(i int) any { return r.columns.pick(describe(indexes[i])) }}
}

// list replies with entries that are in their default order: sorted, filtered and paged as the caller
// wants. As in RabbitMQ, only a page is filtered.
func (r *request) list(all items) (any, error) {
	indexes := make([]int, all.count)
	for i := range indexes {
		indexes[i] = i
	}
	if !r.query.Has("page") {
		return r.showAt(all, r.sorted(all, indexes)), nil
	}
	page, pageErr := strconv.Atoi(r.query.Get("page"))
	size, sizeErr := strconv.Atoi(cmp.Or(r.query.Get("page_size"), strconv.Itoa(defaultPageSize)))
	if pageErr != nil || sizeErr != nil || page < 1 || size < 1 || size > maxPageSize {
		return nil, &failure{http.StatusBadRequest, "invalid_pagination_parameters", fmt.Sprintf(
			"Invalid pagination parameters: page number %.32s, page size %.32s", r.query.Get("page"), cmp.Or(r.query.Get("page_size"), "undefined"))}
	}
	indexes, err := r.filtered(all, indexes)
	if err != nil {
		return nil, err
	}
	pages := (len(indexes) + size - 1) / size
	if page > max(pages, 1) {
		return nil, &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, len(indexes))}
	}
	shown := r.showAt(all, r.sorted(all, indexes)[(page-1)*size:min(page*size, len(indexes))])
	return apitypes.ListPage[lazyList]{Items: shown, Shown: shown.count, Matches: len(indexes), Total: all.count, Page: page, Pages: pages, PageSize: size}, nil
}

// filtered keeps the indexes of the entries in whose name the query's name is found, or in any of the members in filter_by.
func (r *request) filtered(all items, indexes []int) (_ []int, err error) {
	sought := r.query.Get("name")
	if sought == "" {
		return indexes, nil
	}
	lowered := strings.ToLower(sought)
	matches := func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), lowered), nil }
	if r.flag("use_regex") {
		matches, err = matcherOf("name", sought, regexp2.IgnoreCase)
		if err != nil {
			return nil, err
		}
	}
	members := strings.Split(cmp.Or(r.query.Get("filter_by"), "name"), ",")
	if len(members) > maxFilterMembers {
		return nil, badRequest("filter_by may have at most %d members", maxFilterMembers)
	}
	kept, describe := indexes[:0], all.describer(columnsOf(members...))
	for _, i := range indexes {
		item := describe(i)
		for _, member := range members {
			fits, err := matches(apitypes.SortKeyAt(item, member).Text)
			if err != nil {
				return nil, err
			}
			if fits {
				kept = append(kept, i)
				break
			}
		}
	}
	return kept, nil
}

// matcherOf compiles a caller's regular expression. All of its matches together must finish within filterTime from now.
func matcherOf(what, expression string, options regexp2.RegexOptions) (func(string) (bool, error), error) {
	pattern, err := regexp2.Compile(expression, regexp2.RE2|options)
	if err != nil {
		return nil, badRequest("%s is not a regular expression: %v", what, err)
	}
	pattern.MatchTimeout = filterTime / 2
	start := time.Now()
	return func(name string) (bool, error) {
		fits, err := pattern.MatchString(name)
		if err != nil || time.Since(start) > filterTime {
			return false, badRequest("%s is a regular expression that takes too long to match: simplify it", what)
		}
		return fits, nil
	}, nil
}

// sorted reorders the indexes of some entries. Equal entries keep their order.
func (r *request) sorted(all items, indexes []int) []int {
	if by := r.query.Get("sort"); by != "" {
		keys, describe := make([]apitypes.SortKey, all.count), all.describer(columnsOf(by))
		for _, i := range indexes {
			keys[i] = apitypes.SortKeyAt(describe(i), by)
			if by == "oldest_ready_at" && keys[i].Number == 0 {
				keys[i].Number = math.Inf(1) // its next message will be younger than any there is
			}
		}
		slices.SortFunc(indexes, func(a, b int) int { return cmp.Or(keys[a].Compare(keys[b]), a-b) })
	}
	if r.flag("sort_reverse") {
		slices.Reverse(indexes)
	}
	return indexes
}

// matching keeps the definitions whose members equal the path's wildcards of the same name, as {vhost} and {user} in
// /api/permissions/{vhost}/{user}. It leaves out those of vhosts that the caller may not enter.
func matching[T any](r *request, all []T) (kept []T) {
	wildcards := slices.DeleteFunc([]string{"vhost", "user", "name", "component", "exchange"}, func(name string) bool { return !r.hasWildcard(name) })
	for i := range all {
		differs := func(name string) bool { return apitypes.SortKeyAt(&all[i], name).Text != r.PathValue(name) }
		switch vhost := apitypes.SortKeyAt(&all[i], "vhost").Text; {
		case slices.ContainsFunc(wildcards, differs):
		case vhost == "" || r.mayEnter(vhost):
			kept = append(kept, all[i])
		default:
			r.noteWithheld(apitypes.OtherVhosts)
		}
	}
	return kept
}
