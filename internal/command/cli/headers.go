package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const headerUsage = "add a header: `NAME=TEXT`, or NAME:=JSON for a number, a boolean, a list or a table"

// parseHeaders reads the values of --header.
func parseHeaders(given []string) (headers fieldtable.Table, _ error) {
	for _, header := range given {
		name, text, found := strings.Cut(header, "=")
		name, isJSON := strings.CutSuffix(name, ":")
		if !found || name == "" {
			return nil, fmt.Errorf("the header %q is neither NAME=TEXT nor NAME:=JSON", header)
		}
		if err := checkNames("the name of a header", name); err != nil {
			return nil, err
		}
		value := fieldtable.Text(text)
		if isJSON {
			if !json.Valid([]byte(text)) {
				return nil, fmt.Errorf("the header %q has := but no JSON after it; for text, use =", name)
			}
			var wrapper fieldtable.Table // only a table can be read from JSON
			if err := wrapper.UnmarshalJSON([]byte(`{"value":` + text + "}")); err != nil {
				return nil, fmt.Errorf("the header %q: %w", name, err)
			}
			value, _ = wrapper.Get("value")
		}
		headers = headers.With(name, value)
	}
	return headers, nil
}

// checkNames refuses a text that AMQP cannot carry. They come in pairs: what it is, and the text.
func checkNames(pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		if size := len(pairs[i+1]); size > math.MaxUint8 {
			return fmt.Errorf("%s has %d bytes, and AMQP allows %d", pairs[i], size, math.MaxUint8)
		}
	}
	return nil
}
