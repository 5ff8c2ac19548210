package routing

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// table takes names and values in turn. A value is a fieldtable.Value or a string.
func table(pairs ...any) (t fieldtable.Table) {
	for i := 0; i < len(pairs); i += 2 {
		value, ok := pairs[i+1].(fieldtable.Value)
		if !ok {
			value = fieldtable.Text(pairs[i+1].(string))
		}
		t = t.With(pairs[i].(string), value)
	}
	return t
}

func TestHeaders(t *testing.T) {
	void, one := fieldtable.Value{Type: fieldtable.TypeVoid}, fieldtable.Int32(1)
	for name, c := range map[string]struct {
		binding, message fieldtable.Table
		want             bool
	}{
		"all is the default":       {table("a", "1", "b", "2"), table("a", "1"), false},
		"all":                      {table("x-match", "all", "a", "1", "b", "2"), table("b", "2", "c", "3", "a", "1"), true},
		"all, one differs":         {table("x-match", "all", "a", "1", "b", "2"), table("a", "1", "b", "3"), false},
		"all of nothing":           {nil, nil, true},
		"any":                      {table("x-match", "any", "a", "1", "b", "2"), table("b", "2"), true},
		"any, none equal":          {table("x-match", "any", "a", "1", "b", "2"), table("b", "1"), false},
		"any of nothing":           {table("x-match", "any"), table("a", "1"), false},
		"all skips x-":             {table("x-t", "1"), nil, true},
		"any skips x-":             {table("x-match", "any", "x-t", "1"), table("x-t", "1"), false},
		"all-with-x":               {table("x-match", "all-with-x", "x-t", "1"), table("x-t", "1"), true},
		"all-with-x, missing":      {table("x-match", "all-with-x", "x-t", "1"), nil, false},
		"any-with-x":               {table("x-match", "any-with-x", "x-t", "1", "a", "1"), table("x-t", "1"), true},
		"x-match is no condition":  {table("x-match", "any-with-x"), table("x-match", "any-with-x"), false},
		"void asks for presence":   {table("a", void), table("a", one), true},
		"void, absent":             {table("a", void), table("b", one), false},
		"void in the message":      {table("a", one), table("a", void), false},
		"numbers by value":         {table("a", one), table("a", fieldtable.Int64(1)), true},
		"a number is not its text": {table("a", one), table("a", "1"), false},
		"CC is visible":            {table("CC", void), table("CC", fieldtable.Array()), true},
		"BCC is not":               {table("BCC", void), table("BCC", fieldtable.Array()), false},
	} {
		m := matcherOf(t, "headers")
		m.Bind(&Binding[int]{Key: "ignored", Arguments: c.binding})
		if got := len(m.Match(nil, nil, c.message, new(Scratch[int]))) == 1; got != c.want {
			t.Errorf("%s: matched is %v", name, got)
		}
	}
}

func TestOnlyHeadersExchangesCheckXMatch(t *testing.T) {
	for want, arguments := range map[string]fieldtable.Table{
		`Invalid x-match field value <<"most">>; expected all, any, all-with-x, or any-with-x`: table("x-match", "most"),
		`Invalid x-match field type signedint (value 1); expected longstr`:                     table("x-match", fieldtable.Int32(1)),
	} {
		for _, kind := range types[int]() {
			err := kind.CheckBinding("1", arguments)
			if kind.Name != "headers" && kind.Name != Partitioned && kind.Name != LocalRandom && err != nil {
				t.Errorf("%s: %v", kind.Name, err)
			}
			if kind.Name == "headers" && (!refusal.Is(err, refusal.Precondition) || err.Error() != want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}
