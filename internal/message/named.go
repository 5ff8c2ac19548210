package message

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/usagi-mq/usagi/internal/wire"
)

// nameOf spells a property as RabbitMQ's JSON does.
func nameOf(property int) string { return strings.ReplaceAll(layouts[property].name, "-", "_") }

// Named gives all of raw, which Parse has accepted, as a table of the properties by name.
func Named(raw []byte) (named wire.Table) {
	flags, rest := binary.BigEndian.Uint16(raw), raw[flagsSize:]
	for property, layout := range layouts {
		if flags&(firstFlag>>property) == 0 {
			continue
		}
		size := encodedSize(property, rest)
		value := wire.Value{Type: wire.TypeText, Data: rest[layout.prefix:size]}
		switch {
		case property == headers:
			value.Type = wire.TypeTable
		case property == timestamp:
			value.Type = wire.TypeTimestamp
		case layout.width == 1:
			value = wire.Int32(int32(value.Data[0]))
		}
		named, rest = named.With(nameOf(property), value), rest[size:]
	}
	return named
}

// FromNamed is the reverse of Named. It passes over a void value, and a name that is no property.
func FromNamed(named wire.Table) (raw []byte, err error) {
	var flags uint16
	raw = make([]byte, flagsSize)
	for property := range propertyCount {
		if value, given := named.Get(nameOf(property)); given && !value.IsVoid() {
			var expected string
			if raw, expected = appendProperty(raw, property, value); expected != "" {
				return nil, fmt.Errorf("%s must be %s", nameOf(property), expected)
			}
			flags |= firstFlag >> property
		}
	}
	binary.BigEndian.PutUint16(raw, flags)
	return raw, nil
}

func appendProperty(raw []byte, property int, value wire.Value) (_ []byte, expected string) {
	n, isNumber := value.Int()
	text, isText := value.Text()
	switch {
	case property == headers:
		if value.Type != wire.TypeTable && (value.Type != wire.TypeArray || len(value.Data) > 0) {
			return nil, "an object"
		}
		return append(binary.BigEndian.AppendUint32(raw, uint32(len(value.Data))), value.Data...), ""
	case property == timestamp:
		if value.Type == wire.TypeTimestamp {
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
	return wire.AppendShortstr(raw, string(text)), ""
}
