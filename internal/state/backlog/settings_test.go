package backlog

import (
	"fmt"
	"testing"
)

func FuzzInterval(f *testing.F) {
	f.Add("7D")
	f.Add("9223372036854775807Y")
	f.Fuzz(func(t *testing.T, text string) {
		milliseconds, ok := ParseInterval(text)
		if again, _ := ParseInterval(fmt.Sprint(milliseconds/1000, "s")); again != milliseconds || !ok && milliseconds != 0 {
			t.Fatalf("it is %d ms, which come back as %d", milliseconds, again)
		}
	})
}
