package fieldtable

import (
	"encoding/binary"
	"math"
	"testing"
)

func TestNumbersAreShownAsPeopleWriteThem(t *testing.T) {
	double := func(f float64) Value {
		return Value{TypeFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}
	}
	decimal := func(unscaled int32, places byte) Value {
		return Value{TypeDecimal, binary.BigEndian.AppendUint32([]byte{places}, uint32(unscaled))}
	}
	for _, c := range []struct {
		value          Value
		readable, json string
	}{
		{decimal(1250, 2), "12.50", "12.50"},
		{decimal(-5, 3), "-0.005", "-0.005"},
		{decimal(12000, 0), "12000", "12000"},
		{double(12000), "12000", "12000.0"},
		{double(0.00025), "0.00025", "0.00025"},
		{double(1e18), "1000000000000000000", "1000000000000000000.0"},
		{double(1e300), "1e+300", "1.0e300"},
		{double(math.NaN()), "NaN", "null"},
		{Value{TypeFloat32, binary.BigEndian.AppendUint32(nil, math.Float32bits(12.1))}, "12.1", "12.100000381469727"},
		{Int64(math.MaxInt64), "9223372036854775807", "9223372036854775807"},
	} {
		encoded, err := c.value.MarshalJSON()
		if got := c.value.Readable(); got != c.readable || string(encoded) != c.json || err != nil {
			t.Errorf("got %s and %s, %v; want %s and %s", got, encoded, err, c.readable, c.json)
		}
	}
}
