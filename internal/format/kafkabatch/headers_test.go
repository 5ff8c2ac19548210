package kafkabatch

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func TestAValueIsNullIfTheHeaderIsTrueAsABooleanOrAsText(t *testing.T) {
	for _, c := range []struct {
		header fieldtable.Value
		body   string
		null   bool
	}{
		{fieldtable.Bool(true), "", true}, {fieldtable.Text("true"), "", true},
		{fieldtable.Bool(false), "", false}, {fieldtable.Text("false"), "", false}, {fieldtable.Text("true"), "body", false},
	} {
		r := record{value: []byte(c.body)}
		r.takeFields(fieldtable.Table{}.With(nullHeader, c.header), nil)
		if (r.value == nil) != c.null || (r.headerCount == 0) != c.null {
			t.Errorf("%v with the body %q gives %+v", c.header, c.body, r)
		}
	}
}
