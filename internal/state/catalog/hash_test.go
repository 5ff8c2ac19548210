package catalog

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// hashing declares a consistent-hash exchange over the queues a, b and c.
func (n *node) hashing(name string, arguments ...any) {
	n.exchange(name, "x-consistent-hash", arguments...)
	for i, queue := range []string{"a", "b", "c"} {
		n.bound(queue, name, strconv.Itoa(i+1))
	}
}

// spread names the queues of 40 messages, which compose makes from the numbers 10000000 and up.
func (n *node) spread(exchange string, compose func(id string) (key string, headers fieldtable.Table, properties string)) string {
	var all strings.Builder
	r := n.client.NewRouter()
	for i := range 40 {
		key, headers, properties := compose(fmt.Sprint(10_000_000 + i))
		queues, err := r.Route([]byte(exchange), []byte(key), headers, []byte(properties))
		n.ok(err)
		all.WriteString(namesOf(queues))
	}
	return all.String()
}

// pinnedSpread must never change, or an upgrade would move users' keys to other queues.
const pinnedSpread = "bacbbcacbbbcccbcccbccacbccbccccababacaab"

func TestAValueHashesAlikeWhereverItIs(t *testing.T) {
	n := newNode(t)
	n.hashing("key")
	n.hashing("header", "hash-header", "h")
	for _, property := range []string{"message_id", "correlation_id", "timestamp"} {
		n.hashing(property, "hash-property", property)
	}
	number := func(id string) int { i, _ := strconv.Atoi(id); return i }
	for _, n := range []*node{n, n.restart(), replay(t, n.Snapshot()).restart()} {
		for i, c := range []struct {
			exchange string
			compose  func(id string) (string, fieldtable.Table, string)
		}{
			{"key", func(id string) (string, fieldtable.Table, string) { return id, nil, "" }},
			{"key", func(id string) (string, fieldtable.Table, string) {
				return id, table("CC", []any{"1", "2", "3"}, "BCC", []any{"4", "5"}), ""
			}},
			{"header", func(id string) (string, fieldtable.Table, string) { return "k", table("h", id), "" }},
			{"header", func(id string) (string, fieldtable.Table, string) { return "k", table("h", number(id)), "" }},
			{"header", func(id string) (string, fieldtable.Table, string) { return "k", table("h", int64(number(id))), "" }},
			{"correlation_id", func(id string) (string, fieldtable.Table, string) { return "k", nil, "\x04\x80\x08" + id + "\x01m" }},
			{"message_id", func(id string) (string, fieldtable.Table, string) {
				return "k", nil, "\xb4\x80\x01t\x00\x00\x00\x00\x02\x01c\x08" + id
			}},
			{"timestamp", func(id string) (string, fieldtable.Table, string) { return "k", nil, "\x00\xe0\x01m" + id + "\x01t" }},
		} {
			if got := n.spread(c.exchange, c.compose); got != pinnedSpread {
				t.Errorf("case %d, by %s: %s", i, c.exchange, got)
			}
		}
	}
	for _, exchange := range []string{"header", "message_id"} {
		got := n.spread(exchange, func(id string) (string, fieldtable.Table, string) { return id, nil, "\x00\x00" })
		if got != strings.Repeat(got[:1], 40) {
			t.Errorf("without a %s: %s", exchange, got)
		}
	}
}

func TestHashExchangeChecksDeclaresAndBindings(t *testing.T) {
	n := newNode(t)
	n.refused(n.client.DeclareExchange(ExchangeSpec{Name: "x", Type: "x-consistent-hash", Arguments: table("hash-header", "h", "hash-property", 1)}),
		refusal.Precondition, "hash-header and hash-property are mutually exclusive")
	n.exchange("x", "x-consistent-hash", "alternate-exchange", "amq.fanout")
	n.bound("spare", "amq.fanout", "")
	n.refused(n.client.Bind(Binding{Source: "x", Destination: "spare", Key: "0"}), refusal.Precondition, "The binding key must be greater than 0")
	n.routes(n.client.NewRouter(), "spare", "x", "k")
}
