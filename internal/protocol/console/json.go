package console

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// A jsonBody is the body of a request to the API. Replies have types in apitypes.
type jsonBody map[string]any

func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // a float would round a large argument
	return decoder.Decode(into)
}

// decodeTable returns nil for anything but a JSON object.
func decodeTable(text json.RawMessage) (t apitypes.Table) {
	_ = decode(text, &t)
	return t
}

// textOf returns a string as it is, and any other value as JSON.
func textOf(value any) string {
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	return formatJSON(value)
}

// columnsOf makes the API's parameter columns from the addresses of some fields of a T.
func columnsOf[T any](fields func(*T) []any) string {
	item := new(T)
	return strings.Join(apitypes.Paths(item, fields(item)...), ",")
}
