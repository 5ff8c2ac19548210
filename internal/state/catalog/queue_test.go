package catalog

import (
	"errors"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func TestOnlyDurableSharedQueuesAreLogged(t *testing.T) {
	n := newNode(t)
	durable := n.declare(QueueSpec{Name: "durable", Durable: true})
	commits := len(n.batches)
	for _, spec := range []QueueSpec{{Name: "transient"}, {Name: "exclusive", Durable: true, Exclusive: true}} {
		q := n.declare(spec)
		n.ok(n.client.Bind(Binding{Source: "amq.fanout", Destination: q.Name}))
		if q.Shard() != LocalShard || q.Durable || q.ID <= durable.ID || len(n.batches) != commits {
			t.Errorf("%+v, after %d more commits", q, len(n.batches)-commits)
		}
	}
	if got := n.restart().Queues(); len(got) != 1 || got[0].ID != durable.ID || got[0].Shard() != 1 {
		t.Errorf("after a restart: %v", got)
	}
}

func TestQueueIDsAreNotReused(t *testing.T) {
	n := newNode(t)
	old := n.declare(QueueSpec{Name: "q", Durable: true})
	n.ok(n.client.DeleteQueue("q", always))
	n = replay(t, n.Snapshot()).restart()
	if q := n.declare(QueueSpec{Name: "q", Durable: true}); q.ID <= old.ID {
		t.Errorf("id %d follows %d", q.ID, old.ID)
	}
}

func TestQueueNames(t *testing.T) {
	n := newNode(t)
	first, second := n.declare(QueueSpec{}), n.declare(QueueSpec{})
	if !strings.HasPrefix(first.Name, "amq.gen-") || first.Name == second.Name {
		t.Errorf("server names %q and %q", first.Name, second.Name)
	}
	n.declare(QueueSpec{Name: first.Name, Passive: true})
	n.refused(errOf(n.client.DeclareQueue(QueueSpec{Name: "amq.mine"})), refusal.Denied,
		"queue name 'amq.mine' contains reserved prefix 'amq.*'")
	n.refused(errOf(n.client.DeclareQueue(QueueSpec{Name: strings.Repeat("q", 256)})), refusal.Precondition,
		"queue name is 256 bytes long, and the limit is 255")

	odd := "\xff\x00/" + strings.Repeat("q", 252)
	n.declare(QueueSpec{Name: odd, Durable: true})
	n.ok(errOf(n.restart().client.ReadQueue(odd)))

	if q := n.declare(QueueSpec{Name: "a\r\nb"}); q.String() != "queue 'ab' in vhost '/'" {
		t.Errorf("got %s", q)
	}
	n.refused(errOf(n.client.ReadQueue("a\nb")), refusal.NotFound, "no queue 'a\nb' IV")
	n.ok(n.client.DeleteQueue("a\nb", always))
	n.refused(errOf(n.client.DeclareQueue(QueueSpec{Name: "ab", Passive: true})), refusal.NotFound, "no queue 'ab' IV")
}

func TestQueueEquivalence(t *testing.T) {
	n := newNode(t)
	with := func(arguments ...any) QueueSpec {
		return QueueSpec{Name: "q", Durable: true, Arguments: table(arguments...)}
	}
	q := n.declare(with("x-message-ttl", 1000, "unknown", 1))
	if n.declare(with("x-queue-type", "classic", "x-message-ttl", int64(1000), "x-consumer-timeout", 1)) != q {
		t.Error("a redeclare made a new queue")
	}
	for _, c := range []struct {
		spec         QueueSpec
		name, detail string
	}{
		{QueueSpec{Name: "q"}, "durable", "'false' but current is 'true'"},
		{QueueSpec{Name: "q", Durable: true, AutoDelete: true}, "auto_delete", "'true' but current is 'false'"},
		{with("x-message-ttl", -5), "x-message-ttl", "'-5' but current is '1000'"},
		{with("x-message-ttl", nil), "x-message-ttl", "none but current is '1000'"},
		{with(), "x-message-ttl", "none but current is the value '1000' of type 'signedint'"},
		{with("x-expires", 1), "x-expires", "the value '1' of type 'signedint' but current is none"},
		{with("x-message-ttl", 1000, "x-queue-type", "quorum"), "x-queue-type", "'quorum' but current is 'classic'"},
	} {
		n.refused(errOf(n.client.DeclareQueue(c.spec)), refusal.Precondition,
			"inequivalent arg '"+c.name+"' for queue 'q' IV: received "+c.detail)
	}
}

func TestQuorumQueuesAreDurableSharedAndNamed(t *testing.T) {
	n := newNode(t)
	for text, spec := range map[string]QueueSpec{
		"invalid property 'non-durable' for queue 'q' IV":                  {Name: "q"},
		"invalid property 'exclusive-owner' for queue 'q' IV":              {Name: "q", Durable: true, Exclusive: true},
		"invalid property 'auto-delete' for queue 'q' IV":                  {Name: "q", Exclusive: true, AutoDelete: true},
		"Cannot declare a server-named queue for type rabbit_quorum_queue": {Durable: true},
	} {
		spec.Arguments = table("x-queue-type", "quorum")
		n.refused(errOf(n.client.DeclareQueue(spec)), refusal.Precondition, text)
	}
}

func TestExclusiveQueueBelongsToItsClient(t *testing.T) {
	n := newNode(t)
	spec, binding := QueueSpec{Name: "q", Exclusive: true}, Binding{Source: "amq.fanout", Destination: "q"}
	n.declare(spec)
	n.declare(QueueSpec{Name: "q", Exclusive: true, Durable: true})
	n.ok(n.client.Bind(binding))
	stranger := n.connect()
	for _, err := range []error{
		errOf(n.client.DeclareQueue(QueueSpec{Name: "q"})),
		errOf(stranger.DeclareQueue(spec)),
		errOf(stranger.DeclareQueue(QueueSpec{Name: "q", Passive: true})),
		errOf(stranger.ReadQueue("q")),
		stranger.Bind(binding),
		stranger.Unbind(binding),
		stranger.DeleteQueue("q", always),
	} {
		n.refused(err, refusal.Locked, "cannot obtain exclusive access to locked queue 'q' IV. It could be originally declared "+
			"on another connection or the exclusive property value does not match that of the original declaration.")
	}
	n.ok(stranger.Close())
	n.routes(stranger.NewRouter(), "q", "", "q")

	// A name that the owner has given up is not the owner's to delete when it closes.
	n.declare(QueueSpec{Name: "reused", Exclusive: true})
	n.ok(n.client.DeleteQueue("reused", always))
	n.declare(QueueSpec{Name: "reused"})
	n.ok(n.client.Close())
	if got := namesOf(n.Queues()); got != "reused" || len(n.live) != 1 {
		t.Errorf("left %q, and %d live", got, len(n.live))
	}
}

func TestTheBrokerMayRefuseADeletion(t *testing.T) {
	n := newNode(t)
	q, inUse := n.declare(QueueSpec{Name: "q", Durable: true}), errors.New("in use")
	refuse := func(*Queue) error { return inUse }
	n.ok(n.client.DeleteQueue("absent", refuse))
	if err := n.client.DeleteQueue("q", refuse); !errors.Is(err, inUse) {
		t.Errorf("got %v", err)
	}
	n.ok(n.DeleteQueueIf(q, func(*Queue) bool { return false }))
	if !n.live[q] {
		t.Fatal("the queue was dropped")
	}

	n.ok(n.DeleteQueueIf(q, func(*Queue) bool { return true }))
	successor := n.declare(QueueSpec{Name: "q", Durable: true})
	n.ok(n.DeleteQueueIf(q, func(*Queue) bool { t.Error("closed twice"); return true }))
	if n.live[q] || !n.live[successor] {
		t.Errorf("live: %v", n.live)
	}
}
