package anynode

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// exceedDeliveryLimit requeues each of a queue's n messages until it has passed the default delivery limit.
func (ch channel) exceedDeliveryLimit(queue string, n int) {
	for range 21 * n {
		must(ch.t, ch.take(queue).Reject(true))
	}
}

func (m member) awaitParked(queue string, want ...string) {
	m.t.Helper()
	eventually(m.t, "parked in "+queue, func() string { return fmt.Sprint(bodies(m.peek(queue, "state=parked"))) }, fmt.Sprint(want))
}

func quorumWith(arguments amqp.Table) amqp.Table {
	all := amqp.Table{"x-queue-type": "quorum"}
	maps.Copy(all, arguments)
	return all
}

func theDefaultLimitParks(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("work", quorumWith(nil))
	ch.declare("aside", nil)
	for _, n := range nodes {
		ch.put("work", 5)
		ch.exceedDeliveryLimit("work", 5)
		n.awaitParked("work", "0", "1", "2", "3", "4")
		n.holds("work")
		equal(t, "scheduled", n.peek("work", "state=scheduled").Total, 0)
		equal(t, "returns", n.peek("work", "state=parked").Messages[0].Returns, 21)
		type counts struct {
			Messages int
			Parked   int `json:"messages_parked"`
		}
		equal(t, "counts", read[counts](n, "queues/VHOST/work"), counts{0, 5})
		findings := read[apitypes.Diagnosis](n, "usagi/doctor/VHOST").Findings
		equal(t, "the doctor knows", slices.ContainsFunc(findings, func(f apitypes.Finding) bool { return f.Check == "parked_messages" && f.Name == "work" }), true)
		fails(t, n.try("", "DELETE", "queues/VHOST/work?if-empty=true", "", nil), "not empty")

		equal(t, "chosen without the state", n.transfer("work/delete", `{"all":true}`).Count, 0)
		equal(t, "deleted", n.transfer("work/delete", fmt.Sprintf(`{"ids":[%q]}`, n.peek("work", "state=parked").Messages[1].ID)).Count, 1)
		equal(t, "moved", n.transfer("work/move", `{"all":true,"state":"parked","limit":1,"to":"aside"}`).Count, 1)
		equal(t, "replayed", n.transfer("work/replay", `{"all":true,"state":"parked","limit":2}`).Count, 2)
		n.holds("aside", "0")
		n.holds("work", "2", "3")
		n.awaitParked("work", "4")
		equal(t, "returns after a replay", n.peek("work", "").Messages[0].Returns, 0)

		ch.purge("work", "aside")
		n.awaitParked("work")
	}
}

func onlyALimitThatWasSetDrops(t *testing.T, nodes trio) {
	ch := nodes[0].connect()
	ch.declare("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	for queue, arguments := range map[string]amqp.Table{
		"no exchange": {"x-dead-letter-exchange": "missing"},
		"no route":    {"x-dead-letter-exchange": "amq.direct"},
		"cycle":       {"x-dead-letter-exchange": ""},
		"refused":     {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "full"},
	} {
		ch.declare(queue, quorumWith(arguments))
		ch.put(queue, 1)
		ch.exceedDeliveryLimit(queue, 1)
		nodes[1].awaitParked(queue, "0")
	}
	equal(t, "drops", read[[]apitypes.Drops](nodes[1], "usagi/drops/VHOST"), []apitypes.Drops{})

	nodes[0].do("PUT", "policies/VHOST/limit", `{"pattern":"^by policy$","definition":{"delivery-limit":20}}`, nil)
	for i, queue := range []string{"by argument", "by policy"} {
		ch.declare(queue, quorumWith([]amqp.Table{{"x-delivery-limit": 20}, nil}[i]))
		ch.put(queue, 1)
		ch.exceedDeliveryLimit(queue, 1)
		eventually(t, "drops", func() int { return len(read[[]apitypes.Drops](nodes[1], "usagi/drops/VHOST?cause=delivery_limit")) }, i+1)
		nodes[1].awaitParked(queue)
	}
}
