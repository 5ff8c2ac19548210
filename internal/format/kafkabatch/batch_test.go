package kafkabatch

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/format/message"
)

func through[W interface {
	Write([]byte) (int, error)
	Close() error
}](wrap func(*bytes.Buffer) W) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w := wrap(&out)
		if _, err := w.Write(data); errors.Join(err, w.Close()) != nil {
			panic("a buffer cannot fail")
		}
		return out.Bytes()
	}
}

var compressors = []struct {
	codec    uint16
	compress func([]byte) []byte
}{
	{codecGzip, through(func(out *bytes.Buffer) *gzip.Writer { return gzip.NewWriter(out) })},
	{codecSnappy, func(data []byte) []byte { return snappy.Encode(nil, data) }},
	{codecSnappy, func(data []byte) []byte { return xerial.Encode(nil, data) }},
	{codecLZ4, through(func(out *bytes.Buffer) *lz4.Writer { return lz4.NewWriter(out) })},
	{codecZstd, through(func(out *bytes.Buffer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(out)
		return encoder
	})},
}

func TestEachCodecInflatesUpToTheLimitAndNoFurther(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	zeros := make([]byte, MaxInflated+1)
	for _, c := range compressors {
		if inflated, err := inflate(c.codec, c.compress(zeros[1:])); err != nil || !bytes.Equal(inflated, zeros[1:]) {
			t.Errorf("%s gives %d bytes, and %v", codecs[c.codec].name, len(inflated), err)
		}
		_, err := inflate(c.codec, c.compress(zeros))
		if fault, _ := errors.AsType[*Fault](err); fault == nil || fault.Code != kerr.MessageTooLarge {
			t.Errorf("past the limit, %s gives %v", codecs[c.codec].name, err)
		}
	}
}

// Whatever passes the check can be read by every kind of reader, with an offset for each record.
func FuzzCheck(f *testing.F) {
	var b builder
	plain := b.add(b.add(nil, 0, &record{key: []byte("k"), headerCount: 1, headers: []byte("\x02h\x02v")}), 0, &record{time: 5, value: []byte("v")})
	b.finish(plain)
	f.Add(plain)
	f.Add(appendMessage(appendMessage(nil, 0, 0, &record{}), 1, 1, &record{value: []byte("v")}))
	for _, c := range compressors {
		packed := append(bytes.Clone(plain[:headerSize]), c.compress(plain[headerSize:])...)
		be.PutUint16(packed[attributesAt:], c.codec)
		f.Add(packed)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		raw = bytes.Clone(raw)
		if len(raw) >= headerSize && raw[magicAt] == magic { // or hardly anything would get past these
			be.PutUint32(raw[lengthAt:], uint32(len(raw)-leaderEpochAt))
			Batch(raw).seal()
		}
		batch, err := Check(raw, true)
		if err != nil {
			return
		}
		stored := message.Stored((&message.Message{Format: message.KafkaBatch, Body: batch}).Append(nil))
		u, err := Unpack(stored, len(raw)%2 == 0)
		count := 0
		for more := err == nil; more; more, count = u.Next(), count+1 {
			_, properties, _ := u.Message(math.MaxInt).Parts()
			err = errors.Join(err, new(message.Properties).Parse(properties))
		}
		if err != nil || count != batch.Count() {
			t.Fatalf("%d of %d records were unpacked: %v", count, batch.Count(), err)
		}
		for version := range int8(magic + 1) {
			w := Writer{Dialect: Dialect{Magic: version}, Limit: math.MaxInt}
			if fitted, err := w.Add(0, stored); !fitted || w.Next != uint64(count) {
				t.Fatalf("in format %d, %d of %d records were written: %v", version, w.Next, count, err)
			}
			if again, err := Check(w.Bytes(), true); w.Len() < maxBuilt && (err != nil || again.Count() != count) {
				t.Fatalf("in format %d they cannot be read back: %v", version, err)
			}
		}
		siftsAnyRecords(t, stored, uint64(batch.checksum()))
	})
}

// siftsAnyRecords keeps the records whose bits are set, and wants just those, unchanged and at their offsets.
func siftsAnyRecords(t *testing.T, stored message.Stored, bits uint64) {
	records := func(m message.Stored) map[uint64]string {
		found := map[uint64]string{}
		for u, more := (*Unpacker)(nil), m != nil; more; more = u.Next() {
			if u == nil {
				u, _ = Unpack(m, true)
			}
			found[u.Delta()] = string(u.Message(math.MaxInt))
		}
		return found
	}
	keeps := func(delta uint64) bool { return bits>>(delta%32)&1 == 1 }
	want := records(stored)
	maps.DeleteFunc(want, func(delta uint64, _ string) bool { return !keeps(delta) })
	left, _, err := new(Sieve).Sift(stored, func(delta uint64, _ []byte, _ bool) bool { return keeps(delta) })
	if got := records(left); err != nil || !maps.Equal(got, want) {
		t.Fatalf("%d records are left of %d that were to stay: %v", len(got), len(want), err)
	}
	if b := Of(stored); left != nil && (Span(left) != Span(stored) || Of(left).codec() != b.codec() || Of(left).checksum() != be.Uint32(Of(left)[checksumAt:])) {
		t.Fatalf("the header %x has become %x", b[:headerSize], Of(left)[:headerSize])
	}
}
