package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// describe lists a node's state by another way than Snapshot does, with or without what is not
// durable. It reads bindings from their destinations, so that it also shows both ends to agree.
func describe(n *node, durableOnly bool) (lines []string) {
	add := func(durable bool, fields ...any) {
		if durable || !durableOnly {
			lines = append(lines, fmt.Sprintln(fields...))
		}
	}
	add(true, n.state.seeded, n.state.lastQueueID)
	d := n.state.administration(Scope{})
	for _, u := range d.Users {
		add(true, u.Name, u.Tags, *u.Credential)
	}
	for _, v := range d.Vhosts {
		add(true, v.Name, *v.Metadata)
	}
	for i, p := range d.Policies {
		add(true, p, *p.Reach)
		d.Policies[i].Reach = nil
	}
	d.Users, d.Vhosts = nil, nil
	add(true, fmt.Sprintf("%#v", d))
	for _, v := range n.state.vhosts {
		unmatched := 0
		bindings := func(durable bool, kind, name string, incoming []*binding) {
			for _, b := range incoming {
				add(durable && b.source.Durable, v.name, b.source.Name, kind, name, b.Key, b.Arguments)
			}
			unmatched -= len(incoming)
		}
		for _, x := range v.exchanges {
			add(x.Durable, v.name, x.ExchangeSpec, x.alternate)
			bindings(x.Durable, "exchange", x.Name, x.incoming)
			if q := x.hidden; q != nil {
				add(x.Durable, q, q.ID, q.Shard(), q.Durable, q.Delays, *q.Settings())
			}
			unmatched += len(x.outgoing)
		}
		for _, q := range v.queues {
			add(q.Durable, q, q.ID, q.Shard(), q.AutoDelete, q.Arguments, spelt(*q.Settings()))
			bindings(q.Durable, "queue", q.Name, q.incoming)
		}
		if unmatched != 0 {
			n.t.Fatalf("%d bindings are known to only one end", unmatched)
		}
	}
	slices.Sort(lines)
	return lines
}

func oneFrom[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// randomOperation draws from few names, so that operations meet.
func randomOperation(t *rapid.T, n *node, a *Access, bindings *[]Binding) error {
	name, flag := func() string { return oneFrom(t, "a", "b", "c") }, func() bool { return oneFrom(t, true, false) }
	switch oneFrom(t, "bind", "exchange", "queue", "bind", "bind", "unbind", "delete", "administer") {
	case "exchange":
		return a.DeclareExchange(ExchangeSpec{
			Name: name(), Type: oneFrom(t, "x-delayed-message", "direct", "fanout", "topic", "headers", "x-consistent-hash"),
			Durable: flag(), AutoDelete: flag(), Internal: flag(),
			Arguments: oneFrom(t, table("x-delayed-type", "topic"), nil, table("alternate-exchange", "a"),
				table("x-delayed-type", "x-consistent-hash", "hash-header", "h")),
		})
	case "queue":
		return errOf(a.DeclareQueue(QueueSpec{
			Name: name(), Durable: flag(), Exclusive: !flag() && flag(), AutoDelete: flag(),
			Arguments: oneFrom(t, nil, table("x-queue-type", "quorum"), table("x-single-active-consumer", true),
				table("x-dead-letter-exchange", "a", "x-message-deduplication", true, "x-delayed-retry-min", 5)),
		}))
	case "bind":
		b := Binding{oneFrom(t, "a", "b", "c", "amq.topic"), name(), flag(), oneFrom(t, "", "#", "2"), oneFrom(t, nil, table("n", 1), table("n", int64(1)))}
		err := a.Bind(b)
		if err == nil {
			*bindings = append(*bindings, b)
		}
		return err
	case "unbind":
		if len(*bindings) == 0 {
			return nil
		}
		return a.Unbind(oneFrom(t, *bindings...))
	case "delete":
		return oneFrom(t,
			func() error { return a.DeleteQueue(name(), always) },
			func() error { return a.DeleteExchange(name(), flag()) },
			a.Close,
		)()
	}
	return oneFrom(t,
		func() error { return n.PutUser(name(), name(), []string{name()}) },
		func() error {
			return n.SetPermissions(name(), oneFrom(t, "/", "v"), Permissions{name(), name(), name()})
		},
		func() error { return n.ClearPermissions(name(), "/") },
		func() error {
			definition := oneFrom(t, table("max-length", 3), table("message-ttl", 4), table("alternate-exchange", "b"), table("dead-letter-exchange", "c"))
			return n.Define(Definitions{Policies: []Policy{{"/", name(), name(), oneFrom(t, "all", "queues"), 0, definition, flag(), nil}}})
		},
		func() error { return n.DeletePolicy("/", name(), flag()) },
		func() error {
			return n.Define(Definitions{TopicGrants: []TopicGrant{{name(), "/", name(), name(), name()}}})
		},
		func() error { return n.ClearTopicPermissions(name(), "/") },
		func() error {
			return n.Define(Definitions{UserLimits: []LimitsOf{{name(), Limits{MaxChannels: oneFrom[int64](t, 1, Unset)}}}})
		},
		func() error { return n.DeleteUsers([]string{name()}, false) },
		func() error { return n.DeleteVhost("v") },
	)()
}

func TestLogAndSnapshotRebuildTheDurableState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := newNode(t)
		n.ok(n.AddVhost("v"))
		n.ok(n.SetPermissions("guest", "v", Permissions{".*", ".*", ".*"}))
		other, err := n.Connect(InternalUser("guest"), "v")
		n.ok(err)
		clients := []*Access{n.client, n.connect(), other}

		var bindings []Binding
		checkpoint, covered := []byte(nil), 0
		for step := range 120 {
			commits := len(n.batches)
			err := randomOperation(t, n, clients[oneFrom(t, 0, 0, 1, 2)], &bindings)
			if _, refused := errors.AsType[*refusal.Error](err); !refused {
				n.ok(err)
			}
			if took := len(n.batches) - commits; took > 1 || took == 1 && err != nil {
				t.Fatalf("%d commits, and error %v", took, err)
			}
			if step%30 != 29 {
				continue
			}
			want, snapshot := describe(n, true), n.Snapshot()
			for how, rebuilt := range map[string]*node{
				"log":              replay(t, n.batches...),
				"snapshot":         replay(t, snapshot),
				"snapshot and log": replay(t, append([][]byte{checkpoint}, n.batches[covered:]...)...),
			} {
				if got := describe(rebuilt, false); !slices.Equal(got, want) || !bytes.Equal(rebuilt.Snapshot(), snapshot) {
					t.Fatalf("the %s gave\n%v\nwant\n%v", how, got, want)
				}
			}
			checkpoint, covered = snapshot, len(n.batches)
			if queues := n.Queues(); len(queues) != len(n.live) || slices.ContainsFunc(queues, func(q *Queue) bool { return !n.live[q] }) {
				t.Fatalf("the catalog has %v, and the broker %v", queues, n.live)
			}
		}
	})
}
