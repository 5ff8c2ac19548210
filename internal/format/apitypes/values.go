package apitypes

import (
	"encoding/json"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// A Table has members that only its author knows: arguments, client properties or a policy's definition. A node fills
// it with [fieldtable.Value]s. A client decodes plain JSON values into it, so that no table can fail a whole reply.
type Table map[string]any

// TableOf converts an AMQP table. Of two fields with one name, the first counts.
func TableOf(fields fieldtable.Table) Table {
	table := Table{}
	for name, value := range fields.All() {
		if _, repeated := table[string(name)]; !repeated {
			table[string(name)] = value
		}
	}
	return table
}

// A NullString is null in JSON if it is empty.
type NullString string

// MarshalJSON implements [json.Marshaler].
func (s NullString) MarshalJSON() ([]byte, error) {
	if s == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(s))
}

// ListPage is the reply to a request for one page of a list.
type ListPage[Items any] struct {
	Items    Items `json:"items"`
	Shown    int   `json:"item_count"`
	Matches  int   `json:"filtered_count"`
	Total    int   `json:"total_count"`
	Page     int   `json:"page"`
	Pages    int   `json:"page_count"`
	PageSize int   `json:"page_size"`
}
