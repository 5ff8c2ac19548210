package message

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// withExtras is a stored message with those flags and extras, the key "k" and the body "b".
func withExtras(flags byte, extras string) Stored {
	return Stored(string([]byte{flags, 1, 0, 0, 0, 0, 0, byte(len(extras))}) + extras + "\x00\x01k\x00b")
}

var everyExtra = Extras{
	HasTTL: true, TTL: 300, Due: 5, Returns: 6, DeathReason: 2, Died: true, Moved: true, SoleKey: true, BCC: []byte("bc"), ID: LocalID{7, 8, 9},
}

const everyTagged = "\x0d\x04\x03\x02\x01" + "\x18\xac\x02" + "\x20\x05" + "\x28\x06" + "\x30\x02" + "\x38\x01" + "\x40\x01" +
	"\x48\x07\x50\x08\x58\x09" + "\x12\x02bc"

// Files on disk hold these bytes. If this test fails, they can no longer be read.
func TestEveryStoredFormOfExtrasIsRead(t *testing.T) {
	withoutID := everyExtra
	withoutID.ID = LocalID{}
	const positional = "\x07\xac\x02\x05\x06\x02\x02bc"
	for name, c := range map[string]struct {
		stored    Stored
		want      Extras
		publisher uint32
		format    Format
	}{
		"tagged":                      {withExtras(0xa3, everyTagged), everyExtra, 0x01020304, AMQP091},
		"tagged, with unknown fields": {withExtras(0xa3, "\x78\x01"+"\x82\x01\x03new"+everyTagged), everyExtra, 0x01020304, AMQP091},
		"positional":                  {withExtras(3, positional), withoutID, 0, AMQP091},
		"positional, with publisher":  {withExtras(3, positional+"\x04\x03\x02\x01"), withoutID, 0x01020304, AMQP091},
		"positional, with id":         {withExtras(3, positional+"\x00\x00\x00\x00\x07\x08\x09"), everyExtra, 0, AMQP091},
		"positional, of a batch":      {withExtras(5, "\x00\x00\x00\x00\x00\x00\x04\x03\x02\x01"), Extras{}, 0x01020304, KafkaBatch},
	} {
		want := Message{Format: c.format, Time: 1, Exchange: []byte{}, Key: []byte("k"), Properties: []byte{}, Body: []byte("b"), Publisher: c.publisher}
		if got := c.stored.Message(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read as %+v", name, got)
		}
		if got := c.stored.Extras(); !reflect.DeepEqual(got, c.want) || c.stored.Died() != c.want.Died {
			t.Errorf("%s: the extras are read as %+v", name, got)
		}
	}
	m := Message{Time: 1, Key: []byte("k"), Body: []byte("b"), Publisher: 0x01020304, Extras: &everyExtra}
	if got := m.Append(nil); !bytes.Equal(got, withExtras(0xa3, everyTagged)) {
		t.Errorf("written as %q", got)
	}
}

func TestExtrasComeBackAsTheyWereStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
		number := func(name string) uint64 { return rapid.SampledFrom([]uint64{0, 1, 300, math.MaxUint64}).Draw(t, name) }
		e := Extras{
			HasTTL: flag("has TTL"), Died: flag("died"), SoleKey: flag("sole key"), Due: int64(number("due")), Returns: uint32(number("returns")),
			DeathReason: DeathReason(number("reason")), ID: LocalID{int64(number("arrived")), number("lane"), number("position")},
		}
		e.Moved = e.Died && flag("moved")
		if e.HasTTL {
			e.TTL = int64(number("TTL"))
		}
		if size := rapid.SampledFrom([]int{0, 1, 200, 20_000}).Draw(t, "BCC"); size > 0 {
			e.BCC = bytes.Repeat([]byte{0xff}, size)
		}
		m := order
		m.Publisher, m.Extras = uint32(number("publisher")), &e
		stored := Stored(m.Append(nil))
		got := stored.Message()
		got.Extras = new(stored.Extras())
		if !reflect.DeepEqual(got, m) || stored.Died() != e.Died || stored.HasTTL() != e.HasTTL || len(stored) > m.Size() {
			t.Fatalf("%d bytes against a Size of %d, read as %+v with %+v", len(stored), m.Size(), got, got.Extras)
		}
	})
}

func TestExtrasDoNotAllocate(t *testing.T) {
	m := order
	m.Extras = &everyExtra
	buf := make([]byte, 0, m.Size())
	var got Extras
	if allocs := testing.AllocsPerRun(10, func() { got = Stored(m.Append(buf)).Extras() }); allocs != 0 || !reflect.DeepEqual(got, everyExtra) {
		t.Errorf("%v allocations, read as %+v", allocs, got)
	}
}

// A salvage keeps any message whose lengths fit.
func FuzzExtras(f *testing.F) {
	f.Add([]byte(withExtras(0xa3, everyTagged)))
	f.Add([]byte(withExtras(0x81, "\x12\x7f")))
	f.Add([]byte(withExtras(0x81, "\xff")))
	f.Add([]byte(withExtras(1, "")))
	f.Fuzz(func(t *testing.T, data []byte) {
		stored := Stored(data)
		if !stored.Whole() {
			return
		}
		id := LocalID{1, 2, 3}
		if again := stored.AppendWithID(nil, id); again.Extras().ID != id || !reflect.DeepEqual(again.Message(), stored.Message()) {
			t.Errorf("with an id it is %q", again)
		}
	})
}
