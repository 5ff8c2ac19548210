package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
)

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

func (e *encoder) marshal(value any) {
	text, err := json.Marshal(value)
	if e.err = cmp.Or(e.err, err); e.err == nil {
		_, e.err = e.out.Write(text)
	}
}
