package amqpwire

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func encodeFrame(f Frame) []byte {
	return append(append(AppendFrameStart(nil, f.Type, f.Channel, len(f.Payload)), f.Payload...), FrameEnd)
}

func payloadOf(frame []byte) []byte { return frame[frameStartSize : len(frame)-1] }

func TestFrameBytes(t *testing.T) {
	if got := encodeFrame(Frame{FrameBody, 0x0102, []byte("abc")}); string(got) != "\x03\x01\x02\x00\x00\x00\x03abc\xce" {
		t.Errorf("body frame is %q", got)
	}
	if got := AppendHeartbeat([]byte("kept")); string(got) != "kept\x08\x00\x00\x00\x00\x00\x00\xce" {
		t.Errorf("heartbeat is %q", got)
	}
}

func TestFrameIsFoundOnceAllOfItHasArrived(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Frame{
			Type:    rapid.SampledFrom([]byte{FrameMethod, FrameHeader, FrameBody, FrameHeartbeat}).Draw(t, "type"),
			Channel: rapid.Uint16().Draw(t, "channel"),
			Payload: rapid.SliceOf(rapid.Byte()).Draw(t, "payload"),
		}
		frame := encodeFrame(want)
		for n := range frame {
			if _, size, err := ParseFrame(frame[:n], len(frame)); err != nil || size <= n || size > len(frame) {
				t.Fatalf("%d of %d bytes: size %d, error %v", n, len(frame), size, err)
			}
		}
		got, size, err := ParseFrame(AppendHeartbeat(frame), len(frame))
		if err != nil || size != len(frame) || got.Type != want.Type || got.Channel != want.Channel || !bytes.Equal(got.Payload, want.Payload) {
			t.Fatalf("got %v, size %d, error %v", got, size, err)
		}
		if cap(got.Payload) != len(got.Payload) {
			t.Fatal("appending to the payload would overwrite the next frame")
		}
	})
}

func TestBadFrameIsRefused(t *testing.T) {
	for frame, want := range map[string]string{
		"\x03\x00\x01\x00\x00\x0f\xf9":      "frame of 4097 bytes is larger than frame_max 4096",
		"\x03\x00\x01\xff\xff\xff\xff":      "frame of 4294967303 bytes is larger than frame_max 4096",
		"\x00\x00\x01\x00\x00\x00\x01":      "unknown frame type 0",
		"\x04\x00\x01\x00\x00\x00\x01":      "unknown frame type 4",
		"\x09\x00\x01\x00\x00\x00\x01":      "unknown frame type 9",
		"\x03\x00\x01\x00\x00\x00\x01a\xcd": "frame ends with octet 0xCD instead of 0xCE",
	} {
		_, _, err := ParseFrame([]byte(frame), 4096)
		wantError(t, err, want)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(AppendHeartbeat(nil), 8)
	f.Add((&BasicAck{DeliveryTag: 1}).Append(nil, 1), 4096)
	f.Add(AppendContentHeader(nil, 1, 5, []byte{0x10, 0, 2}), 4096)
	f.Fuzz(func(t *testing.T, buf []byte, frameMax int) {
		frame, size, err := ParseFrame(buf, frameMax)
		if err != nil {
			return
		}
		if size > max(frameMax, frameStartSize) {
			t.Fatalf("asks for %d bytes under frame_max %d", size, frameMax)
		}
		if size > len(buf) {
			return
		}
		if again := encodeFrame(frame); !bytes.Equal(again, buf[:size]) {
			t.Fatalf("encodes as %q", again)
		}
		if _, properties, err := ParseContentHeader(frame.Payload); err == nil && len(properties) < 2 {
			t.Fatalf("properties %q lack their flags", properties)
		}
	})
}
