package message

import (
	"bytes"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func FuzzLoad(f *testing.F) {
	var load []byte
	for _, raw := range typicalProperties {
		f.Add((&Portable{Offset: 3, Exchange: []byte("x"), Key: []byte("k"), Properties: raw, Body: []byte("body")}).AppendTo(nil))
		load = (&Portable{Properties: raw}).AppendTo(load)
	}
	f.Add(load)
	f.Fuzz(func(t *testing.T, load []byte) {
		messages, err := ParseLoad(load)
		var again []byte
		for _, m := range messages {
			again = m.AppendTo(again)
		}
		if err == nil && !bytes.Equal(again, load) {
			t.Fatalf("it is written back as %q", again)
		}
	})
}

// A publisher, or a message that is moved in, can bring any x-death.
func FuzzDeath(f *testing.F) {
	f.Add([]byte(fieldtable.Table{}.With("CC", fieldtable.Array(fieldtable.Text("a")))), true)
	f.Add([]byte(Death{Queue: "q", DeathReason: Expired}.Record(&Message{Key: []byte("k")}, &Properties{}, &Extras{})), true)
	f.Fuzz(func(t *testing.T, raw []byte, died bool) {
		headers, err := fieldtable.ParseTable(raw)
		if err != nil {
			return
		}
		LastDeath(headers)
		headers = Death{Queue: "q", DeathReason: Expired}.Record(&Message{Key: []byte("k")}, &Properties{Headers: headers}, &Extras{Died: died})
		if _, err := fieldtable.ParseTable(headers); err != nil {
			t.Fatal(err)
		}
		if last := LastDeath(headers); last.Queue != "q" || last.Reason != "expired" || !Cycles(headers, "q") {
			t.Fatalf("the last death is %+v in %v", last, fieldtable.Nested(headers))
		}
	})
}
