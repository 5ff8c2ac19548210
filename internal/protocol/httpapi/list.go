package httpapi

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	// filterTime is what a regular expression may take, for all names together.
	filterTime = time.Second
	// maxFilterMembers is how many a filter may look at.
	maxFilterMembers = 16
)

// show answers with one thing, in the columns that the caller wants.
func (r *request) show(item view) (any, error) { return r.columns.pick(item), nil }

// showFirst shows the first of a list, which may be empty.
func (r *request) showFirst(items []view) (any, error) {
	if len(items) == 0 {
		return nil, errNotFound
	}
	return r.show(items[0])
}

// list answers with things that are in their usual order: sorted, filtered and paged as the caller
// wants. As in RabbitMQ, only a page is filtered.
func (r *request) list(items []view) (any, error) {
	if !r.query.Has("page") {
		return r.columns.pick(r.sorted(items)), nil
	}
	page, pageErr := strconv.Atoi(r.query.Get("page"))
	size, sizeErr := strconv.Atoi(cmp.Or(r.query.Get("page_size"), strconv.Itoa(defaultPageSize)))
	if pageErr != nil || sizeErr != nil || page < 1 || size < 1 || size > maxPageSize {
		return nil, &failure{http.StatusBadRequest, "invalid_pagination_parameters", fmt.Sprintf(
			"Invalid pagination parameters: page number %.32s, page size %.32s", r.query.Get("page"), cmp.Or(r.query.Get("page_size"), "undefined"))}
	}
	total := len(items)
	items, err := r.filtered(items)
	if err != nil {
		return nil, err
	}
	pages := (len(items) + size - 1) / size
	if page > max(pages, 1) {
		return nil, &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, len(items))}
	}
	shown := r.sorted(items)[(page-1)*size : min(page*size, len(items))]
	return object{
		"items": r.columns.pick(shown), "item_count": len(shown), "filtered_count": len(items), "total_count": total,
		"page": page, "page_count": pages, "page_size": size,
	}, nil
}

// filtered keeps the items in whose name the query's name is found, or in any of the members in filter_by.
func (r *request) filtered(items []view) (_ []view, err error) {
	wanted := r.query.Get("name")
	if wanted == "" {
		return items, nil
	}
	lowered := strings.ToLower(wanted)
	matches := func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), lowered), nil }
	if r.flag("use_regex") {
		matches, err = matcherOf("name", wanted, regexp2.IgnoreCase)
		if err != nil {
			return nil, err
		}
	}
	members := strings.Split(cmp.Or(r.query.Get("filter_by"), "name"), ",")
	if len(members) > maxFilterMembers {
		return nil, badRequest("filter_by may have at most %d members", maxFilterMembers)
	}
	kept := items[:0]
	for _, item := range items {
		for _, member := range members {
			fits, err := matches(sortKeyOf(memberAt(item, member)).text)
			if err != nil {
				return nil, err
			}
			if fits {
				kept = append(kept, item)
				break
			}
		}
	}
	return kept, nil
}

// memberAt follows a path such as channel_details.client, and gives nil if it leads nowhere.
func memberAt(value any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		value = memberOf(value, name)
		if value == nil {
			break
		}
	}
	return value
}

// matcherOf takes a caller's regular expression, which has filterTime from now on.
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

func (r *request) sorted(items []view) []view {
	if by := r.query.Get("sort"); by != "" {
		keys, order := make([]sortKey, len(items)), make([]int, len(items))
		for i, item := range items {
			value := memberAt(item, by)
			keys[i], order[i] = sortKeyOf(value), i
			if value == nil && by == oldestMember {
				keys[i].number = math.Inf(1) // its next message will be younger than any there is
			}
		}
		slices.SortFunc(order, func(a, b int) int {
			return cmp.Or(cmp.Compare(keys[a].number, keys[b].number), strings.Compare(keys[a].text, keys[b].text), a-b)
		})
		unsorted := slices.Clone(items)
		for i, from := range order {
			items[i] = unsorted[from]
		}
	}
	if r.flag("sort_reverse") {
		slices.Reverse(items)
	}
	return items
}

// A sortKey is zero for a member that is missing, such as the rate of a queue that was never used.
type sortKey struct {
	number float64
	text   string
}

func sortKeyOf(value any) sortKey {
	if argument, ok := value.(fieldtable.Value); ok {
		n, _ := argument.Number()
		text, _ := argument.Text()
		return sortKey{float64(n), string(text)}
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return sortKey{number: float64(v.Int())}
	case v.CanUint():
		return sortKey{number: float64(v.Uint())}
	case v.CanFloat():
		return sortKey{number: v.Float()}
	case v.Kind() == reflect.String:
		return sortKey{text: v.String()}
	case v.Kind() == reflect.Bool && v.Bool():
		return sortKey{number: 1}
	}
	return sortKey{}
}

// matching keeps the definitions that the path names, as /api/permissions/{vhost}/{user} does by
// those two members, and that are in no vhost but the caller's.
func (r *request) matching(all []definitions.Object) (items []view) {
next:
	for _, item := range all {
		for name, value := range item {
			if text, isText := value.(string); isText && !r.fits(name, text) {
				continue next
			}
		}
		if vhost, inOne := item["vhost"].(string); !inOne || r.mayEnter(vhost) {
			items = append(items, object(item))
		} else {
			r.noteWithheld(apitypes.OtherVhosts)
		}
	}
	return items
}
