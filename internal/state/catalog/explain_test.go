package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (n *node) explain(exchange, key string, headers ...any) *apitypes.Explanation {
	n.t.Helper()
	e, err := n.Explain(Probe{Vhost: "/", Exchange: exchange, Key: key, Headers: table(headers...)})
	n.ok(err)
	return e
}

func hopsOf(e *apitypes.Explanation) string {
	var hops []string
	for _, hop := range e.Hops {
		words := []string{hop.Exchange + ":"}
		if hop.Delay > 0 {
			words = append(words, fmt.Sprint("after ", hop.Delay))
		}
		for _, b := range hop.Matches {
			words = append(words, b.Key+">"+b.Destination)
		}
		if hop.Alternate != "" {
			words = append(words, "else "+hop.Alternate)
		}
		hops = append(hops, strings.Join(words, " "))
	}
	return strings.Join(hops, "; ")
}

func TestExplainShowsEveryHopAndCountsNothing(t *testing.T) {
	n := newNode(t)
	n.exchange("in", "topic")
	n.exchange("pay", "direct", "alternate-exchange", "rest")
	n.exchange("rest", "fanout")
	n.exchange("later", "x-delayed-message", "x-delayed-type", "fanout")
	n.bound("all", "in", "#")
	n.bound("all", "in", "a.*")
	n.bound("all", "in", "b.*")
	n.link("in", "pay", "*.paid")
	n.bound("misc", "rest", "")
	n.link("rest", "later", "")
	n.bound("slow", "later", "")

	e := n.explain("in", "a.paid", "x-delay", 500)
	if got, want := hopsOf(e), "in: #>all a.*>all *.paid>pay; pay: else rest; rest: >later >misc; later: after 500 >slow"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !slices.Equal(e.Queues, []string{"all", "misc", "slow"}) || len(e.Nearest) > 0 || e.Summary != "The message would reach 3 queues." {
		t.Errorf("got %+v", e)
	}
	for _, x := range n.ExchangesIn("/") {
		if x.Traffic.In.Load() > 0 {
			t.Errorf("%q has counted a message that was never published", x.Name)
		}
	}
}

func TestExplainSaysWhyNowhere(t *testing.T) {
	n := newNode(t)
	n.exchange("orders", "topic", "alternate-exchange", "absent")
	for _, key := range []string{"invoice.#", "order.*.paid", "order.*.created", "a", "b", "c", "d"} {
		n.bound("billing", "orders", key)
	}
	e := n.explain("orders", "order.eu.creatd")
	if want := "no binding of 'orders' matches, and its alternate exchange 'absent' does not exist"; !strings.Contains(e.Summary, want) {
		t.Errorf("got %s", e.Summary)
	}
	if len(e.Nearest) != nearMisses || e.Nearest[0].Key != "order.*.created" || e.Nearest[0].Word != 3 || e.Nearest[1].Key != "order.*.paid" {
		t.Errorf("the nearest are %+v", e.Nearest)
	}
	e = n.explain("", "biling")
	if len(e.Nearest) != 1 || e.Nearest[0].Destination != "billing" {
		t.Errorf("the nearest queues are %+v", e.Nearest)
	}
	_, err := n.Explain(Probe{Vhost: "/", Exchange: "order"})
	n.refused(err, refusal.NotFound, "no exchange 'order' in vhost '/'; did you mean 'orders'?")
}

func TestExplainedBindingsLeadWhereTheRouterDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, names := newNode(t), []string{"a", "b", "c", "d"}
		name, key := rapid.SampledFrom(names), rapid.SampledFrom([]string{"1", "2", "3"})
		for _, x := range names {
			kind := rapid.SampledFrom([]string{"direct", "topic", "fanout", "headers", "x-consistent-hash"}).Draw(t, "type")
			n.exchange(x, kind, "alternate-exchange", rapid.SampledFrom([]string{"a", "d", "absent"}).Draw(t, "alternate"))
			n.declare(QueueSpec{Name: x})
		}
		for range rapid.IntRange(0, 10).Draw(t, "bindings") {
			n.ok(n.connect().Bind(Binding{
				Source: name.Draw(t, "source"), Destination: name.Draw(t, "destination"), ToExchange: rapid.Bool().Draw(t, "to exchange"),
				Key: key.Draw(t, "bound"), Arguments: table("h", key.Draw(t, "wanted")),
			}))
		}
		sent, headers := key.Draw(t, "key"), []any{"h", key.Draw(t, "header"), "CC", []any{key.Draw(t, "CC")}}
		e := n.explain("a", sent, headers...)
		var led []string
		for _, hop := range e.Hops {
			for _, b := range hop.Matches {
				if b.DestinationType == apitypes.Queue {
					led = append(led, b.Destination)
				}
			}
		}
		slices.Sort(led)
		if !slices.Equal(slices.Compact(led), e.Queues) {
			t.Fatalf("the bindings lead to %v, and the queues are %v", led, e.Queues)
		}
		n.routes(n.connect().NewRouter(), strings.Join(e.Queues, " "), "a", sent, headers...)
	})
}
