package catalog

import "testing"

func TestExplainingChanceAndHistory(t *testing.T) {
	n := newNode(t)
	n.exchange("any", "x-random")
	n.exchange("recent", "x-recent-history")
	n.bound("a", "any", "")
	n.bound("b", "any", "")
	for exchange, want := range map[string]string{
		"any":    "The message could reach 2 queues, since 'any' follows one binding at random.",
		"recent": "The message would reach no queue: nothing is bound to 'recent', which keeps it for queues that are bound later.",
	} {
		e, err := n.Explain(Probe{Vhost: "/", Exchange: exchange})
		n.ok(err)
		if e.Summary != want {
			t.Errorf("got %q, want %q", e.Summary, want)
		}
	}
}
