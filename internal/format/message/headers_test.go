package message

import (
	"bytes"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func TestAppendWithNumberChangesOnlyThatHeader(t *testing.T) {
	other := fieldtable.Table(nil).With("other", fieldtable.Text("x"))
	surrounded := []byte{0x90, 0, 1, 't', persistentMode} // a content type before the headers, and a mode after
	for _, raw := range [][]byte{
		{0, 0},
		surrounded,
		WithHeaders(surrounded, nil),
		WithHeaders(surrounded, other),
		WithHeaders(surrounded, append(fieldtable.Table(nil).With("n", fieldtable.Text("old")), other...)),
	} {
		want := append([]byte("kept"), WithHeaders(raw, Headers(raw).Without("n").With("n", fieldtable.Int64(7)))...)
		if got := AppendWithNumber([]byte("kept"), raw, "n", 7); !bytes.Equal(got, want) {
			t.Errorf("%x became %x, want %x", raw, got, want)
		}
	}
	raw, room := WithHeaders(surrounded, other), make([]byte, 0, 64)
	if allocations := testing.AllocsPerRun(10, func() { AppendWithNumber(room, raw, "n", 7) }); allocations > 0 {
		t.Errorf("it made %v allocations", allocations)
	}
}
