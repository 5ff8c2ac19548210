package differential

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// What is compared is the text that these give, so they leave out only what cannot be the same on two
// brokers: the names that a broker makes up, the time of a death, and the order of a table's fields.

var madeUp = regexp.MustCompile(`amq\.gen-[\w-]+`)

// showMethod leaves out the fields that are zero.
func showMethod(m amqpwire.Method) string {
	words := []string{m.ID().String()}
	for field, value := range reflect.ValueOf(m).Elem().Fields() {
		if value.IsZero() {
			continue
		}
		switch value := value.Interface().(type) {
		case bool:
			words = append(words, field.Name)
		case string:
			words = append(words, fmt.Sprintf("%s=%q", field.Name, value))
		case fieldtable.Table:
			words = append(words, showValue(fieldtable.Nested(value)))
		default:
			words = append(words, fmt.Sprintf("%s=%d", field.Name, value))
		}
	}
	return madeUp.ReplaceAllString(strings.Join(words, " "), "amq.gen")
}

func showContent(properties, body []byte) string {
	text := fmt.Sprintf("%q %q", body, properties)
	if headers := message.Headers(properties); headers != nil {
		text = fmt.Sprintf("%q %q %s", body, message.WithHeaders(properties, nil), showValue(fieldtable.Nested(headers)))
	}
	return madeUp.ReplaceAllString(text, "amq.gen")
}

func showValue(v fieldtable.Value) string {
	var parts []string
	switch v.Type {
	case fieldtable.TypeTable:
		for name, value := range fieldtable.Table(v.Data).All() {
			parts = append(parts, fmt.Sprintf("%s=%s", name, showValue(value)))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, " ") + "}"
	case fieldtable.TypeArray:
		for item := range v.Items() {
			parts = append(parts, showValue(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case fieldtable.TypeText:
		return fmt.Sprintf("%q", v.Data)
	case fieldtable.TypeTimestamp:
		return v.TypeName()
	}
	return v.TypeName() + ":" + v.String()
}
