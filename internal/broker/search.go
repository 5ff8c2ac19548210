package broker

import (
	"bytes"
	"strconv"

	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/wire"
)

// A search looks for text in what a message says. It chooses messages to be deleted, so it must not
// be fooled by the lengths, tags and numbers that lie between the texts where they are stored.
type search struct {
	text     []byte
	number   int64
	isNumber bool
}

func newSearch(text string) search {
	number, err := strconv.ParseInt(text, 10, 64)
	return search{[]byte(text), number, err == nil && strconv.FormatInt(number, 10) == text}
}

func (s search) finds(stored message.Stored) bool {
	route, properties, body := stored.Parts()
	if s.in(body) {
		return true
	}
	if s.in(route) {
		if m := stored.Message(); s.in(m.Exchange) || s.in(m.Key) {
			return true
		}
	}
	if s.isNumber && s.isHeader(message.Headers(properties)) {
		return true
	}
	if s.in(properties) { // which is far cheaper than taking them apart
		for _, value := range message.Named(properties).All() {
			if s.inValue(value) {
				return true
			}
		}
	}
	return false
}

func (s search) in(text []byte) bool { return bytes.Contains(text, s.text) }

func (s search) isHeader(headers wire.Table) bool {
	for _, value := range headers.All() {
		if number, whole := value.Int(); whole && number == s.number {
			return true
		}
	}
	return false
}

func (s search) inValue(v wire.Value) bool {
	switch v.Type {
	case wire.TypeTable:
		for name, value := range wire.Table(v.Data).All() {
			if s.in(name) || s.inValue(value) {
				return true
			}
		}
	case wire.TypeArray:
		for item := range v.Items() {
			if s.inValue(item) {
				return true
			}
		}
	case wire.TypeText, wire.TypeBytes:
		return s.in(v.Data)
	}
	return false
}
