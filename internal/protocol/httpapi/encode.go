package httpapi

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

type (
	// longText is UTF-8, and longBinary is sent in base64. Both are encoded a part at a time, since
	// the whole may take six times their size, and would be kept for as long as the client takes.
	longText   []byte
	longBinary []byte
	// encoded is JSON that is sent as it is.
	encoded []byte
	// An object is a reply that is written in one place and that no Go code reads. Any other has a type in apitypes.
	object map[string]any
	// A lazyList makes each item just before it is encoded, so that a long list takes little memory.
	lazyList struct {
		count int
		item  func(index int) any
	}
)

// partSize is a multiple of three, so that base64 pads only the last part.
const partSize = 3 << 12

// An encoder writes JSON as it goes, without holding the whole reply.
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
	case lazyList:
		e.put("[")
		for i := 0; i < value.count && e.err == nil; i++ {
			if i > 0 {
				e.put(",")
			}
			e.encode(value.item(i))
		}
		e.put("]")
	case apitypes.ListPage[lazyList]: // member by member, so that its items stay lazy
		members := object{}
		for name := range apitypes.FieldAddresses(&value) {
			members[name] = apitypes.ValueAt(&value, name).Interface()
		}
		e.encode(members)
	case []object:
		e.encode(lazyList{len(value), func(i int) any { return value[i] }})
	case object:
		e.put("{")
		for i, name := range slices.Sorted(maps.Keys(value)) {
			if i > 0 {
				e.put(",")
			}
			e.encodeText(name)
			e.put(":")
			e.encode(value[name])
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
