package erlterm

import (
	"cmp"
	"encoding/binary"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var numberForm = regexp.MustCompile(`^[+-]?\d[\d_]*(#\w+|\.\d[\d_]*([eE][+-]?\d+)?)?`)

// longestNumber keeps the conversion from another base quick.
const longestNumber = 256

func (p *parser) number() (string, *SyntaxError) {
	text := strings.ReplaceAll(p.match(numberForm), "_", "")
	radix, digits, hasRadix := strings.Cut(text, "#")
	switch {
	case text == "" && p.rest == "":
		return "", p.errorf("the text ends where a value should be")
	case text == "" && strings.ContainsAny(p.rest[:1], "]}"):
		return "", p.errorf("no value follows a comma: remove it")
	case text == "":
		return "", p.errorf(`this is not a value: put text in straight quotes, as "text", and begin a comment with %%`)
	case !hasRadix:
		return text, nil
	}
	if base, _ := strconv.Atoi(radix); base >= 2 && base <= 36 && len(digits) <= longestNumber {
		if n, valid := new(big.Int).SetString(digits, base); valid {
			return n.String(), nil
		}
	}
	return "", p.errorf("this is not a number of the form BASE#DIGITS")
}

// binary reads strings and bytes, after the opening <<.
func (p *parser) binary() (string, *SyntaxError) {
	var text strings.Builder
	_, err := p.items(">>", func() (_ Term, err *SyntaxError) {
		if p.take(`"`) {
			part, err := p.adjacentStrings()
			text.WriteString(part)
			p.take("/utf8")
			return Term{}, err
		}
		p.skipBlanks()
		bytes, ok := p.integerBytes()
		if !ok {
			return Term{}, p.errorf(`a binary holds text in quotes, as <<"text">>, numbers up to 255, or larger ones with a size, as <<5000:32/native>>`)
		}
		text.Write(bytes)
		return Term{}, nil
	})
	return text.String(), err
}

// segmentForm is the size and the type that may follow a number in a binary, as in the raw options of a socket.
var segmentForm = regexp.MustCompile(`^(?::(\d+))?(?:/((?:-?(?:big|little|native|integer|signed|unsigned))+))?`)

// integerBytes reads a number in a binary, which must fit a size of whole bytes.
func (p *parser) integerBytes() (bytes []byte, ok bool) {
	number, wrong := p.number()
	segment := segmentForm.FindStringSubmatch(p.match(segmentForm))
	bits, _ := strconv.Atoi(cmp.Or(segment[1], "8")) // too many digits give too large a size
	n, err := strconv.ParseUint(number, 10, bits)
	switch {
	case wrong != nil || err != nil || bits == 0 || bits%8 != 0:
		return nil, false
	case strings.Contains(segment[2], "little") || strings.Contains(segment[2], "native") && binary.NativeEndian.Uint16([]byte{1, 0}) == 1:
		return binary.LittleEndian.AppendUint64(nil, n)[:bits/8], true
	}
	return binary.BigEndian.AppendUint64(nil, n)[8-bits/8:], true
}

// adjacentStrings joins a string, after its opening quote, with those that follow it.
func (p *parser) adjacentStrings() (string, *SyntaxError) {
	var text strings.Builder
	for more := true; more; more = p.take(`"`) {
		part, err := p.quoted('"')
		if err != nil {
			return "", err
		}
		text.WriteString(part)
	}
	return text.String(), nil
}

// quoted reads up to the closing quote.
func (p *parser) quoted(quote byte) (string, *SyntaxError) {
	for i := 0; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case quote:
			return escapeForm.ReplaceAllStringFunc(p.advance(i + 1)[:i], unescape), nil
		}
	}
	return "", p.errorf("the quote %c is never closed", quote)
}

var escapeForm = regexp.MustCompile(`(?s)\\([0-7]{1,3}|x[[:xdigit:]]{2}|x\{[[:xdigit:]]{1,6}\}|\^[A-Za-z]|.)`)

var escapedLetters = map[string]string{"b": "\b", "d": "\x7f", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "s": " ", "t": "\t", "v": "\v"}

// unescape takes a match of escapeForm. A backslash before any other character is dropped.
func unescape(escape string) string {
	body := escape[1:]
	character := func(digits string, base int) string {
		n, _ := strconv.ParseInt(digits, base, 32) // the pattern has checked them
		return string(rune(n))
	}
	switch {
	case escapedLetters[body] != "":
		return escapedLetters[body]
	case body[0] >= '0' && body[0] <= '7':
		return character(body, 8)
	case body[0] == 'x' && len(body) > 1:
		return character(strings.Trim(body, "x{}"), 16)
	case body[0] == '^' && len(body) > 1:
		return string(rune(body[1] & 31))
	}
	return body
}
