package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func FuzzHeader(f *testing.F) {
	f.Add("a=b=c")
	f.Add(`a:={"b":[1,2.5,null,true,"c"]}`)
	f.Fuzz(func(t *testing.T, given string) {
		headers, err := parseHeaders([]string{given})
		if err != nil {
			return
		}
		if _, err := fieldtable.ParseTable(headers); err != nil || len(headers) == 0 {
			t.Fatalf("%v cannot be sent: %v", headers, err)
		}
		name, text, _ := strings.Cut(given, "=")
		if !strings.HasSuffix(name, ":") && !bytes.Equal(headers, fieldtable.Table{}.With(name, fieldtable.Text(text))) {
			t.Fatalf("it is read as %v", headers)
		}
	})
}
