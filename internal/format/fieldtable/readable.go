package fieldtable

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// LastSecond ends the year 9999. A timestamp beyond it is in some other unit than AMQP's seconds.
const LastSecond = 253402300799

// Readable returns the value for people: a time in RFC 3339, bytes that are not text in hex, and a
// table or an array on one line. It escapes nothing in a string.
func (v Value) Readable() string {
	var out strings.Builder
	v.writeReadable(&out)
	return out.String()
}

// ReadableTime returns Unix milliseconds as Readable does a timestamp.
func ReadableTime(millis int64) string {
	if millis < 0 || millis/1000 > LastSecond {
		return strconv.FormatInt(millis, 10)
	}
	return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano)
}

func (v Value) writeReadable(out *strings.Builder) {
	separator := ""
	switch digits, isNumber := v.Digits(); {
	case isNumber:
		out.WriteString(digits)
	case v.Type == TypeTable:
		out.WriteByte('{')
		for name, value := range Table(v.Data).All() {
			fmt.Fprintf(out, "%s%s: ", separator, name)
			value.writeReadable(out)
			separator = ", "
		}
		out.WriteByte('}')
	case v.Type == TypeArray:
		out.WriteByte('[')
		for item := range v.Items() {
			out.WriteString(separator)
			item.writeReadable(out)
			separator = ", "
		}
		out.WriteByte(']')
	case v.Type == TypeTimestamp && binary.BigEndian.Uint64(v.Data) <= LastSecond:
		out.WriteString(ReadableTime(1000 * int64(binary.BigEndian.Uint64(v.Data))))
	case v.Type != TypeText && v.Type != TypeBytes:
		text, _ := v.MarshalJSON() // every value has a form in JSON
		out.Write(text)
	case len(v.Data) == 0:
		out.WriteString(`""`)
	case utf8.Valid(v.Data):
		out.Write(v.Data)
	default:
		out.WriteString("0x" + hex.EncodeToString(v.Data))
	}
}
