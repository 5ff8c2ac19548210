package routing

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const matchArgument = "x-match"

// matchMode is what a binding's x-match asks for. The zero value is "all", the default.
type matchMode struct {
	any   bool // one condition is enough
	withX bool // arguments that begin with x- are conditions too
}

var matchModes = map[string]matchMode{
	"all":        {},
	"any":        {any: true},
	"all-with-x": {withX: true},
	"any-with-x": {any: true, withX: true},
}

func checkMatchMode(_ string, arguments fieldtable.Table) error {
	value, given := arguments.Get(matchArgument)
	if !given {
		return nil
	}
	name, isText := value.Text()
	if !isText {
		return refusal.New(refusal.Precondition,
			"Invalid x-match field type %s (value %s); expected longstr", value.TypeName(), value)
	}
	if _, known := matchModes[string(name)]; !known {
		return refusal.New(refusal.Precondition,
			"Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x", value.Term())
	}
	return nil
}

// headers matches the bindings whose arguments the message's headers satisfy. It tries each.
type headers[D any] struct{ bound list[D, rule[D]] }

type rule[D any] struct {
	any         bool
	conditions  []condition
	destination D
}

// condition asks for a header with a value or, if the value is void, for the header alone.
type condition struct {
	name  string
	value fieldtable.Value
}

func newHeaders[D any]() Matcher[D] { return new(headers[D]) }

func (h *headers[D]) Bind(b *Binding[D]) {
	r := newRule[D](b.Arguments)
	r.destination = b.Destination
	h.bound.add(b, r)
}

func newRule[D any](arguments fieldtable.Table) rule[D] {
	modeName, _ := arguments.Get(matchArgument)
	mode := matchModes[modeName.String()]
	r := rule[D]{any: mode.any}
	for field, value := range arguments.All() {
		name := string(field)
		if name != matchArgument && (mode.withX || !strings.HasPrefix(name, "x-")) {
			r.conditions = append(r.conditions, condition{name, value})
		}
	}
	return r
}

func (h *headers[D]) Unbind(b *Binding[D]) { h.bound.remove(b) }

func (h *headers[D]) Match(found []D, _ []byte, fields fieldtable.Table, _ *Scratch[D]) []D {
	for i := range h.bound.values {
		if r := &h.bound.values[i]; r.matches(fields) {
			found = append(found, r.destination)
		}
	}
	return found
}

func (r *rule[D]) matches(fields fieldtable.Table) bool {
	for _, c := range r.conditions {
		if c.holds(fields) == r.any {
			return r.any
		}
	}
	return !r.any
}

func (c condition) holds(fields fieldtable.Table) bool {
	// Blind copies are secret, and a binding that could test for them would give them away.
	if c.name == "BCC" {
		return false
	}
	value, present := fields.Get(c.name)
	return present && (c.value.IsVoid() || fieldtable.Equal(c.value, value))
}
