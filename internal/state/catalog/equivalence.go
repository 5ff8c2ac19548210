package catalog

import (
	"fmt"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// sameProperty refuses a redeclare that asks for another type or flag.
func sameProperty[T comparable](subject resource, name string, received, current T) error {
	if received == current {
		return nil
	}
	return inequivalent(subject, name, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
}

// sameArgument refuses a redeclare that adds an argument, leaves it out or gives another value.
func sameArgument(subject resource, name string, received, current fieldtable.Table) error {
	a, inReceived := received.Get(name)
	b, inCurrent := current.Get(name)
	switch {
	case inReceived && inCurrent && !fieldtable.Equal(a, b):
		return inequivalent(subject, name, quoted(a), quoted(b))
	case inReceived && !inCurrent:
		return inequivalent(subject, name, typed(a), "none")
	case !inReceived && inCurrent:
		return inequivalent(subject, name, "none", typed(b))
	}
	return nil
}

func inequivalent(subject resource, name, received, current string) error {
	return refusal.New(refusal.Precondition,
		"inequivalent arg '%s' for %s: received %s but current is %s", name, subject, received, current)
}

func quoted(value fieldtable.Value) string {
	if value.IsVoid() {
		return "none"
	}
	return "'" + value.String() + "'"
}

func typed(value fieldtable.Value) string {
	return fmt.Sprintf("the value '%s' of type '%s'", value, value.TypeName())
}
