package console

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A message is one of a page's, with the matches of its search marked.
type message struct {
	apitypes.Message
	Address, Form string
	HeldBy        cell // the channel of its Holder

	Text, MarkedKey, MarkedExchange markedText
	Fields                          []messageField
	// Found is shown in a list instead of the body's beginning, unless the search has matched only the key.
	Found *apitypes.Match
	// Beyond is a match in the body that Text does not show.
	Beyond *apitypes.Match
}

type messageField struct {
	Name, Value markedText
	Header      bool
}

func markMessage(m apitypes.Message, search apitypes.Search) message {
	mark := func(text string) markedText { return markSpans(text, search.Spans([]byte(text))) }
	first := func(fits func(apitypes.Match) bool) *apitypes.Match {
		if i := slices.IndexFunc(m.Matches, fits); i >= 0 {
			return &m.Matches[i]
		}
		return nil
	}
	text, form := m.Body()
	shown := message{Message: m, Form: form, Text: unmarked(text), MarkedKey: mark(m.Key), MarkedExchange: unmarked(defaultExchange)}
	if m.Exchange != "" {
		shown.MarkedExchange = mark(m.Exchange)
	}
	if form != apitypes.AsHex {
		shown.Text = markSpans(text, search.SpansInBody([]byte(text)))
	}
	shown.Found = first(func(match apitypes.Match) bool { return match.In != apitypes.InKey })
	if !shown.Text.hasMarks() {
		shown.Beyond = first(func(match apitypes.Match) bool { return match.In == apitypes.InBody })
	}
	for _, f := range m.Readable {
		field := messageField{unmarked(f.Name), unmarked(f.Value), f.Header}
		isHere := func(match apitypes.Match) bool {
			return match.Name == f.Name && (match.In == apitypes.InHeader) == f.Header
		}
		if slices.ContainsFunc(m.Matches, isHere) {
			field.markMatch(mark(f.Name), mark(f.Value))
		}
		shown.Fields = append(shown.Fields, field)
	}
	return shown
}

// markMatch marks the whole of a value that is shown otherwise than it was searched for, as 12.5 is for 12.50.
func (f *messageField) markMatch(name, value markedText) {
	if f.Header {
		f.Name = name
	}
	if !f.Name.hasMarks() && !value.hasMarks() {
		value[0].Matches = true
	}
	f.Value = value
}
