package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/base/textfile"
)

// maxDepth leaves room for a file's own levels around the deepest arguments.
const maxDepth = 100

// Parse reads a JSON object, in UTF-8 or else with a byte-order mark. No text at all is an empty one.
func Parse(saved []byte) (*Entry, error) {
	text, err := decodeText(saved)
	if err != nil {
		return nil, err
	}
	return parseText(text)
}

func decodeText(saved []byte) ([]byte, error) {
	text, err := textfile.Decode(saved)
	if err != nil {
		return nil, refusal.New(refusal.Precondition, "the text cannot be decoded: %v", err)
	}
	if _, valid, err := transform.Bytes(encoding.UTF8Validator, text); err != nil { // JSON would alter names silently
		return nil, faultAt(text, valid, "the text is not UTF-8: save it as that")
	}
	return text, nil
}

func parseText(text []byte) (*Entry, error) {
	if at := tooDeep(text, maxDepth); at >= 0 {
		return nil, faultAt(text, at, fmt.Sprintf("the JSON is nested more than %d levels deep", maxDepth))
	}
	e := &Entry{err: new(error)}
	if len(text) == 0 {
		return e, nil
	}
	err := json.Unmarshal(text, &e.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, faultAt(text, max(int(syntax.Offset)-1, 0), "not JSON: "+syntax.Error())
	}
	if e.fields == nil {
		return nil, refusal.New(refusal.Precondition, "the JSON must be an object")
	}
	return e, nil
}

// repeatedList returns the name of the first list that a valid JSON object has twice, or "".
func repeatedList(text []byte) string {
	decoder, lists := json.NewDecoder(bytes.NewReader(text)), map[json.Token]bool{}
	for _, _ = decoder.Token(); decoder.More(); {
		name, _ := decoder.Token()
		var value json.RawMessage
		if decoder.Decode(&value) != nil || lists[name] {
			return fmt.Sprint(name)
		}
		lists[name] = value[0] == '['
	}
	return ""
}

func faultAt(text []byte, offset int, cause string) error {
	before := text[:offset]
	line := bytes.Count(before, []byte{'\n'}) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	return refusal.New(refusal.Precondition, "line %d, column %d: %s", line, column, cause)
}

// ParseLimited is Parse for an object that may have only about most values. It counts them before they take any memory.
func ParseLimited(saved []byte, most int) (*Entry, error) {
	text, err := decodeText(saved)
	if err != nil {
		return nil, err
	}
	values := 0
	for _, c := range unquoted(text) {
		if c == ',' || c == ']' || c == '}' {
			values++
		}
	}
	if values > most && tooDeep(text, maxDepth) < 0 {
		return nil, refusal.New(refusal.Precondition, "the JSON has more than %d values", most)
	}
	return parseText(text)
}

// unquoted yields the bytes that are outside strings, with their offsets.
func unquoted(text []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		for i, quoted := 0, false; i < len(text); i++ {
			switch c := text[i]; {
			case c == '"':
				quoted = !quoted
			case quoted && c == '\\':
				i++
			case !quoted && !yield(i, c):
				return
			}
		}
	}
}

// tooDeep returns the offset of the first bracket that opens more levels than limit, or -1.
func tooDeep(text []byte, limit int) int {
	depth := 0
	for i, c := range unquoted(text) {
		switch c {
		case ']', '}':
			depth--
		case '[', '{':
			depth++
			if depth > limit {
				return i
			}
		}
	}
	return -1
}
