package message

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// propertyList holds each property's encoding, in the order of the specification; "" is absent.
type propertyList [14]string

var everything = propertyList{
	"\x0atext/plain", "\x04gzip", "\x00\x00\x00\x04\x01at\x01", "\x02", "\x09", "\x02c1", "\x07answers", "\x045000",
	"\x02m1", "\x00\x00\x00\x00\x65\x53\xf1\x00", "\x05order", "\x05guest", "\x04shop", "\x01c",
}

func (l propertyList) raw() []byte {
	raw := make([]byte, 2)
	for i, encoded := range l {
		if encoded != "" {
			raw[i/8] |= 0x80 >> (i % 8)
			raw = append(raw, encoded...)
		}
	}
	return raw
}

func drawProperties(t *rapid.T) (l propertyList) {
	for i := range l {
		if rapid.Bool().Draw(t, "present") {
			l[i] = everything[i]
		}
	}
	return l
}

func TestEverySetOfPropertiesIsRead(t *testing.T) {
	var got Properties // reused, as a connection would
	for set := range 1 << len(everything) {
		var l propertyList
		for i := range l {
			if set>>i&1 != 0 {
				l[i] = everything[i]
			}
		}
		value := func(i, prefix int) []byte {
			if l[i] == "" {
				return nil
			}
			return []byte(l[i][prefix:])
		}
		want := Properties{Headers: value(2, 4), Persistent: l[3] != "", ReplyTo: value(6, 1), Expiration: value(7, 1), UserID: value(11, 1)}
		if l[4] != "" {
			want.Priority = l[4][0]
		}
		if err := got.Parse(l.raw()); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gives %+v, %v", l.raw(), got, err)
		}
	}
}

func TestEmptyIsNotAbsent(t *testing.T) {
	var got Properties
	err := got.Parse(propertyList{2: "\x00\x00\x00\x00", 6: "\x00", 7: "\x00", 11: "\x00"}.raw())
	if want := (Properties{Headers: fieldtable.Table{}, Expiration: []byte{}, ReplyTo: []byte{}, UserID: []byte{}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestOnlyDeliveryModeTwoIsPersistent(t *testing.T) {
	for _, mode := range []string{"\x00", "\x01", "\x02", "\x03"} {
		for _, l := range []propertyList{{3: mode}, {3: mode, 4: "\x02"}} {
			var p Properties
			if err := p.Parse(l.raw()); err != nil || p.Persistent != (mode == "\x02") {
				t.Errorf("%q: persistent %t, error %v", l.raw(), p.Persistent, err)
			}
		}
	}
}

func TestBadPropertiesAreRefused(t *testing.T) {
	for raw, want := range map[string]string{
		"\x00":                           "properties end before their flags",
		"\x00\x01\x00\x00":               "property flags 0x0001 have a bit that no basic property uses",
		"\x00\x02":                       "property flags 0x0002 have a bit that no basic property uses",
		"\x00\x00ab":                     "2 bytes follow the last property",
		"\x10\x00\x02ab":                 "2 bytes follow the last property",
		"\x10\x00":                       "property delivery-mode is cut short",
		"\x02\x00\x02a":                  "property reply-to is cut short",
		"\x20\x00\xff\xff\xff\xff":       "property headers is cut short",
		"\x20\x00\x00\x00\x00\x03\x01a?": `property headers: table field "a": unknown value type '?'`,
	} {
		if err := new(Properties).Parse([]byte(raw)); err == nil || err.Error() != want {
			t.Errorf("%q: error is %v, want %s", raw, err, want)
		}
	}
	raw := everything.raw()
	for n := range raw {
		if new(Properties).Parse(raw[:n]) == nil {
			t.Errorf("%d of %d bytes are accepted", n, len(raw))
		}
	}
}

func TestRewritingChangesOneProperty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, text := drawProperties(t), rapid.StringN(0, -1, 255).Draw(t, "text")
		var table fieldtable.Table
		if text != "" {
			table = table.With("k", fieldtable.Text(text))
		}
		raw, newHeaders, newReplyTo := l.raw(), l, l
		newHeaders[2] = string(binary.BigEndian.AppendUint32(nil, uint32(len(table)))) + string(table)
		newReplyTo[6] = string([]byte{byte(len(text))}) + text
		if got := WithHeaders(raw, table); !bytes.Equal(got, newHeaders.raw()) {
			t.Fatalf("WithHeaders gives %q, want %q", got, newHeaders.raw())
		}
		if got := WithReplyTo(raw, text); !bytes.Equal(got, newReplyTo.raw()) {
			t.Fatalf("WithReplyTo gives %q, want %q", got, newReplyTo.raw())
		}
		if !bytes.Equal(raw, l.raw()) {
			t.Fatal("the original changed")
		}
	})
}

var typicalProperties = map[string][]byte{
	"none":       propertyList{}.raw(),
	"persistent": propertyList{3: "\x02"}.raw(),
	"everything": everything.raw(),
}

func TestParseDoesNotAllocate(t *testing.T) {
	for name, raw := range typicalProperties {
		var err error
		if allocs := testing.AllocsPerRun(10, func() { err = new(Properties).Parse(raw) }); allocs != 0 || err != nil {
			t.Errorf("%s: %v allocations, error %v", name, allocs, err)
		}
	}
}

func TestAPropertyThatIsCutShortIsAbsent(t *testing.T) {
	raw := []byte("\x80\xc0" + "\x04text" + "\x02id" + "12345678") // a content type, a message id and a timestamp
	for length := range len(raw) + 1 {
		id, stamp := ID(raw[:length:length]), Timestamp(raw[:length:length])
		if (string(id) == "id") != (length >= 10) || (string(stamp) == "12345678") != (length == len(raw)) {
			t.Errorf("%d bytes give the id %q and the timestamp %q", length, id, stamp)
		}
	}
}

func FuzzProperties(f *testing.F) {
	for _, raw := range typicalProperties {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var before, after Properties
		if before.Parse(raw) != nil {
			return
		}
		if before.Headers != nil && !slices.Equal(WithHeaders(raw, before.Headers), raw) {
			t.Fatal("putting back the same headers changes the bytes")
		}
		want := before
		want.Headers, want.ReplyTo = before.Headers.With("k", fieldtable.Int32(1)), []byte("answers")
		if err := after.Parse(WithReplyTo(WithHeaders(raw, want.Headers), "answers")); err != nil || !reflect.DeepEqual(after, want) {
			t.Fatalf("got %+v, %v; want %+v", after, err, want)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, raw := range typicalProperties {
		b.Run(name, func(b *testing.B) {
			var p Properties
			for b.Loop() {
				if err := p.Parse(raw); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
