package httpapi

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type (
	// longText is UTF-8, and longBinary is sent in base64. Both are encoded a part at a time, since
	// the whole may take six times their size, and would be kept for as long as the client takes.
	longText   []byte
	longBinary []byte
	// encoded is JSON that is sent as it is.
	encoded []byte
)

// partSize is a multiple of three, so that base64 pads only the last part.
const partSize = 3 << 12

// An encoder writes a view a member at a time, so that a long list takes little memory.
type encoder struct {
	out *bufio.Writer
	err error // the first
}

func (e *encoder) put(text string) {
	if e.err == nil {
		_, e.err = e.out.WriteString(text)
	}
}

func (e *encoder) write(text []byte) {
	if e.err == nil {
		_, e.err = e.out.Write(text)
	}
}

func (e *encoder) encode(value any) {
	switch value := value.(type) {
	case []view:
		e.put("[")
		for i := 0; i < len(value) && e.err == nil; i++ {
			if i > 0 {
				e.put(",")
			}
			e.encode(value[i])
		}
		e.put("]")
	case view:
		e.put("{")
		var separator string
		for name := range value.names() {
			if member := value.member(name); member != nil {
				e.put(separator)
				e.encodeText(name)
				e.put(":")
				e.encode(member)
				separator = ","
			}
		}
		e.put("}")
	case string:
		e.encodeText(value)
	case longText:
		e.encodeLongText(value)
	case longBinary:
		e.put(`"`)
		for part := range slices.Chunk(value, partSize) {
			e.put(base64.StdEncoding.EncodeToString(part))
		}
		e.put(`"`)
	case encoded:
		e.write(value)
	case int64:
		e.put(strconv.FormatInt(value, 10))
	case bool:
		e.put(strconv.FormatBool(value))
	default:
		e.marshal(value)
	}
}

// encodeText spares the names of members, which are most of a reply, the cost of marshal.
func (e *encoder) encodeText(text string) {
	if strings.ContainsFunc(text, func(c rune) bool { return c != '_' && (c < 'a' || c > 'z') }) {
		e.marshal(text)
		return
	}
	e.put(`"`)
	e.put(text)
	e.put(`"`)
}

func (e *encoder) encodeLongText(text longText) {
	e.put(`"`)
	for len(text) > 0 && e.err == nil {
		end := min(len(text), partSize)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		quoted, _ := json.Marshal(string(text[:end])) // no string fails
		e.write(quoted[1 : len(quoted)-1])
		text = text[end:]
	}
	e.put(`"`)
}

func (e *encoder) marshal(value any) {
	text, err := json.Marshal(value)
	e.err = cmp.Or(e.err, err)
	e.write(text)
}
