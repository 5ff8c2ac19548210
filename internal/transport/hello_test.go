package transport

import (
	"bytes"
	"testing"
)

func FuzzGreeting(f *testing.F) {
	var sent bytes.Buffer
	if err := writeGreeting(&sent, hello{From: Identity{"c", 1, "n"}, Expects: 2, Service: "relay"}); err != nil {
		f.Fatal(err)
	}
	f.Add(sent.Bytes())
	f.Fuzz(func(t *testing.T, sent []byte) {
		_, _ = readGreeting[welcome](bytes.NewReader(sent), "it")
		h, err := readGreeting[hello](bytes.NewReader(sent), "it")
		var again bytes.Buffer
		if err != nil || writeGreeting(&again, h) != nil {
			return
		}
		if same, err := readGreeting[hello](&again, "it"); same != h {
			t.Fatalf("%+v comes back as %+v, %v", h, same, err)
		}
		if h.check(Identity{"c", 2, "m"}) == nil && h.Purpose != forJoining && (h.From.Cluster != "c" || h.Expects != 2) {
			t.Fatalf("%+v is let in", h)
		}
	})
}
