package amqpwire

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// checkPublish holds the hand-written parser to the generated one, on good and bad bytes alike.
func checkPublish(t rapid.TB, payload []byte) {
	var want BasicPublish
	wantErr := want.Decode(payload)
	p, err := ParsePublish(payload)
	got := BasicPublish{string(p.Exchange), string(p.Key), p.Mandatory, p.Immediate}
	if fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && got != want {
		t.Fatalf("%q gives %+v, %v; want %+v, %v", payload, got, err, want, wantErr)
	}
}

func TestParsePublishAgreesWithTheGeneratedDecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payload := append(payloadOf(drawMethod(t, IDBasicPublish).Append(nil, 1)), 0)
		for n := range len(payload) + 1 {
			checkPublish(t, payload[:n])
		}
	})
}

func TestAppendDeliverAgreesWithTheGeneratedEncoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, channel := drawMethod(t, IDBasicDeliver).(*BasicDeliver), rapid.Uint16().Draw(t, "channel")
		route := fieldtable.AppendShortstr(fieldtable.AppendShortstr(nil, m.Exchange), m.RoutingKey)
		used := bytes.Repeat([]byte{0xff}, rapid.IntRange(2, 1000).Draw(t, "capacity"))[:2]
		want := m.Append(slices.Clone(used), channel)
		if got := AppendDeliver(used, channel, m.ConsumerTag, m.DeliveryTag, m.Redelivered, route); !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestContentHeader(t *testing.T) {
	const payload = "\x00\x3c\x00\x00" + "\x00\x00\x00\x00\x01\x02\x03\x04" + "\x10\x00\x02"
	used := bytes.Repeat([]byte{0xff}, 100)[:1]
	if got := AppendContentHeader(used, 7, 0x01020304, []byte{0x10, 0, 2}); string(got) != "\xff\x02\x00\x07\x00\x00\x00\x0f"+payload+"\xce" {
		t.Errorf("frame is %q", got)
	}
	size, properties, err := ParseContentHeader([]byte(payload))
	if size != 0x01020304 || string(properties) != "\x10\x00\x02" || err != nil {
		t.Errorf("got %#x, %q, %v", size, properties, err)
	}
	_, _, err = ParseContentHeader([]byte(payload[:13]))
	wantError(t, err, "content header of 13 bytes is too short: it takes at least 14")
	_, _, err = ParseContentHeader([]byte("\x00\x32" + payload[2:]))
	wantError(t, err, "content header is for class 50 instead of 60 (basic)")
}

func TestBodyIsCutToFrameMax(t *testing.T) {
	for size, want := range map[int][]int{0: nil, 1: {1}, 4088: {4088}, 4089: {4088, 1}, 8176: {4088, 4088}} {
		body := bytes.Repeat([]byte("usagi"), size)[:size]
		var pieces []int
		var joined []byte
		for buf := AppendBody(nil, 3, body, 4096); len(buf) > 0; {
			f, n, err := ParseFrame(buf, 4096)
			if err != nil || f.Type != FrameBody || f.Channel != 3 {
				t.Fatalf("body of %d: frame of type %d on channel %d, error %v", size, f.Type, f.Channel, err)
			}
			pieces, joined, buf = append(pieces, len(f.Payload)), append(joined, f.Payload...), buf[n:]
		}
		if !slices.Equal(pieces, want) || !bytes.Equal(joined, body) {
			t.Errorf("body of %d: pieces %v, want %v; intact: %t", size, pieces, want, bytes.Equal(joined, body))
		}
	}
}

// hotPath is what the codec does for each message. A step says whether it got the right answer.
func hotPath() map[string]func() bool {
	body, properties, route := make([]byte, 16), []byte{0x10, 0, 2}, []byte("\x06orders\x0aeu.created")
	publish := (&BasicPublish{Exchange: "orders", RoutingKey: "eu.created"}).Append(nil, 1)
	publish = AppendBody(AppendContentHeader(publish, 1, len(body), properties), 1, body, 4096)
	headers := fieldtable.Table(nil).With("region", fieldtable.Text("eu")).With("trace", fieldtable.Array(fieldtable.Int32(1), fieldtable.Int32(2))).With("attempt", fieldtable.Int32(3))
	three, buf := fieldtable.Int64(3), make([]byte, 0, 256)
	return map[string]func() bool{
		"publish": func() bool {
			method, a, _ := ParseFrame(publish, 4096)
			header, b, _ := ParseFrame(publish[a:], 4096)
			content, _, _ := ParseFrame(publish[a+b:], 4096)
			p, _ := ParsePublish(method.Payload)
			size, _, _ := ParseContentHeader(header.Payload)
			return string(p.Key) == "eu.created" && size == 16 && len(content.Payload) == 16
		},
		"deliver": func() bool {
			out := AppendDeliver(buf, 1, "consumer-1", 42, false, route)
			return len(AppendBody(AppendContentHeader(out, 1, len(body), properties), 1, body, 4096)) == 97
		},
		"ack": func() bool {
			sent, got := BasicAck{DeliveryTag: 42, Multiple: true}, BasicAck{}
			return got.Decode(payloadOf(sent.Append(buf, 1))) == nil && got == sent
		},
		"nack": func() bool {
			sent, got := BasicNack{DeliveryTag: 42, Requeue: true}, BasicNack{}
			return got.Decode(payloadOf(sent.Append(buf, 1))) == nil && got == sent
		},
		"check headers": func() bool {
			_, err := fieldtable.ParseTable(headers)
			return err == nil
		},
		"match header": func() bool {
			value, _ := headers.Get("attempt")
			return fieldtable.Equal(value, three)
		},
		"walk array": func() bool {
			value, _ := headers.Get("trace")
			var sum int64
			for item := range value.Items() {
				n, _ := item.Int()
				sum += n
			}
			return sum == 3
		},
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	for name, step := range hotPath() {
		var right bool
		if allocs := testing.AllocsPerRun(10, func() { right = step() }); allocs != 0 || !right {
			t.Errorf("%s: %v allocations; right answer: %t", name, allocs, right)
		}
	}
}

func BenchmarkHotPath(b *testing.B) {
	for name, step := range hotPath() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
