package cli

import (
	"strings"
	"testing"
)

func FuzzHeader(f *testing.F) {
	f.Add("a=b=c")
	f.Add(`a:={"b":[1,2.5,null,true,"c"]}`)
	f.Fuzz(func(t *testing.T, given string) {
		headers, err := parseHeaders([]string{given})
		if err != nil {
			return
		}
		if err := headers.Validate(); err != nil || len(headers) != 1 {
			t.Fatalf("%v cannot be sent: %v", headers, err)
		}
		if name, text, _ := strings.Cut(given, "="); !strings.HasSuffix(name, ":") && headers[name] != text {
			t.Fatalf("it is read as %v", headers)
		}
	})
}
