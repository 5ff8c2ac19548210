package route

import "github.com/usagi-mq/usagi/internal/wire"

// Type is a type of exchange.
type Type[D any] struct {
	Name string
	// ReadsKey and ReadsHeaders say which parts of a message can change the result of a match.
	ReadsKey, ReadsHeaders bool
	// New makes a matcher with no bindings.
	New func() Matcher[D]

	checkBinding func(arguments wire.Table) error
}

func types[D any]() []Type[D] {
	return []Type[D]{
		{Name: "direct", ReadsKey: true, New: newDirect[D]},
		{Name: "fanout", New: newFanout[D]},
		{Name: "topic", ReadsKey: true, New: newTopic[D]},
		{Name: "headers", ReadsHeaders: true, New: newHeaders[D], checkBinding: checkMatchMode},
	}
}

// TypeNamed finds a type of exchange by the name that clients declare it with.
func TypeNamed[D any](name string) (Type[D], bool) {
	for _, t := range types[D]() {
		if t.Name == name {
			return t, true
		}
	}
	return Type[D]{}, false
}

// CheckBinding refuses binding arguments that make no sense for this type.
func (t *Type[D]) CheckBinding(arguments wire.Table) error {
	if t.checkBinding == nil {
		return nil
	}
	return t.checkBinding(arguments)
}
