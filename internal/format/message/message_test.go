package message

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var order = Message{Time: 0x018bcfe56801, Exchange: []byte("orders"), Key: []byte("eu"), Properties: []byte{0x10, 0, 2}, Body: []byte("hello")}

// Files on disk hold these bytes. If this test fails, they can no longer be read.
func TestStoredFormNeverChanges(t *testing.T) {
	long := "\x80\x00\xff" + strings.Repeat("t", 255)
	for golden, m := range map[string]Message{
		"\x00" + "\x01\x68\xe5\xcf\x8b\x01" + "\x06orders" + "\x02eu" + "\x03\x10\x00\x02" + "hello": order,
		"\x85" + "\x01\x00\x00\x00\x00\x00" + "\x05\x0d\x04\x03\x02\x01" + "\x00\x00\x00": {
			Format: KafkaBatch, Time: 1, Exchange: []byte{}, Key: []byte{}, Properties: []byte{}, Body: []byte{}, Publisher: 0x01020304,
		},
		"\x00" + "\xff\xff\xff\xff\xff\xff" + "\x00" + "\x00" + "\x82\x02" + long: {
			Time: 1<<48 - 1, Exchange: []byte{}, Key: []byte{}, Properties: []byte(long), Body: []byte{},
		},
	} {
		if got := m.Append(nil); string(got) != golden {
			t.Errorf("written as %q, want %q", got, golden)
		}
		if got := Stored(golden).Message(); !reflect.DeepEqual(got, m) {
			t.Errorf("read as %+v, want %+v", got, m)
		}
	}
}

func TestMessageComesBackAsItWasStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := func(fill string, sizes ...int) []byte {
			return bytes.Repeat([]byte(fill), rapid.SampledFrom(sizes).Draw(t, fill))
		}
		m := Message{
			Format:   Format(rapid.IntRange(0, formatMask).Draw(t, "format")),
			Time:     rapid.Int64Range(0, maxTime).Draw(t, "time"),
			Exchange: part("x", 0, 1, 255), Key: part("k", 0, 1, 255),
			Properties: part("p", 0, 2, 127, 128, 16383, 16384), Body: part("b", 0, 1, 1000),
			Publisher: rapid.Uint32().Draw(t, "publisher"),
		}
		stored := Stored(m.Append([]byte("kept"))[4:])
		if got := stored.Message(); len(stored) != m.Size() || !reflect.DeepEqual(got, m) {
			t.Fatalf("%d bytes against a Size of %d, read as %+v", len(stored), m.Size(), got)
		}
		route, properties, body := stored.Parts()
		if want := append(append(append([]byte{byte(len(m.Exchange))}, m.Exchange...), byte(len(m.Key))), m.Key...); !bytes.Equal(route, want) {
			t.Fatalf("route is %q, want %q", route, want)
		}
		for _, part := range [][]byte{route, properties, body} {
			if cap(part) != len(part) {
				t.Fatal("appending to a part would overwrite what follows it")
			}
		}
	})
}

func TestPartOutOfRangeSparesTheOthers(t *testing.T) {
	for time, wantTime := range map[int64]int64{-1: 0, 1 << 48: maxTime} {
		m, want := order, order
		m.Time, m.Exchange, m.Key = time, make([]byte, 256), make([]byte, 300)
		want.Time, want.Exchange, want.Key = wantTime, make([]byte, 255), make([]byte, 255)
		stored := Stored(m.Append(nil))
		if got := stored.Message(); len(stored) != m.Size() || !reflect.DeepEqual(got, want) {
			t.Errorf("%d bytes against a Size of %d, read as %+v", len(stored), m.Size(), got)
		}
	}
}

func TestStoringAndReadingDoNotAllocate(t *testing.T) {
	buf := make([]byte, 0, order.Size())
	var got Message
	if allocs := testing.AllocsPerRun(10, func() { got = Stored(order.Append(buf)).Message() }); allocs != 0 || !reflect.DeepEqual(got, order) {
		t.Errorf("%v allocations, read as %+v", allocs, got)
	}
}

func BenchmarkAppend(b *testing.B) {
	buf := make([]byte, 0, order.Size())
	for b.Loop() {
		order.Append(buf)
	}
}

func BenchmarkParts(b *testing.B) {
	stored := Stored(order.Append(nil))
	for b.Loop() {
		stored.Parts()
	}
}
