package migrate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func TestALimitIsFoundWithoutStatistics(t *testing.T) {
	from, to := pair(t)
	from.do(http.MethodPut, `{"pattern": "policy", "definition": {"delivery-limit": 0}}`, "policies", from.vhost, "p")
	from.do(http.MethodPut, `{"pattern": "outranked", "priority": 1, "definition": {"delivery-limit": 9}}`, "policies", from.vhost, "higher")
	from.do(http.MethodPut, `{"pattern": "^operator", "apply-to": "queues", "definition": {"delivery-limit": 0}}`, "operator-policies", from.vhost, "o")
	for _, name := range []string{"policy", "operator", "policy outranked", "no operator"} {
		from.declare(name, quorum)
		from.publish(numbered(name, 0, 3)...)
	}
	from.alter("/api/queues", func(q entry) {
		delete(q, "effective_policy_definition")
		delete(q, "operator_policy")
	})
	report := to.migrateFrom(from)
	for _, name := range []string{"policy", "operator"} {
		report.has(t, name, 0, 3, "--risk-limit-zero")
		equal(t, "still in "+name, from.depth(name), 3)
	}
	report.has(t, "policy outranked", 3, 0, "")
	report.has(t, "no operator", 3, 0, "")
}

func TestTheLimitDependsOnTheSourcesRelease(t *testing.T) {
	for _, c := range []struct {
		kind, own string
		rabbitMQ3 bool
		want      int64
	}{
		{"quorum", "", false, 20}, {"quorum", "", true, unlimited}, {"quorum", "-1", false, unlimited}, {"quorum", "-1", true, 0},
		{"quorum", "50", false, 50}, {"quorum", "50", true, 50}, {"classic", "0", true, unlimited},
	} {
		q := newQueue(listing{Type: c.kind})
		if c.own != "" {
			q.listing.Arguments = map[string]any{"x-delivery-limit": json.Number(c.own)}
		}
		(&migration{source: &source{rabbitMQ3: c.rabbitMQ3}, queues: []*queue{q}}).findLimits(nil)
		if q.deliveryLimit != c.want {
			t.Errorf("%+v: got %d", c, q.deliveryLimit)
		}
	}
}

func TestAQuorumQueueFromRabbitMQ3GainsNeitherALimitNorPriorities(t *testing.T) {
	from, to := pair(t)
	from.declare("q", quorum)
	from.alter("/api/definitions", func(export entry) { export["rabbit_version"] = "3.13.7" })
	to.migrateFrom(from)
	equal(t, "a second run finds a difference", strings.Contains(fmt.Sprint(to.migrateFrom(from).Notes), "declared otherwise"), false)
	var got entry
	must(t, to.api.Get(t.Context(), nodeclient.Path("queues", to.vhost, "q"), &got))
	equal(t, "its limit and argument", []any{got["delivery_limit"], entryOf(got["arguments"])[catalog.AsOnRabbitMQ3]}, []any{nil, true})
	redeclare := &amqpwire.QueueDeclare{Queue: "q", Durable: true, Arguments: fieldtable.Table{}.With("x-queue-type", fieldtable.Text("quorum"))}
	_, err := amqpclient.Call[*amqpwire.QueueDeclareOk](to.connect().Conn, redeclare)
	must(t, err)
	sent := append(numbered("q", 0, 3), with(t, plain("q", "urgent"), fieldtable.Table{}.With("priority", fieldtable.Int32(9))))
	to.publish(sent...)
	equal(t, "the order", to.drain("q"), sent)
}
