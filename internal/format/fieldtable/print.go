package fieldtable

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// String is what RabbitMQ puts between the quotes of an "inequivalent arg" error: a string's own
// bytes, and anything else as an Erlang term (here always on one line). It escapes nothing in a
// string, so quote it before it goes into a log.
func (v Value) String() string {
	if v.Type == TypeText || v.Type == TypeBytes {
		return string(v.Data)
	}
	return v.Term()
}

// Term is the value as Erlang prints it, a string too.
func (v Value) Term() string { return string(appendTerm(nil, v)) }

func appendTerm(buf []byte, v Value) []byte {
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(buf, n, 10)
	}
	if f, ok := v.float(); ok {
		return append(buf, floatTerm(f)...)
	}
	switch v.Type {
	case TypeBool:
		return strconv.AppendBool(buf, v.Data[0] != 0)
	case TypeTimestamp:
		return strconv.AppendUint(buf, binary.BigEndian.Uint64(v.Data), 10)
	case TypeDecimal:
		return fmt.Appendf(buf, "{%d,%d}", v.Data[0], binary.BigEndian.Uint32(v.Data[1:]))
	case TypeText, TypeBytes:
		return appendBinaryTerm(buf, v.Data)
	case TypeTable:
		buf = append(buf, '[')
		for name, value := range Table(v.Data).All() {
			buf = appendTypedTerm(append(appendBinaryTerm(openTuple(buf), name), ','), value)
		}
		return append(buf, ']')
	case TypeArray:
		buf = append(buf, '[')
		for item := range v.Items() {
			buf = appendTypedTerm(openTuple(buf), item)
		}
		return append(buf, ']')
	}
	return append(buf, "undefined"...)
}

// openTuple starts the next item of a list.
func openTuple(buf []byte) []byte {
	if buf[len(buf)-1] != '[' {
		buf = append(buf, ',')
	}
	return append(buf, '{')
}

// appendTypedTerm finishes the tuple that openTuple started.
func appendTypedTerm(buf []byte, v Value) []byte {
	return append(appendTerm(append(append(buf, v.TypeName()...), ','), v), '}')
}

func appendBinaryTerm(buf, data []byte) []byte {
	buf = append(buf, "<<"...)
	if len(data) > 0 && !bytes.ContainsFunc(data, unprintable) {
		buf = strconv.AppendQuote(buf, string(data))
		if utf8.RuneCount(data) < len(data) {
			buf = append(buf, "/utf8"...)
		}
		return append(buf, ">>"...)
	}
	for i, c := range data {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = strconv.AppendUint(buf, uint64(c), 10)
	}
	return append(buf, ">>"...)
}

// unprintable follows Erlang, which shows only Latin-1 characters as text.
func unprintable(c rune) bool {
	return c > unicode.MaxLatin1 || !unicode.IsPrint(c) && !unicode.IsSpace(c)
}

// floatTerm always has a fraction, and uses an exponent where that is shorter or where a float no
// longer holds every integer.
func floatTerm(f float64) string {
	digits, exponent, finite := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	if !finite {
		return digits
	}
	power, _ := strconv.Atoi(exponent)
	scientific := withFraction(digits) + "e" + strconv.Itoa(power)
	plain := withFraction(strconv.FormatFloat(f, 'f', -1, 64))
	if len(scientific) < len(plain) || math.Abs(f) >= 1<<53 {
		return scientific
	}
	return plain
}

func withFraction(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}
