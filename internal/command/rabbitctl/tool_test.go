package rabbitctl

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

// Command lines are only read here, and never carried out.
func FuzzCommandLine(f *testing.F) {
	f.Add("-q list_queues -p v name messages --formatter=json -t 5")
	f.Add("add_user -- u -p")
	f.Add("set_policy --priority 1 --apply-to queues p ^a {} -?")
	f.Add("enable --offline a")
	f.Fuzz(func(t *testing.T, line string) {
		for _, tool := range []*Tool{Control("ctl"), Plugins("plugins")} {
			c := tool.newCall(t.Context())
			if err := c.parse(strings.Split(line, " ")); err == nil && c.verb == nil {
				t.Fatal("it is accepted without a verb")
			} else if err != nil {
				var said strings.Builder
				c.out, c.errs = bufio.NewWriter(io.Discard), &said
				if code := c.report(err); code == 0 || said.Len() == 0 || strings.Contains(said.String(), "\x1b") {
					t.Fatalf("it is refused with %d and %q", code, said.String())
				}
			}
		}
	})
}
