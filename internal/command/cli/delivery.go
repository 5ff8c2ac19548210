package cli

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// deliveryAsJSON returns a line in the shape of the HTTP API's messages, less the properties that are empty or zero.
func deliveryAsJSON(d *amqpclient.Delivery) ([]byte, error) {
	properties := map[string]any{}
	for name, value := range message.Named(d.Properties).All() { // the node has checked them
		if n, isNumber := value.Int(); len(value.Data) > 0 && (n != 0 || !isNumber) {
			properties[string(name)] = plainField(value)
		}
	}
	fields := map[string]any{
		"exchange": string(d.Exchange), "routing_key": string(d.Key), "redelivered": d.Redelivered, "properties": properties,
		"payload": d.Body, "payload_encoding": "base64",
	}
	if utf8.Valid(d.Body) {
		fields["payload"], fields["payload_encoding"] = string(d.Body), "string"
	}
	line, err := termsafe.JSON(fields)
	return []byte(line + "\n"), err
}

// plainField converts any AMQP value for JSON, so that no header can jam the consumer. Unlike a value's own
// JSON, it keeps bytes whole, in base64, and names a float that is no number.
func plainField(value fieldtable.Value) any {
	switch value.Type {
	case fieldtable.TypeText:
		return string(value.Data)
	case fieldtable.TypeBytes:
		return value.Data
	case fieldtable.TypeDecimal:
		return float64(int32(binary.BigEndian.Uint32(value.Data[1:]))) / math.Pow10(int(value.Data[0]))
	case fieldtable.TypeFloat32:
		return plainFloat(math.Float32frombits(binary.BigEndian.Uint32(value.Data)))
	case fieldtable.TypeFloat64:
		return plainFloat(math.Float64frombits(binary.BigEndian.Uint64(value.Data)))
	case fieldtable.TypeArray:
		items := []any{}
		for item := range value.Items() {
			items = append(items, plainField(item))
		}
		return items
	case fieldtable.TypeTable:
		fields := map[string]any{}
		for name, field := range fieldtable.Table(value.Data).All() {
			fields[string(name)] = plainField(field)
		}
		return fields
	}
	return value
}

func plainFloat(f any) any {
	if text := fmt.Sprint(f); slices.Contains([]string{"NaN", "+Inf", "-Inf"}, text) {
		return text
	}
	return f
}
