package catalog

import (
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func TestExchangeRefusals(t *testing.T) {
	n := newNode(t)
	a, declare := n.client, n.client.DeclareExchange
	n.exchange("x", "direct", "alternate-exchange", "a")
	n.exchange("x\r\n", "direct", "alternate-exchange", "a", "other", 1)
	n.exchange("amq.match", "headers")
	n.bound("q", "x", "k")

	for _, err := range []error{
		declare(ExchangeSpec{Type: "direct", Durable: true}),
		declare(ExchangeSpec{Name: "\n", Passive: true}),
		a.DeleteExchange("", false),
		a.Bind(Binding{Destination: "q"}),
		a.Unbind(Binding{Destination: "q", Key: "q"}),
		a.Bind(Binding{Source: "x", ToExchange: true}),
	} {
		n.refused(err, refusal.Denied, "operation not permitted on the default exchange")
	}
	n.refused(declare(ExchangeSpec{Name: "amq.x", Type: "direct"}), refusal.Denied, "exchange name 'amq.x' contains reserved prefix 'amq.*'")
	n.refused(a.DeleteExchange("amq.x", false), refusal.Denied, "deletion of system exchange 'amq.x' IV not allowed")
	n.refused(declare(ExchangeSpec{Name: "y", Passive: true}), refusal.NotFound, "no exchange 'y' IV")
	n.refused(a.Bind(Binding{Source: "y", Destination: "p"}), refusal.NotFound, "no exchange 'y' IV")
	n.refused(a.Bind(Binding{Source: "x", Destination: "p"}), refusal.NotFound, "no queue 'p' IV")
	n.refused(a.Bind(Binding{Source: "x", Destination: "q", ToExchange: true}), refusal.NotFound, "no exchange 'q' IV")

	for text, err := range map[string]error{
		"exchange 'x' IV in use":                              a.DeleteExchange("x", true),
		"unknown exchange type 'zz'":                          declare(ExchangeSpec{Name: "x", Type: "zz"}),
		"binding key is 256 bytes long, and the limit is 255": a.Bind(Binding{Source: "x", Destination: "q", Key: strings.Repeat("k", 256)}),
		"invalid type 'void' for arg 'alternate-exchange' in exchange 'y' IV: got no value (type void), but it must be a string of at most 255 bytes": declare(
			ExchangeSpec{Name: "y", Type: "direct", Arguments: table("alternate-exchange", nil)}),
		"Invalid x-match field type bool (value true); expected longstr": a.Bind(
			Binding{Source: "amq.match", Destination: "q", Arguments: table("x-match", true)}),
	} {
		n.refused(err, refusal.Precondition, text)
	}
	for _, c := range []struct {
		spec         ExchangeSpec
		name, detail string
	}{
		{ExchangeSpec{Type: "topic"}, "type", "'topic' but current is 'direct'"},
		{ExchangeSpec{Type: "direct"}, "durable", "'false' but current is 'true'"},
		{ExchangeSpec{Type: "direct", Durable: true, AutoDelete: true}, "auto_delete", "'true' but current is 'false'"},
		{ExchangeSpec{Type: "direct", Durable: true, Internal: true}, "internal", "'true' but current is 'false'"},
		{ExchangeSpec{Type: "direct", Durable: true}, "alternate-exchange", "none but current is the value 'a' of type 'longstr'"},
	} {
		c.spec.Name = "x"
		n.refused(declare(c.spec), refusal.Precondition, "inequivalent arg '"+c.name+"' for exchange 'x' IV: received "+c.detail)
	}
	n.ok(a.DeleteExchange("absent", true))
	n.ok(a.Unbind(Binding{Source: "absent", Destination: "absent"}))
}

func TestBindingIdentity(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	n.bound("q", "amq.direct", "k", "a", 1, "b", 2)
	n.bound("q", "amq.direct", "k", "a", 1, "b", 2)
	n.ok(n.client.Unbind(Binding{Source: "amq.direct", Destination: "q", Key: "k"}))
	n.routes(r, "q", "amq.direct", "k")
	n.ok(n.client.Unbind(Binding{Source: "amq.direct\n", Destination: "\rq", Key: "k", Arguments: table("b", int64(2), "a", 1)}))
	n.routes(r, "", "amq.direct", "k")
}

func TestBindingsGoWithEitherEnd(t *testing.T) {
	n := newNode(t)
	r := n.client.NewRouter()
	n.exchange("x", "fanout")
	n.link("amq.fanout", "x", "")
	n.bound("q", "x", "")
	n.bound("p", "x", "")
	n.ok(n.client.DeleteQueue("q", always))
	n.declare(QueueSpec{Name: "q", Durable: true})
	n.routes(r, "p", "amq.fanout", "")

	n.ok(n.client.DeleteExchange("x", false))
	n.exchange("x", "fanout")
	n.bound("q", "x", "")
	n.routes(r, "q", "x", "")
	n.routes(r, "", "amq.fanout", "")
}

func TestAutoDeleteExchangesCascade(t *testing.T) {
	toQueue := Binding{Source: "last", Destination: "q"}
	for name, trigger := range map[string]func(*Access) error{
		"unbind":          func(a *Access) error { return a.Unbind(toQueue) },
		"delete queue":    func(a *Access) error { return a.DeleteQueue("q", always) },
		"delete exchange": func(a *Access) error { return a.DeleteExchange("last", false) },
		"close":           (*Access).Close,
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			for _, x := range []string{"first", "middle", "last", "busy", "never bound"} {
				n.ok(n.client.DeclareExchange(ExchangeSpec{Name: x, Type: "direct", AutoDelete: true, Durable: x != "middle"}))
			}
			n.link("first", "middle", "a")
			n.link("first", "middle", "b")
			n.link("middle", "last", "")
			n.link("busy", "last", "")
			n.link("busy", "amq.direct", "")
			n.declare(QueueSpec{Name: "q", Exclusive: true})
			n.ok(n.client.Bind(toQueue))
			n.ok(n.client.Unbind(Binding{Source: "never bound", Destination: "q"}))

			commits := len(n.batches)
			n.ok(trigger(n.client))
			if len(n.batches) != commits+1 {
				t.Errorf("took %d commits", len(n.batches)-commits)
			}
			for _, n := range []*node{n, n.restart()} {
				for x, want := range map[string]bool{"first": false, "middle": false, "last": false, "busy": true, "never bound": true} {
					if n.hasExchange(x) != want {
						t.Errorf("%q exists: %v", x, !want)
					}
				}
			}
		})
	}
}

func TestBindingsToAQueueAndAnExchangeOfOneNameHaveAnOrder(t *testing.T) {
	n := newNode(t)
	n.exchange("jobs", "fanout")
	n.link("amq.direct", "jobs", "k")
	n.bound("jobs", "amq.direct", "k")
	for range 50 { // each lists a map
		if listed, exported := n.BindingsIn("/"), n.Export().Bindings; listed[0].ToExchange || exported[0].Spec.ToExchange {
			t.Fatalf("they are listed as %v, and exported as %v", listed, exported)
		}
	}
}
