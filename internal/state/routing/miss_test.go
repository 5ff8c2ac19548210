package routing

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func TestAMissNamesTheWord(t *testing.T) {
	for _, c := range []struct {
		kind, bound, key  string
		word, bindingWord int
		reason            string
	}{
		{"topic", "order.*.paid", "order.eu.payd", 3, 3, "word 3 is 'payd', where 'paid' is wanted: the spelling differs"},
		{"topic", "order.#.paid", "order.eu.de.payd", 4, 3, "word 4 is 'payd', where 'paid' is wanted: the spelling differs"},
		{"topic", "order.paid", "order.sent", 2, 2, "word 2 is 'sent', where 'paid' is wanted"},
		{"topic", "company.#", "companies.new", 1, 1, "word 1 is 'companies', where 'company' is wanted: one is plural"},
		{"topic", "order.created", "order_created", 1, 2, "the key has '_' between words, where '.' is wanted"},
		{"topic", "order.#", "order/eu/created", 1, 2, "the key has '/' between words, where '.' is wanted"},
		{"topic", "order.*.paid", "orderEuPaid", 1, 2, "the key has camelCase, where '.' is wanted between words"},
		{"direct", "iOS.push", "ios.push", 1, 1, "word 1 is 'ios', where 'iOS' is wanted: case matters"},
		{"direct", "orderPaid", "order-paid", 1, 1, "the key has '-' between words, where camelCase is wanted"},
		{"direct", "order.paid", "orderpaid", 1, 1, "the key has 'orderpaid', where 'order.paid' is wanted: the words are divided differently"},
		{"direct", "order.paid", "paid.order", 1, 1, "the words are in another order"},
		{"direct", "order.paid", "order.order.paid", 2, 2, "word 2, 'order', is one too many"},
		{"topic", "order.*", "order.paid.", 3, 2, "the key ends with a dot, and the binding does not"},
		{"direct", "order.paid ", "order.paid", 2, 2, "the binding ends with a space, and the key does not"},
		{"direct", "order.paid", ".order.paid", 2, 1, "the key begins with a dot, and the binding does not"},
		{"direct", "order.paid", "order..paid", 3, 2, "the key has '..' between words, where '.' is wanted"},
		{"direct", "order.paid", "Orders_paid", 1, 1, "the key has 'Orders', where 'order' is wanted: one is plural; the key has '_' between words, where '.' is wanted"},
		{"topic", "order.*", "order.eu.paid", 3, 3, "word 3, 'paid', is one too many"},
		{"topic", "order.*.*", "order.eu", 3, 3, "the key ends after word 2, where '*' is wanted next"},
		{"topic", "order.eu.paid", "order.paid", 2, 2, "'eu' is wanted before word 2, 'paid'"},
		{"topic", "order.#", "Order.eu", 1, 1, "word 1 is 'Order', where 'order' is wanted: case matters"},
		{"topic", "order*", "orders", 1, 1, "word 1 is 'orders', where 'order*' is wanted; * and # are wildcards only as whole words"},
		{"topic", "*", "", 1, 1, "the key is empty, where '*' is wanted"},
		{"topic", "", "a", 1, 1, "word 1, 'a', is one too many"},
		{"direct", "order.*", "order.eu", 2, 2, "word 2 is 'eu', where '*' is wanted; only a topic exchange takes * and # for wildcards"},
	} {
		kind, _ := TypeOf[int](c.kind, nil)
		if got := kind.Miss(c.bound, nil, c.key, nil); got.Word != c.word || got.BindingWord != c.bindingWord || got.Reason != c.reason {
			t.Errorf("%q against %q: got %+v, want words %d and %d: %s", c.key, c.bound, got, c.word, c.bindingWord, c.reason)
		}
	}
}

func TestAMissNamesTheHeader(t *testing.T) {
	arguments := fieldtable.Table(nil).With("format", fieldtable.Text("pdf")).With("pages", fieldtable.Int64(3))
	pdf := fieldtable.Table(nil).With("format", fieldtable.Text("pdf"))
	for reason, headers := range map[string]fieldtable.Table{
		"the header 'pages' is missing":                                 pdf,
		"the header 'pages' is '4', where '3' is wanted":                pdf.With("pages", fieldtable.Int32(4)),
		"the header 'pages' has the type longstr, where long is wanted": pdf.With("pages", fieldtable.Text("3")),
	} {
		if got := missHeaders("", arguments, "", headers); got.Reason != reason {
			t.Errorf("got %+v, want: %s", got, reason)
		}
	}
}

func TestThereIsAMissExactlyWhenThereIsNoMatch(t *testing.T) {
	word := rapid.SampledFrom([]string{"a", "A", "ab", "*", "#", "", "é", "a_b", "aB", "a*", " ", "abs", "\xff", "İ"})
	dotted := rapid.Map(rapid.SliceOfN(word, 0, 5), func(w []string) string { return strings.Join(w, ".") })
	rapid.Check(t, func(t *rapid.T) {
		kind, _ := TypeOf[int](rapid.SampledFrom([]string{"direct", "topic"}).Draw(t, "type"), nil)
		bound, key, m := dotted.Draw(t, "binding"), dotted.Draw(t, "key"), kind.New()
		m.Bind(&Binding[int]{Key: bound})
		matches, miss := len(m.Match(nil, []byte(key), nil, new(Scratch[int]))) > 0, kind.Miss(bound, nil, key, nil)
		if distance := kind.Distance(key, nil)(bound, nil); distance < 0 || distance > MaxDistance || !matches && miss.Reason == "" {
			t.Fatalf("it misses by %d: %+v", distance, miss)
		}
		if matches != (miss == Miss{}) || !matches && (miss.Word < 1 || miss.Word > len(words(key))+1) {
			t.Fatalf("it matches: %v, and misses by %+v", matches, miss)
		}
	})
}
