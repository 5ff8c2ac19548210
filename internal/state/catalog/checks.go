package catalog

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// maxShown is how many characters of a value a refusal repeats. AMQP cuts the whole text at 255
// bytes, and what is allowed comes last.
const maxShown = 32

// A check says what is wrong with the value of an argument, or returns "".
type check func(value fieldtable.Value, all fieldtable.Table) (problem string)

func invalidArgument(subject resource, name, problem string) error {
	return refusal.New(refusal.Precondition, "invalid arg '%s' for %s: %s", name, subject, problem)
}

func shown(value fieldtable.Value) string {
	if value.IsVoid() {
		return "no value"
	}
	whole := value.String()
	text := fmt.Sprintf("%.*s", maxShown, whole)
	if len(text) < len(whole) {
		text += "..."
	}
	if value.Type == fieldtable.TypeText {
		return "'" + text + "'"
	}
	return text
}

func wrongValue(value fieldtable.Value, allowed string) string {
	return fmt.Sprintf("got %s, but it must be %s", shown(value), allowed)
}

func wrongType(value fieldtable.Value, allowed string) string {
	return fmt.Sprintf("got %s (type %s), but it must be %s", shown(value), value.TypeName(), allowed)
}

// needs reports a problem if an argument is given without the other one that it depends on.
func needs(other string, value fieldtable.Value, all fieldtable.Table) string {
	if _, given := all.Get(other); !given {
		return fmt.Sprintf("got %s, but it needs %s as well", shown(value), other)
	}
	return ""
}

func checkBool(value fieldtable.Value, _ fieldtable.Table) string {
	if _, ok := value.Bool(); !ok {
		return wrongType(value, "a boolean, true or false")
	}
	return ""
}

func integer(least, most int64, allowed string) check {
	return func(value fieldtable.Value, _ fieldtable.Table) string {
		switch n, ok := value.Int(); {
		case !ok:
			return wrongType(value, allowed)
		case n < least || n > most:
			return wrongValue(value, allowed)
		}
		return ""
	}
}

func between(least, most int64, units string) check {
	return integer(least, most, fmt.Sprintf("a whole number of %s from %d to %d", units, least, most))
}

func atLeast(least int64, units string) check {
	return integer(least, math.MaxInt64, fmt.Sprintf("a whole number of %s, %d or more", units, least))
}

func milliseconds(least int64) check { return between(least, maxMilliseconds, "milliseconds") }

func oneOf(choices ...string) check {
	last := len(choices) - 1
	allowed := "'" + strings.Join(choices[:last], "', '") + "' or '" + choices[last] + "'"
	return func(value fieldtable.Value, _ fieldtable.Table) string {
		switch text, ok := value.Text(); {
		case !ok:
			return wrongType(value, allowed)
		case !slices.Contains(choices, string(text)):
			return wrongValue(value, allowed)
		}
		return ""
	}
}

// checkShortText accepts what could be a name or a routing key.
func checkShortText(value fieldtable.Value, _ fieldtable.Table) string {
	allowed := fmt.Sprintf("a string of at most %d bytes", maxName)
	switch text, ok := value.Text(); {
	case !ok:
		return wrongType(value, allowed)
	case len(text) > maxName:
		return wrongValue(value, allowed)
	}
	return ""
}

func checkDeadLetterKey(value fieldtable.Value, all fieldtable.Table) string {
	return cmp.Or(checkShortText(value, all), needs(deadLetterExchange, value, all))
}

func checkQueueType(value fieldtable.Value, all fieldtable.Table) string {
	if is(value, "undefined") {
		return ""
	}
	return oneOf("classic", "quorum", "stream")(value, all)
}

func checkAge(value fieldtable.Value, _ fieldtable.Table) string {
	const allowed = "a positive number and a unit, one of Y, M, D, h, m and s, such as '7D'"
	text, isText := value.Text()
	if !isText {
		return wrongType(value, allowed)
	}
	if age, ok := backlog.ParseInterval(string(text)); !ok || age == 0 {
		return wrongValue(value, allowed)
	}
	return ""
}

func checkRetryMax(value fieldtable.Value, all fieldtable.Table) string {
	if problem := cmp.Or(milliseconds(1)(value, all), needs(retryMin, value, all)); problem != "" {
		return problem
	}
	if least, _ := all.Get(retryMin); integerOf(value) < integerOf(least) {
		return wrongValue(value, fmt.Sprintf("at least %s, which is %s", retryMin, least))
	}
	return ""
}

func checkRetryType(value fieldtable.Value, all fieldtable.Table) string {
	if is(value, "disabled") {
		return ""
	}
	return cmp.Or(oneOf("disabled", "failed", "returned", "all")(value, all), needs(retryMin, value, all))
}
