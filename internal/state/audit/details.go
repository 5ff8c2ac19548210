package audit

import (
	"fmt"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Details makes a table of names and values, which are given in turn as to a logger.
func Details(pairs ...any) fieldtable.Table {
	if len(pairs) == 0 {
		return nil
	}
	details := make(fieldtable.Table, 0, 128)
	for i := 0; i < len(pairs); i += 2 {
		details = details.Append([]byte(pairs[i].(string)), valueOf(pairs[i+1]))
	}
	return details
}

func valueOf(value any) fieldtable.Value {
	switch value := value.(type) {
	case string:
		return fieldtable.Text(value)
	case bool:
		return fieldtable.Bool(value)
	case int:
		return fieldtable.Int64(int64(value))
	case int64:
		return fieldtable.Int64(value)
	case fieldtable.Table:
		return fieldtable.Nested(value)
	case []string:
		items := make([]fieldtable.Value, len(value))
		for i, text := range value {
			items[i] = fieldtable.Text(text)
		}
		return fieldtable.Array(items...)
	}
	return fieldtable.Text(fmt.Sprint(value))
}
