package fieldtable

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// MarshalJSON returns the table as an object. JSON has fewer types, so the way back gives values that
// are equal but may be wider. A timestamp becomes its seconds, and a float that is no number null.
func (t Table) MarshalJSON() ([]byte, error) { return json.Marshal(Nested(t).plain()) }

// MarshalJSON returns the value as [Table.MarshalJSON] would.
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.plain()) }

func (v Value) plain() any {
	if n, ok := v.Int(); ok {
		return n
	}
	if f, ok := v.float(); ok && !math.IsNaN(f) && !math.IsInf(f, 0) {
		digits, _ := Value{TypeFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}.Digits()
		if strings.Contains(digits, "e") {
			return json.Number(floatTerm(f))
		}
		return json.Number(withFraction(digits)) // which keeps its type
	}
	switch v.Type {
	case TypeBool:
		return v.Data[0] != 0
	case TypeTimestamp:
		return binary.BigEndian.Uint64(v.Data)
	case TypeDecimal:
		digits, _ := v.Digits()
		return json.Number(digits)
	case TypeText, TypeBytes:
		return string(v.Data)
	case TypeTable:
		fields := map[string]any{}
		for name, value := range Table(v.Data).All() {
			if _, repeated := fields[string(name)]; !repeated {
				fields[string(name)] = value.plain()
			}
		}
		return fields
	case TypeArray:
		items := []any{}
		for item := range v.Items() {
			items = append(items, item.plain())
		}
		return items
	}
	return nil
}

// UnmarshalJSON reads an object, with its fields in the order of their names. null is the empty
// table, and so is [], which is how PHP and Erlang write it.
func (t *Table) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var plain any
	if err := decoder.Decode(&plain); err != nil {
		return err
	}
	value, err := fromPlain(plain, 1)
	switch {
	case err != nil:
		return err
	case value.Type != TypeTable && !value.IsVoid() && (value.Type != TypeArray || len(value.Data) > 0):
		return errors.New("must be an object")
	}
	*t = value.Data
	return nil
}

func fromPlain(plain any, depth int) (Value, error) {
	switch plain := plain.(type) {
	case bool:
		return Bool(plain), nil
	case string:
		return Text(plain), nil
	case json.Number:
		return fromNumber(plain)
	case nil:
		return Value{Type: TypeVoid}, nil
	}
	if depth > MaxDepth {
		return Value{}, errTooDeep
	}
	var data []byte
	if items, isArray := plain.([]any); isArray {
		for _, item := range items {
			value, err := fromPlain(item, depth+1)
			if err != nil {
				return Value{}, err
			}
			data = appendValue(data, value)
		}
		return Value{TypeArray, data}, nil
	}
	fields := plain.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if len(name) > math.MaxUint8 {
			return Value{}, fmt.Errorf("the name %.32q... is longer than 255 bytes", name)
		}
		value, err := fromPlain(fields[name], depth+1)
		if err != nil {
			return Value{}, err
		}
		data = appendValue(AppendShortstr(data, name), value)
	}
	return Nested(data), nil
}

func fromNumber(number json.Number) (Value, error) {
	if strings.ContainsAny(string(number), ".eE") {
		if f, err := number.Float64(); err == nil {
			return Value{TypeFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}, nil
		}
	} else if n, err := number.Int64(); err == nil {
		return Int64(n), nil
	}
	return Value{}, fmt.Errorf("the number %.32s does not fit in 64 bits", number)
}
