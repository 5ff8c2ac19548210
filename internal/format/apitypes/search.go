package apitypes

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strings"
)

// MaxSearch is the most bytes that a search may look for.
const MaxSearch = 4096

const (
	jsonSpaces      = " \t\r\n"
	jsonPunctuation = "{}[],:"
)

// A Search looks for some text. If that has spaces, it is also found in a JSON body that is spaced otherwise between
// its tokens, so that whatever is copied from the indented form of a body finds that body.
type Search struct {
	text   []byte
	spaced bool
	// words are the parts between its spaces and punctuation, which a body must have as they are.
	words [][]byte
}

// NewSearch prepares to look for a text.
func NewSearch(text string) Search {
	s := Search{text: []byte(text), spaced: strings.ContainsAny(text, jsonSpaces) && strings.Trim(text, jsonSpaces) != ""}
	s.words = bytes.FieldsFunc(s.text, func(c rune) bool { return strings.ContainsRune(jsonSpaces+jsonPunctuation, c) })
	return s
}

// In says whether a text has exactly what is looked for.
func (s Search) In(text []byte) bool { return bytes.Contains(text, s.text) }

// Spans returns where each exact match in a text begins and ends.
func (s Search) Spans(text []byte) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for end := 0; len(s.text) > 0; {
			i := bytes.Index(text[end:], s.text)
			if i < 0 || !yield(end+i, end+i+len(s.text)) {
				return
			}
			end += i + len(s.text)
		}
	}
}

// InBody is In for a message's body.
func (s Search) InBody(body []byte) bool {
	if s.In(body) {
		return true
	}
	if s.respaces(body) {
		for range s.spansInJSON(body) {
			return true
		}
	}
	return false
}

// SpansInBody is Spans for a message's body.
func (s Search) SpansInBody(body []byte) iter.Seq2[int, int] {
	if s.respaces(body) {
		return s.spansInJSON(body)
	}
	return s.Spans(body)
}

// respaces says that a body is JSON in which a match may be spaced otherwise.
func (s Search) respaces(body []byte) bool {
	return s.spaced && !slices.ContainsFunc(s.words, func(word []byte) bool { return !bytes.Contains(body, word) }) && json.Valid(body)
}

func (s Search) spansInJSON(body []byte) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for at := (jsonCursor{body: body}); at.index < len(body); {
			if at.quoted || !isSpace(body[at.index]) {
				end, matches := at.match(s.text)
				if matches && !yield(at.index, end.index) {
					return
				}
				if matches {
					at = end
					continue
				}
			}
			at.step()
		}
	}
}

// A jsonCursor is a place in valid JSON.
type jsonCursor struct {
	body            []byte
	index           int
	quoted, escaped bool
}

func (c *jsonCursor) step() {
	switch b := c.body[c.index]; {
	case c.escaped:
		c.escaped = false
	case b == '\\':
		c.escaped = true
	case b == '"':
		c.quoted = !c.quoted
	}
	c.index++
}

// betweenTokens says that spaces mean nothing here.
func (c *jsonCursor) betweenTokens() bool {
	separates := func(i int) bool {
		return i < 0 || i == len(c.body) || strings.IndexByte(jsonSpaces+jsonPunctuation, c.body[i]) >= 0
	}
	return !c.quoted && (separates(c.index-1) || separates(c.index))
}

// match returns the end of a text, if that begins here.
func (c *jsonCursor) match(text []byte) (end jsonCursor, matches bool) {
	end = *c
	for len(text) > 0 {
		if end.betweenTokens() {
			text = bytes.TrimLeft(text, jsonSpaces)
			if len(text) == 0 {
				break
			}
			for end.index < len(end.body) && isSpace(end.body[end.index]) {
				end.index++
			}
		}
		if end.index == len(end.body) || end.body[end.index] != text[0] {
			return end, false
		}
		end.step()
		text = text[1:]
	}
	return end, true
}

func isSpace(b byte) bool { return strings.IndexByte(jsonSpaces, b) >= 0 }
