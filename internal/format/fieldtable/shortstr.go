package fieldtable

import (
	"math"
	"unicode/utf8"
)

// AppendShortstr appends text behind a one-byte length, cut between characters if it does not fit.
func AppendShortstr(buf []byte, text string) []byte {
	text = ClipShortstr(text)
	return append(append(buf, byte(len(text))), text...)
}

// ClipShortstr cuts text to fit a shortstr. Clients decode those as UTF-8, and some fail on half a character.
func ClipShortstr(text string) string {
	if len(text) <= math.MaxUint8 {
		return text
	}
	end := math.MaxUint8
	for end > math.MaxUint8-(utf8.UTFMax-1) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
