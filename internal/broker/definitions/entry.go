package definitions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// An Entry is a JSON object, read a field at a time. A field that is absent or null reads as a zero value. So does one of the
// wrong type, but Err then names it. As in RabbitMQ, a flag or a number may be in quotes, and fields that nobody asks for are
// ignored.
type Entry struct {
	path   string // from the top of the document, ending in a dot
	fields map[string]json.RawMessage
	err    *error // the first fault in the whole document
}

// Err is the first fault that reading has met, in this entry or any other of its document.
func (e *Entry) Err() error { return *e.err }

// Fail records what is wrong with a field, unless there is a fault already.
func (e *Entry) Fail(name, format string, args ...any) {
	if *e.err == nil {
		*e.err = refusal.New(refusal.Precondition, "%s%.255s %s", e.path, name, fmt.Sprintf(format, args...))
	}
}

// Has says whether a field is there, and not null.
func (e *Entry) Has(name string) bool {
	return e.fields[name] != nil && string(e.fields[name]) != "null"
}

// Require fails unless all of the fields are there.
func (e *Entry) Require(names ...string) {
	for _, name := range names {
		if !e.Has(name) {
			e.Fail(name, "is missing")
		}
	}
}

// Only fails if the entry has a field that is not among the names.
func (e *Entry) Only(names ...string) {
	for _, name := range slices.Sorted(maps.Keys(e.fields)) {
		if !slices.Contains(names, name) {
			e.Fail(name, "is unknown: the fields are %s", strings.Join(names, ", "))
		}
	}
}

// Raw returns a field as compact JSON.
func (e *Entry) Raw(name string) json.RawMessage {
	var compact bytes.Buffer
	_ = json.Compact(&compact, e.fields[name]) // it fails only if there is no such field
	return compact.Bytes()
}

func (e *Entry) decode(name string, into any, expected string) {
	if e.Has(name) && json.Unmarshal(e.fields[name], into) != nil {
		e.Fail(name, "must be %s", expected)
	}
}

// Text reads a string.
func (e *Entry) Text(name string) (text string) {
	e.decode(name, &text, "a string")
	return text
}

func (e *Entry) unquoted(name string) string { return strings.Trim(string(e.fields[name]), `"`) }

// Flag reads true or false, and returns otherwise if the field is absent.
func (e *Entry) Flag(name string, otherwise bool) bool {
	if !e.Has(name) {
		return otherwise
	}
	text := e.unquoted(name)
	if text != "true" && text != "false" {
		e.Fail(name, "must be true or false")
	}
	return text == "true"
}

// Int reads a whole number.
func (e *Entry) Int(name string) int64 {
	whole, fraction, _ := strings.Cut(e.unquoted(name), ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	if e.Has(name) && (err != nil || strings.Trim(fraction, "0") != "") {
		e.Fail(name, "must be a whole number of at most 64 bits")
		return 0
	}
	return n
}

// Words reads a list of strings, which may also be one string with commas. It returns nil only if the field is absent.
func (e *Entry) Words(name string) []string {
	if !e.Has(name) {
		return nil
	}
	words := []string{}
	if e.fields[name][0] == '"' {
		for word := range strings.SplitSeq(e.Text(name), ",") {
			words = append(words, strings.TrimSpace(word))
		}
	} else {
		e.decode(name, &words, "a list of strings")
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

// Table reads an object as AMQP's arguments.
func (e *Entry) Table(name string) (table fieldtable.Table) {
	if e.Has(name) {
		if err := table.UnmarshalJSON(e.fields[name]); err != nil {
			e.Fail(name, "is invalid: %v", err)
		}
	}
	return table
}

// Entry reads a nested object. Erlang and PHP write an empty one as [].
func (e *Entry) Entry(name string) *Entry {
	inner := &Entry{path: e.path + name + ".", err: e.err}
	if e.Has(name) && (e.fields[name][0] != '[' || string(e.Raw(name)) != "[]") {
		e.decode(name, &inner.fields, "an object")
	}
	return inner
}

// entryOrPairs is Entry, but also takes [["name", value], …], as rabbitmqctl exports a vhost's limits.
func (e *Entry) entryOrPairs(name string) *Entry {
	if !e.Has(name) || e.fields[name][0] != '[' {
		return e.Entry(name)
	}
	const expected = "an object, or a list of pairs of a name and a value"
	inner := &Entry{path: e.path + name + ".", fields: map[string]json.RawMessage{}, err: e.err}
	var pairs [][]json.RawMessage
	e.decode(name, &pairs, expected)
	for _, pair := range pairs {
		var key string
		if len(pair) != 2 || json.Unmarshal(pair[0], &key) != nil {
			e.Fail(name, "must be %s", expected)
			break
		}
		inner.fields[key] = pair[1]
	}
	return inner
}

// Entries reads a list of objects.
func (e *Entry) Entries(name string) iter.Seq2[int, *Entry] {
	var items []json.RawMessage
	e.decode(name, &items, "a list")
	return func(yield func(int, *Entry) bool) {
		for i, item := range items {
			place := fmt.Sprintf("%s[%d]", name, i)
			entry := &Entry{path: e.path + place + ".", err: e.err}
			if json.Unmarshal(item, &entry.fields) != nil {
				e.Fail(place, "must be an object")
			}
			if !yield(i, entry) {
				return
			}
		}
	}
}
