package record

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func appendRecord(batch []byte, kind Kind, payload []byte) []byte {
	batch, start := Begin(batch, kind)
	return End(append(batch, payload...), start)
}

// copyBatch reads a batch and writes it again, as far as it is sound.
func copyBatch(batch []byte) (out []byte, err error) {
	err = Each(batch, func(kind Kind, fields *Reader) error {
		out = appendRecord(out, kind, fields.Take(fields.Len()))
		return fields.Done()
	})
	return out, err
}

func TestBatchLayoutNeverChanges(t *testing.T) {
	const golden = "\x07\x02\x00\x00\x00hi" + "\xff\x00\x00\x00\x00"
	if got := appendRecord(appendRecord(nil, 7, []byte("hi")), 255, nil); string(got) != golden {
		t.Errorf("written as %q", got)
	}
	kind, payload, rest, err := Next([]byte(golden))
	if kind != 7 || string(payload) != "hi" || cap(payload) != 2 || string(rest) != golden[7:] || err != nil {
		t.Errorf("read as %d, %q (capacity %d), %q, %v", kind, payload, cap(payload), rest, err)
	}
}

func TestCutBatchGivesItsWholeRecordsAndThenAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var batch []byte
		ends := map[int]bool{0: true}
		for _, payload := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "payloads") {
			batch = appendRecord(batch, Kind(rapid.Byte().Draw(t, "kind")), payload)
			ends[len(batch)] = true
		}
		whole := 0
		for n := range len(batch) + 1 {
			want := ErrMalformed
			if ends[n] {
				whole, want = n, nil
			}
			if got, err := copyBatch(batch[:n]); !errors.Is(err, want) || !bytes.Equal(got, batch[:whole]) {
				t.Fatalf("cut at %d: %q, %v; want %q, %v", n, got, err, batch[:whole], want)
			}
		}
	})
}

func TestEachStopsAtTheFirstError(t *testing.T) {
	visits := 0
	err := Each(appendRecord(appendRecord(nil, 9, nil), 1, nil), func(kind Kind, _ *Reader) error {
		visits++
		return UnknownKind(kind)
	})
	if visits != 1 || err == nil || !strings.Contains(err.Error(), "unknown kind 9") {
		t.Errorf("%d visits, error %v", visits, err)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(appendRecord(nil, 1, sample{300, true, "jobs", []uint64{1, 2}}.encode()))
	f.Add([]byte("\x01\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, batch []byte) {
		sound, err := copyBatch(batch)
		if !bytes.HasPrefix(batch, sound) || (err == nil) != (len(sound) == len(batch)) {
			t.Fatalf("copied as %q, error %v", sound, err)
		}
		err = Each(sound, func(_ Kind, fields *Reader) error {
			size := fields.Len()
			s := readSample(fields)
			if len(s.text)+len(s.list) > size {
				t.Fatalf("%d bytes gave %+v", size, s)
			}
			checkSample(t, s)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
