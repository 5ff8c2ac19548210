package record

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// sample is a payload with a field of each sort.
type sample struct {
	number uint64
	flag   bool
	text   string
	list   []uint64
}

func (s sample) encode() []byte {
	b := AppendUint(AppendBytes(AppendBool(AppendUint(nil, s.number), s.flag), s.text), uint64(len(s.list)))
	for _, n := range s.list {
		b = AppendUint(b, n)
	}
	return b
}

func readSample(r *Reader) sample {
	s := sample{r.Uint(), r.Bool(), r.Text(), make([]uint64, r.Count())}
	for i := range s.list {
		s.list[i] = r.Uint()
	}
	return s
}

func checkSample(t rapid.TB, want sample) {
	r := NewReader(want.encode())
	if got := readSample(&r); r.Done() != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, r.Done(), want)
	}
}

func TestFieldEncodingsNeverChange(t *testing.T) {
	if got := (sample{300, true, "jobs", []uint64{0, 127}}).encode(); string(got) != "\xac\x02"+"\x01"+"\x04jobs"+"\x02\x00\x7f" {
		t.Errorf("written as %q", got)
	}
}

func TestFieldsComeBackOnlyFromTheWholePayload(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := sample{
			rapid.Uint64().Draw(t, "number"), rapid.Bool().Draw(t, "flag"),
			rapid.String().Draw(t, "text"), rapid.SliceOf(rapid.Uint64()).Draw(t, "list"),
		}
		checkSample(t, s)
		payload := s.encode()
		for n := range payload {
			r := NewReader(payload[:n])
			readSample(&r)
			if !errors.Is(r.Done(), ErrMalformed) {
				t.Fatalf("%d of %d bytes are accepted", n, len(payload))
			}
		}
		r := NewReader(append(payload, 0))
		readSample(&r)
		if !errors.Is(r.Done(), ErrMalformed) {
			t.Fatal("a byte left over is accepted")
		}
	})
}

func TestBadFieldAndAllAfterItReadAsZero(t *testing.T) {
	for name, c := range map[string]struct {
		payload string
		read    func(*Reader) any
	}{
		"number over 64 bits":  {strings.Repeat("\xff", 10) + "\x01", func(r *Reader) any { return r.Uint() }},
		"number over a limit":  {"\x06", func(r *Reader) any { return r.UpTo(5) }},
		"flag of two":          {"\x02", func(r *Reader) any { return r.Bool() }},
		"count beyond the end": {"\x03", func(r *Reader) any { return r.Count() }},
		"text beyond the end":  {"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", func(r *Reader) any { return r.Text() }},
		"take beyond the end":  {"", func(r *Reader) any { return r.Take(3) }},
	} {
		r := NewReader([]byte(c.payload + "\x01\x01"))
		if got, next := c.read(&r), r.Uint(); !reflect.ValueOf(got).IsZero() || next != 0 || !errors.Is(r.Done(), ErrMalformed) {
			t.Errorf("%s: read %v, then %d, then %v", name, got, next, r.Done())
		}
	}
}
