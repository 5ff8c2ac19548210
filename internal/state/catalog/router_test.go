package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func TestRouteRefusals(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	n.bound("q", "amq.fanout", "")
	for range 2 {
		n.routes(r, "q", "amq.fanout", "")
		n.refused(errOf(r.Route([]byte("amq.fanout"), nil, table("BCC", "q"), nil)), refusal.Precondition,
			`invalid message: {unacceptable_type_in_header,"BCC",longstr}`)
		n.refused(errOf(r.Route([]byte("x"), nil, table("CC", 1), nil)), refusal.NotFound, "no exchange 'x' IV")
		n.refused(errOf(r.Route([]byte("amq.rabbitmq.trace"), nil, nil, nil)), refusal.Denied,
			"cannot publish to internal exchange 'amq.rabbitmq.trace' IV")
	}
}

func TestCopiesAddKeys(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	for _, name := range []string{"to", "cc", "bcc"} {
		n.bound(name, "amq.direct", name)
	}
	for _, exchange := range []string{"", "amq.direct"} {
		n.routes(r, "to", exchange, "to")
		n.routes(r, "bcc cc to", exchange, "to", "CC", []any{"cc", 1, "to"}, "BCC", []any{"bcc", "nobody"})
		n.routes(r, "to", exchange, "to", "other", 1)
		n.routes(r, "", exchange, "nobody")
	}
}

func TestEachQueueOnceThroughCycles(t *testing.T) {
	n := newNode(t)
	var all []string
	for i := range 30 {
		name := fmt.Sprintf("%02d", i)
		n.ok(n.client.DeclareExchange(ExchangeSpec{Name: name, Type: "topic", Internal: i > 0}))
		all = append(all, name)
	}
	for i, name := range all {
		n.link(name, name, "#")
		n.link(name, all[(i+1)%len(all)], "#")
		n.bound(name, name, "*")
		n.bound(name, "00", "k")
	}
	n.routes(n.client.NewRouter(), strings.Join(all, " "), "00", "k")
}

func TestAlternateExchanges(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	n.exchange("first", "direct", "alternate-exchange", "second")
	n.bound("main", "first", "main")
	n.routes(r, "", "first", "stray")

	n.exchange("second", "direct", "alternate-exchange", "third")
	n.exchange("third", "topic", "alternate-exchange", "first")
	n.bound("spare", "third", "*")
	n.routes(r, "spare", "first", "stray")
	n.routes(r, "main", "first", "main")
	n.routes(r, "main", "first", "stray", "CC", []any{"main"})
	n.routes(r, "", "first", "round.and.round")

	// A binding that matches counts, even if it leads nowhere.
	n.link("first", "amq.direct", "dead end")
	n.routes(r, "", "first", "dead end")

	// An exchange on the way uses its alternate, although the message has reached a queue.
	n.bound("main", "amq.fanout", "")
	n.link("amq.fanout", "first", "")
	n.routes(r, "main spare", "amq.fanout", "stray")

	n.exchange("to default", "direct", "alternate-exchange", "")
	n.routes(r, "", "to default", "main")
}

func TestRouterKeepsNoStaleResult(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	n.exchange("x", "fanout")
	n.routes(r, "", "x", "a")
	n.bound("all", "x", "")
	n.routes(r, "all", "x", "a")

	n.link("x", "amq.direct", "")
	n.bound("keyed", "amq.direct", "a")
	n.routes(r, "all keyed", "x", "a")
	n.routes(r, "all", "x", "b")

	n.link("x", "amq.headers", "")
	n.bound("headed", "amq.headers", "", "h", 1)
	n.routes(r, "all", "x", "b")
	n.routes(r, "all headed", "x", "b", "h", 1)
	n.routes(r, "all", "x", "b")

	n.ok(n.client.DeleteExchange("x", false))
	n.refused(errOf(r.Route([]byte("x"), []byte("b"), nil, nil)), refusal.NotFound, "no exchange 'x' IV")
}

func TestTheInternalRouter(t *testing.T) {
	n := newNode(t)
	n.bound("q", "amq.rabbitmq.trace", "#")
	r := n.RouterFor(n.Queues()[0])
	n.ok(n.DeleteUsers([]string{"guest"}, false))
	n.routes(r, "q", "amq.rabbitmq.trace", "k")
	n.refused(errOf(r.Route([]byte("x"), nil, nil, nil)), refusal.NotFound, "no exchange 'x' IV")
	n.routes(r, "q", "", "q")

	n.ok(n.DeleteVhost("/"))
	n.refused(errOf(r.Route(nil, []byte("q"), nil, nil)), refusal.NotFound, "no exchange '' IV")
	n.ok(n.AddVhost("/"))
	n.routes(r, "", "", "q")

	n.ok(n.PutUser("guest", "guest", nil))
	n.ok(n.SetPermissions("guest", "/", Permissions{".*", ".*", ".*"}))
	n.client = n.connect()
	n.bound("new", "amq.fanout", "")
	n.routes(r, "new", "amq.fanout", "")
}

func TestRouteAllocatesNothing(t *testing.T) {
	n := newNode(t)
	long := strings.Repeat("x", 100)
	n.exchange(long, "direct", "alternate-exchange", "amq.topic")
	n.link("amq.topic", "amq.headers", "#")
	n.exchange("hash", "x-delayed-message", "x-delayed-type", "x-consistent-hash", "hash-header", "h")
	n.ok(n.client.Bind(Binding{Source: "amq.headers", Destination: "hash", ToExchange: true, Arguments: table("h", 1)}))
	n.bound("q", "hash", "1")
	n.ok(n.SetPermissions("guest", "/", Permissions{Write: "^(x+|amq.default)$"}))
	r, key, headers := n.client.NewRouter(), []byte("q"), table("h", int64(1), "x-delay", "-5", "CC", []any{"a.b"})
	exchanges := [][]byte{[]byte(long), nil}
	if allocations := testing.AllocsPerRun(10, func() {
		for _, exchange := range exchanges {
			if queues, err := r.Route(exchange, key, headers, nil); len(queues) != 1 {
				t.Fatal(queues, err)
			}
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
