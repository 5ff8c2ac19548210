package catalog

import (
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func delaying(name, inner string) ExchangeSpec {
	return ExchangeSpec{Name: name, Type: "x-delayed-message", Durable: true, Arguments: table("x-delayed-type", inner)}
}

func TestDelay(t *testing.T) {
	raw := func(kind byte, data ...byte) fieldtable.Value { return fieldtable.Value{Type: kind, Data: data} }
	double := func(f float64) fieldtable.Value {
		return raw(fieldtable.TypeFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))...)
	}
	for want, values := range map[int64][]any{
		5: {5, "5", "+5", raw(fieldtable.TypeInt8, 5), raw(fieldtable.TypeUint16, 0, 5), raw(fieldtable.TypeBytes, '5'), double(5.9),
			raw(fieldtable.TypeFloat32, 0x40, 0xb0, 0, 0)},
		1 << 40:       {int64(1 << 40), "1099511627776", double(1 << 40)},
		math.MaxInt64: {int64(math.MaxInt64), "99999999999999999999", double(1e30)},
		0:             {0, -5, "-5", "", "soon", "5.5", true, nil, []any{5}, double(0.9), double(-1e30), double(math.NaN())},
	} {
		for _, value := range values {
			if got := Delay(table("x-delay", value)); got != want {
				t.Errorf("%v gave %d, want %d", value, got, want)
			}
		}
	}
}

func TestDelayedMessagesGoOnlyToTheHiddenQueue(t *testing.T) {
	n := newNode(t)
	n.exchange("x", "x-delayed-message", "x-delayed-type", "direct", "alternate-exchange", "amq.topic")
	n.bound("q", "x", "k")
	n.bound("spare", "amq.topic", "#")
	n.link("amq.fanout", "x", "")
	n.bound("now", "amq.fanout", "")
	for _, n := range []*node{n, n.restart()} {
		r := n.client.NewRouter()
		n.routes(r, "q", "x", "k")
		n.routes(r, "(x)", "x", "k", "x-delay", 1)
		n.routes(r, "q", "x", "k")
		n.routes(r, "q", "x", "k", "x-delay", -1)
		n.routes(r, "(x)", "x", "stray", "x-delay", 1)
		n.routes(r, "spare", "x", "stray", "x-delay", -1)
		n.routes(r, "(x) now", "amq.fanout", "k", "x-delay", 1)
		n.routes(r, "spare", "amq.topic", "k", "x-delay", 1)
	}
}

func TestDelayedExchangeRefusals(t *testing.T) {
	n := newNode(t)
	n.refused(n.client.DeclareExchange(delaying("x", "zz")), refusal.Precondition, "unknown exchange type 'zz'")
	for range 2 {
		n.ok(n.client.DeclareExchange(delaying("x", "headers")))
	}
	n.refused(n.client.DeclareExchange(delaying("x", "topic")), refusal.Precondition,
		"inequivalent arg 'x-delayed-type' for exchange 'x' IV: received 'topic' but current is 'headers'")
	n.refused(n.client.Bind(Binding{Source: "x", Destination: "x", ToExchange: true, Arguments: table("x-match", true)}),
		refusal.Precondition, "Invalid x-match field type bool (value true); expected longstr")
	if len(n.live) != 1 {
		t.Errorf("live: %v", n.live)
	}
}

func TestHiddenQueueHasNoName(t *testing.T) {
	n := newNode(t)
	n.ok(n.client.DeclareExchange(delaying("x", "direct")))
	hidden := n.Queues()[0]
	n.refused(errOf(n.client.ReadQueue("x")), refusal.NotFound, "no queue 'x' IV")
	n.refused(n.client.Bind(Binding{Source: "amq.fanout", Destination: "x"}), refusal.NotFound, "no queue 'x' IV")
	n.routes(n.client.NewRouter(), "", "", "x")
	if n.declare(QueueSpec{Name: "x", Durable: true}).ID == hidden.ID {
		t.Error("a queue of that name has its id")
	}
	n.ok(n.client.DeleteQueue("x", always))
	if !n.live[hidden] || hidden.String() != "exchange 'x' in vhost '/'" {
		t.Errorf("%s, with %v live", hidden, n.live)
	}
}

func TestHiddenQueueLivesAsLongAsItsExchange(t *testing.T) {
	binding := Binding{Source: "x", Destination: "amq.direct", ToExchange: true}
	for how, end := range map[string]func(*node) error{
		"delete":      func(n *node) error { return n.client.DeleteExchange("x", false) },
		"auto-delete": func(n *node) error { return n.client.Unbind(binding) },
		"vhost":       func(n *node) error { return n.DeleteVhost("/") },
	} {
		for durable, shard := range map[bool]uint32{false: LocalShard, true: DataShard} {
			n, spec := newNode(t), delaying("x", "direct")
			spec.Durable, spec.AutoDelete = durable, true
			n.beforeCommit = func() error {
				if len(n.live) != 1 {
					t.Errorf("%s: a commit with %d queues live", how, len(n.live))
				}
				return nil
			}
			n.ok(n.client.DeclareExchange(spec))
			n.ok(n.client.Bind(binding))
			q := n.Queues()[0]
			if !n.live[q] || !q.Delays || q.Durable != durable || q.Shard() != shard || !reflect.DeepEqual(*q.Settings(), configOf(nil, EffectivePolicy{}, 0).settings) {
				t.Errorf("%s: %+v", how, q)
			}
			if kept := slices.ContainsFunc(n.restart().Queues(), func(p *Queue) bool { return p.ID == q.ID }); kept != durable {
				t.Errorf("durable is %v, and kept is %v", durable, kept)
			}

			n.ok(end(n))
			if len(n.live)+len(n.Queues()) > 0 {
				t.Errorf("%s left the queue", how)
			}
			if last := replay(t, n.Snapshot()).state.lastQueueID; durable && last != q.ID {
				t.Errorf("%s: id %d is free again", how, q.ID)
			}
		}
	}
}
