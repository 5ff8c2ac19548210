package message

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// nameOf spells a property as RabbitMQ's JSON does.
func nameOf(property int) string { return strings.ReplaceAll(layouts[property].name, "-", "_") }

// Named returns the properties in raw, which Parse has accepted, as a table keyed by their names.
func Named(raw []byte) (named fieldtable.Table) {
	flags, rest := binary.BigEndian.Uint16(raw), raw[flagsSize:]
	for property, layout := range layouts {
		if flags&(firstFlag>>property) == 0 {
			continue
		}
		size := encodedSize(property, rest)
		value := fieldtable.Value{Type: fieldtable.TypeText, Data: rest[layout.prefix:size]}
		switch {
		case property == headers:
			value.Type = fieldtable.TypeTable
		case property == timestamp:
			value.Type = fieldtable.TypeTimestamp
		case layout.width == 1:
			value = fieldtable.Int32(int32(value.Data[0]))
		}
		named, rest = named.With(nameOf(property), value), rest[size:]
	}
	return named
}

// FromNamed is the reverse of Named. It passes over a void value, and a name that is no property.
func FromNamed(named fieldtable.Table) (raw []byte, err error) {
	var flags uint16
	raw = make([]byte, flagsSize)
	for property := range propertyCount {
		if value, given := named.Get(nameOf(property)); given && !value.IsVoid() {
			var expected string
			raw, expected = appendProperty(raw, property, value)
			if expected != "" {
				return nil, fmt.Errorf("%s must be %s", nameOf(property), expected)
			}
			flags |= firstFlag >> property
		}
	}
	binary.BigEndian.PutUint16(raw, flags)
	return raw, nil
}

func appendProperty(raw []byte, property int, value fieldtable.Value) (_ []byte, expected string) {
	n, isNumber := value.Int()
	text, isText := value.Text()
	switch {
	case property == headers:
		if value.Type != fieldtable.TypeTable && (value.Type != fieldtable.TypeArray || len(value.Data) > 0) {
			return nil, "an object"
		}
		return append(binary.BigEndian.AppendUint32(raw, uint32(len(value.Data))), value.Data...), ""
	case property == timestamp:
		if value.Type == fieldtable.TypeTimestamp {
			return append(raw, value.Data...), ""
		}
		if !isNumber || n < 0 {
			return nil, "a whole number of seconds"
		}
		return binary.BigEndian.AppendUint64(raw, uint64(n)), ""
	case layouts[property].width == 1:
		if !isNumber || n < 0 || n > math.MaxUint8 {
			return nil, "a whole number from 0 to 255"
		}
		return append(raw, byte(n)), ""
	case !isText || len(text) > math.MaxUint8:
		return nil, "a string of at most 255 bytes"
	}
	return fieldtable.AppendShortstr(raw, string(text)), ""
}
