package httpapi

import (
	"reflect"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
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

func columnsOf(paths ...string) columns {
	c := columns{}
	for _, path := range paths {
		c.add(path)
	}
	return c
}

// touches says whether the member at a path is wanted, whole or in part.
func (c columns) touches(path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		branch, listed := c[name]
		if branch == nil {
			return listed
		}
		c = branch
	}
	return true
}

// addressesIn finds the columns among the fields of the struct that info points to.
func (c columns) addressesIn(info any) wanted {
	if c == nil {
		return nil
	}
	fields := wanted{}
	for path, address := range apitypes.FieldAddresses(info) {
		if c.touches(path) {
			fields = append(fields, address)
		}
	}
	return fields
}

// pick narrows an object, or each of a list of objects, to the columns.
func (c columns) pick(value any) any {
	if c == nil {
		return value
	}
	whole := reflect.ValueOf(value)
	if whole.Kind() == reflect.Slice && whole.Type().Elem().Kind() == reflect.Struct {
		return lazyList{whole.Len(), func(i int) any { return c.pick(whole.Index(i).Interface()) }}
	}
	picked := object{}
	for name, branch := range c {
		if member, omitZero := apitypes.Lookup(whole, name); member.IsValid() && (!omitZero || !member.IsZero()) {
			picked[name] = branch.pick(member.Interface())
		}
	}
	return picked
}
