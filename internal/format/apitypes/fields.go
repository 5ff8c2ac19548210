package apitypes

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// This file converts between a struct's fields and their names in JSON, going by the json tags. Users name members
// at run time with paths such as message_stats.publish_details.rate: in sort, in columns, and as info items.

type taggedField struct {
	index    []int
	omitZero bool
}

var fieldsByType sync.Map // of reflect.Type to map[string]taggedField

func taggedFields(t reflect.Type) map[string]taggedField {
	if known, found := fieldsByType.Load(t); found {
		return known.(map[string]taggedField)
	}
	fields := map[string]taggedField{}
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = taggedField{f.Index, options != ""}
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

func indirect(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}

// Lookup returns the member of a struct or a map that has the given name in JSON, and whether JSON leaves it out when
// it is zero. The member is invalid if there is none.
func Lookup(object reflect.Value, name string) (member reflect.Value, omitZero bool) {
	object = indirect(object)
	switch {
	case object.Kind() == reflect.Map:
		return object.MapIndex(reflect.ValueOf(name)), false
	case object.Kind() != reflect.Struct:
	case object.Type() == reflect.TypeFor[fieldtable.Value]():
		table, _ := object.Interface().(fieldtable.Value).Table()
		if inner, found := table.Get(name); found {
			return reflect.ValueOf(inner), false
		}
	default:
		if f, found := taggedFields(object.Type())[name]; found {
			member, _ = object.FieldByIndexErr(f.index) // invalid if it is behind an embedded pointer that is nil
			return member, f.omitZero
		}
	}
	return reflect.Value{}, false
}

// ValueAt follows a path from an object. The result is invalid if the path leads nowhere, or to nil.
func ValueAt(object any, path string) reflect.Value {
	value := reflect.ValueOf(object)
	for name := range strings.SplitSeq(path, ".") {
		value, _ = Lookup(value, name)
	}
	return indirect(value)
}

// FieldAddresses yields the path and the address of each field of the struct that object points to, and of the structs
// nested in it by value. For a field behind an embedded pointer, the address is that of the pointer.
func FieldAddresses(object any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) { yieldAddresses(reflect.ValueOf(object).Elem(), "", yield) }
}

func yieldAddresses(object reflect.Value, prefix string, yield func(string, any) bool) bool {
	for name, f := range taggedFields(object.Type()) {
		field := object
		for _, i := range f.index {
			if field.Kind() == reflect.Struct {
				field = field.Field(i)
			}
		}
		if !yield(prefix+name, field.Addr().Interface()) || field.Kind() == reflect.Struct && !yieldAddresses(field, prefix+name+".", yield) {
			return false
		}
	}
	return true
}

// Paths returns the path of each of the fields, which are addresses within the struct that object points to.
// It panics if one is not.
func Paths(object any, fields ...any) []string {
	paths := make([]string, len(fields))
	for path, address := range FieldAddresses(object) {
		for i, field := range fields {
			if field == address {
				paths[i] = path
			}
		}
	}
	if slices.Contains(paths, "") {
		panic("apitypes: an address is not that of a tagged field of " + reflect.TypeOf(object).String())
	}
	return paths
}

// A SortKey orders the values of one member. It is zero for a member that is missing.
type SortKey struct {
	Number float64
	Text   string
}

// SortKeyAt returns the key of the member at a path.
func SortKeyAt(object any, path string) SortKey {
	switch v := ValueAt(object, path); {
	case v.CanInt():
		return SortKey{Number: float64(v.Int())}
	case v.CanUint():
		return SortKey{Number: float64(v.Uint())}
	case v.CanFloat():
		return SortKey{Number: v.Float()}
	case v.Kind() == reflect.String:
		return SortKey{Text: v.String()}
	case v.Kind() == reflect.Bool && v.Bool():
		return SortKey{Number: 1}
	case v.IsValid() && v.Type() == reflect.TypeFor[fieldtable.Value]():
		argument := v.Interface().(fieldtable.Value)
		n, _ := argument.Number()
		text, _ := argument.Text()
		return SortKey{float64(n), string(text)}
	}
	return SortKey{}
}

// Compare orders by number, and then by text.
func (k SortKey) Compare(other SortKey) int {
	return cmp.Or(cmp.Compare(k.Number, other.Number), strings.Compare(k.Text, other.Text))
}
