package httpapi

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

const maxColumns = 500

// columns are the members that a caller wants, as a tree. A nil branch is the whole of its member.
type columns map[string]columns

// readColumns reads a list such as name,message_stats.publish_details.rate.
func (r *request) readColumns() error {
	list := r.query.Get("columns")
	if strings.Count(list, ",")+strings.Count(list, ".") >= maxColumns {
		return badRequest("columns has more than %d names", maxColumns)
	}
	if list != "" {
		r.columns = columns{}
		for path := range strings.SplitSeq(list, ",") {
			r.columns.add(strings.TrimSpace(path))
		}
	}
	return nil
}

func (c columns) add(path string) {
	name, rest, deeper := strings.Cut(path, ".")
	switch branch, known := c[name]; {
	case !deeper:
		c[name] = nil
	case !known:
		c[name] = columns{}
		c[name].add(rest)
	case branch != nil:
		branch.add(rest)
	}
}

func (c columns) pick(value any) any {
	if c == nil || value == nil {
		return value
	}
	items, isList := value.([]view)
	if !isList {
		return picked{c, value}
	}
	narrowed := make([]view, len(items))
	for i, item := range items {
		narrowed[i] = picked{c, item}
	}
	return narrowed
}

type picked struct {
	wanted columns
	from   any
}

func (p picked) names() iter.Seq[string] { return slices.Values(slices.Sorted(maps.Keys(p.wanted))) }
func (p picked) member(name string) any  { return p.wanted[name].pick(memberOf(p.from, name)) }
