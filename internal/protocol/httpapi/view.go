package httpapi

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A view is a JSON object whose members are worked out only if they are asked for, so that sorting
// ten thousand queues by one figure does not cost all of their figures. A nil member is left out.
type view interface {
	names() iter.Seq[string]
	member(name string) any
}

// null is a member that is not left out.
var null = json.RawMessage("null")

func orNull(text string) any {
	if text == "" {
		return null
	}
	return text
}

func unlessEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func unlessZero(count int) any {
	if count == 0 {
		return nil
	}
	return count
}

// An object is a view whose members are at hand.
type object map[string]any

func (o object) names() iter.Seq[string] { return slices.Values(slices.Sorted(maps.Keys(o))) }
func (o object) member(name string) any  { return o[name] }

// A shape is the members of one kind of thing.
type shape[T any] []field[T]

type field[T any] struct {
	name string
	get  func(T) any
}

func (s shape[T]) of(item T) view { return shaped[T]{s, item} }

func (s shape[T]) all(items []T) []view {
	views := make([]view, len(items))
	for i, item := range items {
		views[i] = s.of(item)
	}
	return views
}

type shaped[T any] struct {
	shape shape[T]
	item  T
}

func (s shaped[T]) names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, f := range s.shape {
			if !yield(f.name) {
				return
			}
		}
	}
}

func (s shaped[T]) member(name string) any {
	for _, f := range s.shape {
		if f.name == name {
			return f.get(s.item)
		}
	}
	return nil
}

// memberOf looks inside any value that is sent as an object, and gives nil if it finds nothing.
func memberOf(value any, name string) any {
	switch value := value.(type) {
	case view:
		return value.member(name)
	case map[string]any:
		return value[name]
	case catalog.Limits:
		if limit, set := value[name]; set {
			return limit
		}
	case fieldtable.Table:
		if inner, found := value.Get(name); found {
			return inner
		}
	case fieldtable.Value:
		table, _ := value.Table()
		return memberOf(table, name)
	}
	return nil
}
