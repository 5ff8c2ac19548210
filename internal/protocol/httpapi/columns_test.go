package httpapi

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzColumns(f *testing.F) {
	f.Add("name, message_stats.publish_details.rate,message_stats")
	f.Fuzz(func(t *testing.T, list string) {
		r := request{query: url.Values{"columns": {list}}}
		if r.readColumns() != nil || list == "" {
			return
		}
		for path := range strings.SplitSeq(list, ",") {
			branch := r.columns
			for name := range strings.SplitSeq(strings.TrimSpace(path), ".") {
				next, listed := branch[name]
				if branch != nil && !listed {
					t.Fatalf("%q is not in %v", path, r.columns)
				}
				branch = next
			}
			if branch != nil {
				t.Fatalf("only part of %q is in %v", path, r.columns)
			}
		}
	})
}
