package inspect

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// A Search looks for text in what a message says. It chooses messages to be deleted, so it must not
// be fooled by the lengths, tags and numbers that lie between the texts where they are stored.
type Search struct {
	apitypes.Search
	// number is the text without the zeros that end its fraction, if it may be a number.
	number string
}

// NewSearch refuses a text that is too long. An empty one finds every message.
func NewSearch(text string) (Search, error) {
	if len(text) > apitypes.MaxSearch {
		return Search{}, refusal.New(refusal.Precondition, "the text to search for has %d bytes, and may have at most %d", len(text), apitypes.MaxSearch)
	}
	return newSearch(text), nil
}

func newSearch(text string) Search {
	s := Search{Search: apitypes.NewSearch(text)}
	if strings.Trim(text, "0123456789+-.e") == "" {
		s.number = withoutTrailingZeros(text)
	}
	return s
}

func withoutTrailingZeros(number string) string {
	if strings.Count(number, ".") != 1 || strings.Contains(number, "e") || !strings.HasSuffix(number, "0") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

// Finds reports whether a message has the text.
func (s Search) Finds(stored message.Stored) bool {
	route, properties, body := stored.Parts()
	if s.InBody(body) {
		return true
	}
	if s.In(route) {
		if m := stored.Message(); s.In(m.Exchange) || s.In(m.Key) {
			return true
		}
	}
	if s.number != "" {
		for _, value := range message.Headers(properties).All() {
			if s.isNumber(value) {
				return true
			}
		}
	}
	if s.In(properties) { // which is far cheaper than taking them apart
		for _, value := range message.Named(properties).All() {
			if s.inValue(value) {
				return true
			}
		}
	}
	return false
}

func (s Search) isNumber(v fieldtable.Value) bool {
	digits, isNumber := v.Digits()
	return isNumber && withoutTrailingZeros(digits) == s.number
}

func (s Search) inValue(v fieldtable.Value) bool {
	switch v.Type {
	case fieldtable.TypeTable:
		for name, value := range fieldtable.Table(v.Data).All() {
			if s.In(name) || s.inValue(value) {
				return true
			}
		}
	case fieldtable.TypeArray:
		for item := range v.Items() {
			if s.inValue(item) {
				return true
			}
		}
	case fieldtable.TypeText, fieldtable.TypeBytes:
		return s.In(v.Data)
	}
	return false
}

// maxMatches bounds the parts of one message whose matches are shown.
const maxMatches = 16

// matches returns the first match in each part of a message for which Finds is true.
func (s Search) matches(stored message.Stored) (found []apitypes.Match) {
	add := func(in string, name, text []byte, spans iter.Seq2[int, int]) {
		for from, to := range spans {
			found = append(found, excerpt(apitypes.Match{In: in, Name: string(name)}, text, from, to))
			return
		}
	}
	addField := func(in string, name []byte, value fieldtable.Value) {
		before, shown := len(found), []byte(value.Readable())
		add(in, name, shown, s.Spans(shown))
		if len(found) == before { // the match is in its name, or is shown in another form
			found = append(found, excerpt(apitypes.Match{In: in, Name: string(name)}, shown, 0, len(shown)))
		}
	}
	m := stored.Message()
	add(apitypes.InBody, nil, m.Body, s.SpansInBody(m.Body))
	add(apitypes.InKey, nil, m.Key, s.Spans(m.Key))
	add(apitypes.InExchange, nil, m.Exchange, s.Spans(m.Exchange))
	for name, value := range message.Named(m.Properties).All() {
		if value.Type != fieldtable.TypeTable && s.inValue(value) {
			addField(apitypes.InProperty, name, value)
		}
	}
	for name, value := range message.Headers(m.Properties).All() {
		if len(found) < maxMatches && (s.In(name) || s.inValue(value) || s.isNumber(value)) {
			addField(apitypes.InHeader, name, value)
		}
	}
	return found
}

// The most bytes of an excerpt's three parts.
const mostBefore, mostMatched, mostAfter = 24, 200, 80

// excerpt fills in a match from the text around it.
func excerpt(m apitypes.Match, text []byte, from, to int) apitypes.Match {
	wholeRunes := func(i int) int {
		for least := max(i-utf8.UTFMax+1, 0); i > least && i < len(text) && !utf8.RuneStart(text[i]); {
			i--
		}
		return i
	}
	start, end := wholeRunes(max(from-mostBefore, 0)), max(to, wholeRunes(min(to+mostAfter, len(text))))
	if to-from > mostMatched {
		to = wholeRunes(from + mostMatched)
		end = to
	}
	m.Before, m.Text, m.After = string(text[start:from]), string(text[from:to]), string(text[to:end])
	if start > 0 {
		m.Before = "…" + m.Before
	}
	if end < len(text) {
		m.After += "…"
	}
	return m
}
