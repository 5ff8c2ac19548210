package console

import (
	"bytes"
	"encoding/json"
	"strings"
)

// An object is one of the API's. Its members go by the paths that the API's parameters sort and
// columns take, such as message_stats.publish_details.rate, and one that is missing reads as zero.
type object map[string]any

func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // a float would round a large argument
	return decoder.Decode(into)
}

// objectOf gives nil for anything but an object.
func objectOf(text json.RawMessage) (o object) {
	_ = decode(text, &o)
	return o
}

func (o object) member(path string) any {
	if name, rest, deeper := strings.Cut(path, "."); deeper {
		return o.inner(name).member(rest)
	}
	return o[path]
}

func (o object) inner(path string) object {
	inner, _ := o.member(path).(map[string]any)
	return inner
}

func (o object) text(path string) string { return textOf(o.member(path)) }

func (o object) number(path string) float64 {
	number, isNumber := o.member(path).(json.Number)
	if !isNumber {
		return 0
	}
	value, _ := number.Float64()
	return value
}

func (o object) count(path string) int { return int(o.number(path)) }

func (o object) flag(path string) bool { return o.member(path) == true }

func (o object) list(path string) []object {
	return each(o, path, func(item any) object {
		inner, _ := item.(map[string]any)
		return inner
	})
}

func (o object) words(path string) []string { return each(o, path, textOf) }

func each[T any](o object, path string, convert func(any) T) (converted []T) {
	items, _ := o.member(path).([]any)
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// textOf gives a string as it is, and any other value as JSON.
func textOf(value any) string {
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	return formatJSON(value)
}
