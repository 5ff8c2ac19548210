package catalog

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/state/backlog"
)

func TestAQueueFromRabbitMQ3GainsNoLimit(t *testing.T) {
	n := newNode(t)
	specs := []QueueSpec{
		{Name: "plain", Arguments: table("x-queue-type", "quorum")},
		{Name: "own", Arguments: table("x-queue-type", "quorum", "x-delivery-limit", 50)},
		{Name: "governed", Arguments: table("x-queue-type", "quorum")},
		{Name: "stream", Arguments: table("x-queue-type", "stream")},
		{Name: "classic", Arguments: table("x-delivery-limit", 1)},
		{Name: "governed classic", Arguments: table("x-delivery-limit", 1)},
	}
	want := []int64{backlog.Unlimited, 50, 3, backlog.Unlimited, backlog.Unlimited, 3}
	n.ok(n.policy(Policy{Name: "p", Pattern: "governed", Definition: table("delivery-limit", 3)}))
	for _, spec := range specs {
		spec.Durable, spec.FromRabbitMQ3 = true, true
		n.ok(n.put(Definitions{Queues: []In[QueueSpec]{{"/", spec}}}))
	}
	imported := newNode(t)
	imported.ok(imported.put(n.Export()))
	for _, n := range []*node{n, n.restart(), imported} {
		for i, spec := range specs {
			spec.Durable = true
			if s := n.declare(spec).Settings(); s.DeliveryLimit != want[i] || s.Parks {
				t.Errorf("%s has the limit %d and parks: %t, want %d", spec.Name, s.DeliveryLimit, s.Parks, want[i])
			}
		}
	}
}
