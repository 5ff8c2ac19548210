package api

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// columns are the members that a caller wants, as a tree. A nil branch is the whole of its member.
type columns map[string]columns

// columns reads a list such as name,message_stats.publish_details.rate. It is nil if there is none.
func (r *request) columns() columns {
	if r.query.Get("columns") == "" {
		return nil
	}
	wanted := columns{}
	for path := range strings.SplitSeq(r.query.Get("columns"), ",") {
		wanted.add(strings.TrimSpace(path))
	}
	return wanted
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
