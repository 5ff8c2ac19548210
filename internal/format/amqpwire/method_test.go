package amqpwire

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

var allMethods = slices.Sorted(maps.Keys(methodNames))

func tableWith(text string) fieldtable.Table {
	inner := fieldtable.Table{}.With("list", fieldtable.Array(fieldtable.Int64(1), fieldtable.Bool(true)))
	return fieldtable.Table{}.With(text, fieldtable.Text(text)).With("inner", fieldtable.Nested(inner))
}

func drawMethod(t *rapid.T, id MethodID) Method {
	method := newMethod(id)
	for field, value := range reflect.ValueOf(method).Elem().Fields() {
		switch value.Kind() {
		case reflect.Bool:
			value.SetBool(rapid.Bool().Draw(t, field.Name))
		case reflect.String:
			value.SetString(rapid.StringN(0, -1, 255).Draw(t, field.Name))
		case reflect.Slice:
			value.SetBytes(tableWith(rapid.String().Draw(t, field.Name)))
		default:
			value.SetUint(rapid.Uint64().Draw(t, field.Name))
		}
	}
	return method
}

func TestMethodBytes(t *testing.T) {
	for payload, method := range map[string]Method{
		"\x00\x0a\x00\x1e\x07\xff\x00\x02\x00\x00\x00\x3c":            &ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60},
		"\x00\x0a\x00\x28\x01/\x00\x00":                               &ConnectionOpen{VirtualHost: "/"},
		"\x00\x0a\x00\x46\x00\x00\x00\x01s\x01r":                      &ConnectionUpdateSecret{NewSecret: "s", Reason: "r"},
		"\x00\x14\x00\x0b\x00\x00\x00\x00":                            &ChannelOpenOk{},
		"\x00\x14\x00\x28\x01\x94\x02no\x00\x32\x00\x0a":              &ChannelClose{ReplyCode: NotFound, ReplyText: "no", ClassID: 50, MethodID: 10},
		"\x00\x28\x00\x33":                                            &ExchangeUnbindOk{},
		"\x00\x32\x00\x0a\x00\x00\x01q\x12\x00\x00\x00\x04\x01at\x01": &QueueDeclare{Queue: "q", Durable: true, NoWait: true, Arguments: fieldtable.Table("\x01at\x01")},
		"\x00\x3c\x00\x28\x00\x00\x01x\x01\xff\x01":                   &BasicPublish{Exchange: "x", RoutingKey: "\xff", Mandatory: true},
		"\x00\x3c\x00\x78\x01\x02\x03\x04\x05\x06\x07\x08\x02":        &BasicNack{DeliveryTag: 0x0102030405060708, Requeue: true},
	} {
		if got := payloadOf(method.Append(nil, 1)); string(got) != payload {
			t.Errorf("%v encodes as %q, want %q", method.ID(), got, payload)
		}
		if got, err := DecodeMethod([]byte(payload)); !reflect.DeepEqual(got, method) {
			t.Errorf("%v decodes as %+v, %v", method.ID(), got, err)
		}
	}
}

func TestEveryMethodSurvivesEncodingAndOwnsItsBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		channel := rapid.Uint16().Draw(t, "channel")
		for _, id := range allMethods {
			want := drawMethod(t, id)
			buf := want.Append([]byte("kept"), channel)
			frame, size, err := ParseFrame(buf[4:], len(buf))
			if err != nil || string(buf[:4]) != "kept" || size != len(buf)-4 || frame.Type != FrameMethod || frame.Channel != channel {
				t.Fatalf("%v encodes as %q: %v", id, buf, err)
			}
			got := drawMethod(t, id) // Decode must overwrite all of it
			err = got.Decode(frame.Payload)
			clear(buf)
			if err != nil || got.ID() != id || !reflect.DeepEqual(got, want) {
				t.Fatalf("%v: got %+v, %v; want %+v", id, got, err, want)
			}
		}
	})
}

func TestPayloadOfTheWrongLengthNamesItsMethod(t *testing.T) {
	for _, id := range allMethods {
		payload := payloadOf(newMethod(id).Append(nil, 0))
		for n := range payload {
			wantError(t, newMethod(id).Decode(payload[:n]), "malformed "+id.String()+": the frame ends before its last field")
		}
		_, err := DecodeMethod(append(payload, 0, 0))
		wantError(t, err, "malformed "+id.String()+": 2 bytes follow its last field")
	}
}

func TestBadMethodIsRefused(t *testing.T) {
	for payload, want := range map[string]string{
		"\x00\x3c\x00":                     "method frame of 3 bytes is too short to name a method",
		"\x00\x3c\x03\xe7":                 "unknown method 60.999",
		"\x00\x0a\x00\x15\xff\xff\xff\xff": "malformed connection.secure-ok: the frame ends before its last field",
		"\x00\x32\x00\x0a\x00\x00\x01\xff\x00\x00\x00\x00\x00":    `malformed queue.declare: shortstr "\xff" is not UTF-8`,
		"\x00\x32\x00\x0a\x00\x00\x01q\x00\x00\x00\x00\x03\x01a?": `malformed queue.declare: table field "a": unknown value type '?'`,
	} {
		method, err := DecodeMethod([]byte(payload))
		wantError(t, err, want)
		if method != nil || errors.Is(err, ErrUnknownMethod) != strings.HasPrefix(want, "unknown") {
			t.Errorf("%q gives %v, %#v", payload, method, err)
		}
	}
	wantError(t, new(BasicAck).Decode(payloadOf(new(BasicNack).Append(nil, 1))), "malformed basic.ack: the frame holds basic.nack")
}

func TestLongReplyTextIsCutBetweenCharacters(t *testing.T) {
	for room, want := range []string{"", "", "", "", "🐇", "🐇!"} {
		start := strings.Repeat("a", 255-room)
		var got ChannelClose
		err := got.Decode(payloadOf((&ChannelClose{ReplyText: start + "🐇!!", ClassID: 50}).Append(nil, 1)))
		if err != nil || got.ReplyText != start+want || got.ClassID != 50 {
			t.Errorf("room for %d bytes: %+v, %v", room, got, err)
		}
	}
}

func TestNames(t *testing.T) {
	if id := IDQueueDeclareOk; id.String() != "queue.declare-ok" || id.Class() != 50 || id.Index() != 11 {
		t.Errorf("%v is %d.%d", id, id.Class(), id.Index())
	}
	for code, want := range map[Code]string{
		312: "NO_ROUTE", 320: "CONNECTION_FORCED", 404: "NOT_FOUND", 530: "NOT_ALLOWED",
		540: "NOT_IMPLEMENTED", 541: "INTERNAL_ERROR", 999: "999",
	} {
		if code.String() != want {
			t.Errorf("code %d is %v, want %s", code, code, want)
		}
	}
}

func FuzzMethod(f *testing.F) {
	for _, id := range allMethods {
		f.Add(payloadOf(newMethod(id).Append(nil, 0)))
	}
	f.Add(payloadOf((&QueueDeclare{Queue: "q", Arguments: tableWith("text")}).Append(nil, 0)))
	f.Fuzz(func(t *testing.T, payload []byte) {
		checkPublish(t, payload)
		method, err := DecodeMethod(payload)
		if err != nil {
			return
		}
		if again, err := DecodeMethod(payloadOf(method.Append(nil, 0))); !reflect.DeepEqual(again, method) {
			t.Fatalf("%+v comes back as %+v, %v", method, again, err)
		}
	})
}
