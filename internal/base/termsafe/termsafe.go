// Package termsafe keeps what clients have named or sent from acting on a terminal. It escapes
// control characters, those that reorder text, and bytes that are not UTF-8, and leaves the rest,
// backslashes too: only JSON can be read back exactly.
package termsafe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes text so that it stays on one line, and within one cell of a table.
func Line(text string) string { return escape(text, "") }

// Text is Line, but keeps tabs and newlines.
func Text(text string) string { return escape(text, "\t\n") }

func escape(text, kept string) string {
	var out strings.Builder
	for len(text) > 0 {
		c, size := utf8.DecodeRuneInString(text)
		if c == utf8.RuneError && size == 1 || acts(c) && !strings.ContainsRune(kept, c) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

func acts(c rune) bool {
	return unicode.IsControl(c) || c > unicode.MaxLatin1 && unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// JSON encodes a value on one line. encoding/json alone would let DEL and the C1 controls through.
func JSON(value any) (string, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	var out strings.Builder
	for _, c := range strings.TrimSuffix(plain.String(), "\n") {
		if acts(c) {
			fmt.Fprintf(&out, `\u%04x`, c)
		} else {
			out.WriteRune(c)
		}
	}
	return out.String(), nil
}
