package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// typedNode has a queue of each type, named for it, and the policy "low", which suits them all.
func typedNode(t *testing.T) *node {
	n := newNode(t)
	for _, kind := range scopes["queues"] {
		n.declare(QueueSpec{Name: kind, Durable: true, Arguments: table("x-queue-type", kind)})
	}
	n.ok(n.policy(Policy{Name: "low", Priority: -1, Definition: table("max-length-bytes", 1)}))
	return n
}

// governs checks the policies of a typedNode's queues, as they are and as they would be after a restart.
func (n *node) governs(want string) {
	n.t.Helper()
	for _, c := range []*node{n, n.restart(), replay(n.t, n.Snapshot())} {
		var names []string
		for _, q := range c.Queues() {
			names = append(names, q.EffectivePolicy().Policy+q.EffectivePolicy().OperatorPolicy)
		}
		if got := strings.Join(names, " "); got != want {
			n.t.Fatalf("governed by %q, want %q", got, want)
		}
	}
}

func fromRabbitMQ(version string, place int64, p Policy) Policy {
	p.Vhost, p.ApplyTo = "/", "queues"
	p.Reach = p.ReachOnRabbitMQ(version, place)
	return p
}

func TestAPolicyPassesOverTheTypesThatOneOfItsKeysDoesNotSuit(t *testing.T) {
	for _, c := range []struct {
		definition                fieldtable.Table
		here, v42, v313, v39, v38 string
	}{
		{table("delivery-limit", 1, "message-ttl", 1), "p p low", "low p low", "low p low", "p low low", "p low low"},
		{table("dead-letter-strategy", "at-least-once"), "p p low", "low p low", "low p low", "p p low", "p p low"},
		{table("queue-mode", "lazy", "message-ttl", 1), "p low low", "p low low", "p low low", "p low low", "p low low"},
		{table("ha-mode", "all"), "p low low", "p low low", "p low low", "p low low", "p low low"},
		{table("ha-sync-batch-size", 1, "consumer-timeout", 1, "queue-version", 2), "p p p", "p p p", "p p p", "p p p", "p p p"},
		{table("max-length", 1, "max-length-bytes", 1), "p p low", "p p low", "p p low", "p p low", "p p low"},
		{table("max-age", "1D", "max-length-bytes", 1), "low low p", "low low p", "low low p", "low low p", "low low p"},
		{table("max-in-memory-length", 1), "low p low", "low p low", "low p low", "p p low", "p p low"},
		{table("queue-leader-locator", "balanced"), "p p p", "p p p", "low p p", "low low p", "low low p"},
	} {
		n, p := typedNode(t), Policy{Name: "p", Definition: c.definition}
		n.ok(n.policy(p))
		n.governs(c.here)
		for version, want := range map[string]string{"4.2.5": c.v42, "3.13.7": c.v313, "3.9.9": c.v39, "3.8.19": c.v38, "main": c.v42} {
			n.ok(n.policy(fromRabbitMQ(version, 1, p)))
			n.governs(want)
		}
	}
}

func TestAnOperatorPolicyPassesOverQueuesToo(t *testing.T) {
	n := typedNode(t)
	p := Policy{Name: "+op", Operator: true, Definition: table("delivery-limit", 1, "max-length-bytes", 1)}
	n.ok(n.policy(p))
	n.governs("low+op low+op low")
	n.ok(n.policy(fromRabbitMQ("4.2.5", 1, p)))
	n.governs("low low+op low")
}

func TestADeliveryLimitThatAnOldRabbitMQIgnoredIsIgnored(t *testing.T) {
	n := typedNode(t)
	n.ok(n.policy(fromRabbitMQ("3.8.19", 1, Policy{Name: "p", Definition: table("delivery-limit", 1, "max-length", 5)})))
	for _, c := range []*node{n, n.restart()} {
		classic, quorum := c.Queue("/", Classic).Settings(), c.Queue("/", Quorum).Settings()
		if classic.DeliveryLimit != backlog.Unlimited || classic.MaxLength != 5 || quorum.DeliveryLimit != 1 {
			t.Errorf("classic has %s, and quorum %s", spelt(*classic), spelt(*quorum))
		}
	}
}

func TestEditingAPolicyFromRabbitMQBringsNoOtherQueueUnderIt(t *testing.T) {
	n := typedNode(t)
	n.ok(n.policy(fromRabbitMQ("4.2.5", 1, Policy{Name: "p", Definition: table("delivery-limit", 1, "message-ttl", 1)})))
	n.ok(n.policy(Policy{Name: "p", Definition: table("message-ttl", 2, "delivery-limit", 2)}))
	n.governs("low p low")
	n.ok(n.policy(Policy{Name: "p", Definition: table("delivery-limit", 2, "expires", 2)}))
	n.governs("low p low")
	n.ok(n.policy(Policy{Name: "p", Definition: table("expires", 2)}))
	n.governs("p p low")
	n.ok(n.policy(Policy{Name: "p", Definition: table("expires", 2, "delivery-limit", 2)}))
	n.governs("p p low")
}

func TestAPolicyThatWasStoredWithNoReachKeepsItsQueues(t *testing.T) {
	n := typedNode(t)
	p := Policy{Vhost: "/", Name: "p", ApplyTo: "queues", Definition: table("queue-mode", "lazy")}
	n.ok(n.Commit(encode([]change{&putPolicy{policy: p}})))
	n = n.restart()
	n.governs("p p p")
	n.ok(n.policy(p))
	n.ok(n.Define(Definitions{Policies: []Policy{p}, AtStart: true}))
	n.ok(n.Define(Definitions{Policies: []Policy{fromRabbitMQ("4.2.5", 1, p)}, AtStart: true}))
	n.governs("p p p")
	n.ok(n.policy(Policy{Name: "p", ApplyTo: "queues", Definition: table("queue-mode", "lazy", "max-length-bytes", 9)}))
	n.governs("p p p")
	n.ok(n.policy(Policy{Name: "p", ApplyTo: "queues", Definition: table("queue-mode", "lazy", "max-length", 9)}))
	n.governs("p p low")
	n.ok(n.policy(fromRabbitMQ("4.2.5", 1, p)))
	n.governs("p low low")
}

func TestRemarksSayWhereRabbitMQsRulesMatter(t *testing.T) {
	n := typedNode(t)
	d := Definitions{
		Policies: []Policy{
			fromRabbitMQ("4.2.5", 1, Policy{Name: "z", Definition: table("delivery-limit", 1, "max-length", 1)}),
			fromRabbitMQ("4.2.5", 2, Policy{Name: "a", Pattern: "quorum", Definition: table("max-length", 2)}),
		},
		Queues: []In[QueueSpec]{{"/", QueueSpec{Name: "new", Durable: true}}},
	}
	remarks, err := n.ImportRemarks(d)
	n.ok(err)
	n.governs("low low low")
	const want = "[{As on RabbitMQ, policy 'z' applies rather than 'a', which has the same priority [queue 'quorum' IV]} " +
		"{As on RabbitMQ, policy 'z' passes over classic queues, since it has delivery-limit, and 'low' applies instead [queue 'classic' IV queue 'new' IV]} " +
		"{As on RabbitMQ, policy 'z' passes over streams, since it has delivery-limit and max-length, and 'low' applies instead [queue 'stream' IV]}]"
	if got := strings.ReplaceAll(fmt.Sprint(remarks), " in vhost '/'", " IV"); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	n.ok(n.Define(d))
	n.governs("low z low low")
	if !strings.Contains(n.logged.String(), remarks[1].Text+`" queues=2`) {
		t.Errorf("logged %s", &n.logged)
	}
}

func TestAStreamsPolicyMayRaiseItsLimitInBytes(t *testing.T) {
	n := newNode(t)
	n.ok(n.policy(Policy{Name: "p", Definition: table("max-length-bytes", 9)}))
	stream := n.declare(QueueSpec{Name: "s", Durable: true, Arguments: table("x-queue-type", Stream, "x-max-length-bytes", 1)})
	classic := n.declare(QueueSpec{Name: "c", Arguments: table("x-max-length-bytes", 1)})
	if stream.Settings().Stream.MaxBytes != 9 || classic.Settings().MaxBytes != 1 {
		t.Errorf("the stream has %s, and the queue %s", spelt(*stream.Settings()), spelt(*classic.Settings()))
	}
}

func TestAQueueKeepsTheTTLsThatPoliciesHaveEnded(t *testing.T) {
	n := newNode(t)
	q := n.declare(QueueSpec{Name: "q", Durable: true})
	arrive := func() int64 { return max(clock.Now(), q.Settings().PastTTLs.End()) }
	arrivals := []int64{arrive()}
	for _, change := range []func() error{
		func() error { return n.policy(Policy{Name: "low", Definition: table("message-ttl", 30)}) },
		func() error { return n.policy(Policy{Name: "high", Priority: 1, Definition: table("message-ttl", 50)}) },
		func() error { return n.DeletePolicy("/", "high", false) },
		func() error {
			return n.policy(Policy{Name: "cap", Operator: true, Definition: table("message-ttl", 10)})
		},
	} {
		n.ok(change())
		arrivals = append(arrivals, arrive())
	}
	alone, err := AsSingleNode(n.Snapshot())
	n.ok(err)
	for _, c := range []*Catalog{n.Catalog, n.restart().Catalog, alone} {
		var ttls []int64
		for _, arrived := range arrivals {
			ttls = append(ttls, c.Queue("/", "q").Settings().TTLOf(arrived))
		}
		if want := []int64{backlog.Unlimited, 30, 50, 30, 10}; !slices.Equal(ttls, want) {
			t.Errorf("the messages live for %v, want %v", ttls, want)
		}
	}
}

func TestDeadLettersArriveBeforeAPolicyTakesTheirExchangeAway(t *testing.T) {
	n := typedNode(t)
	var finished []string
	n.options.FinishMoves = func(q *Queue) error {
		finished = append(finished, q.Name+" to "+q.Settings().DeadLetter.Exchange)
		return nil
	}
	n.ok(n.policy(Policy{Name: "p", Pattern: "quorum", Definition: table("dead-letter-exchange", "a")}))
	n.ok(n.policy(Policy{Name: "p", Pattern: "quorum", Definition: table("dead-letter-exchange", "a", "max-length", 1)}))
	n.ok(n.policy(Policy{Name: "p", Pattern: "quorum", Definition: table("dead-letter-exchange", "b")}))
	n.ok(n.DeletePolicy("/", "p", false))
	n.governs("low low low")
	if want := []string{"quorum to a", "quorum to b"}; !slices.Equal(finished, want) {
		t.Errorf("finished %q, want %q", finished, want)
	}
}
