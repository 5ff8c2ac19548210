// Package refusal is how the core says no to a client.
//
// A refusal has a kind, which each protocol turns into its own code, and a text for the
// client. Where RabbitMQ refuses the same request the text is RabbitMQ's, since applications
// match on it. Any other error from the core is a fault of the node, not of the request.
package refusal

import (
	"errors"
	"fmt"
	"strings"
)

// Kind says why a request was refused.
type Kind uint8

// The kinds of refusal.
const (
	NotFound     Kind = iota + 1 // the object does not exist
	Denied                       // the user may not do this, or nobody may
	Locked                       // the object belongs to another connection
	Precondition                 // the request is invalid, or contradicts what exists
	NotAllowed                   // the connection cannot go on: no such vhost, no access to it
	Unavailable                  // it may succeed later, and this client cannot be made to wait
	Unsupported                  // an object of this type cannot do that
)

// Error is a refused request. Nothing was changed.
type Error struct {
	Kind Kind
	Text string
}

func (e *Error) Error() string { return e.Text }

// New returns a refusal with a formatted text.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// Is reports whether err is a refusal of the given kind.
func Is(err error, kind Kind) bool {
	refused, ok := errors.AsType[*Error](err)
	return ok && refused.Kind == kind
}

// Operation is the first word of a refusal whose request each protocol has its own name for.
const Operation = "operation"

// Naming puts a protocol's name for a request in place of [Operation]. Any other error is returned as it is.
func Naming(request string, err error) error {
	if refused, ok := errors.AsType[*Error](err); ok && refused.Kind == Unsupported {
		if rest, generic := strings.CutPrefix(refused.Text, Operation); generic {
			return &Error{Kind: Unsupported, Text: request + rest}
		}
	}
	return err
}
