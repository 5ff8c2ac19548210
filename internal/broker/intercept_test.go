package broker

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

func TestStampingAllocatesNothing(t *testing.T) {
	on := config.Interceptor{On: true}
	i := interceptor{Interceptors: config.Interceptors{Timestamp: on, RoutingNode: on}, node: fieldtable.Text("rabbit@here")}
	raw := message.WithHeaders([]byte{0, 0}, fieldtable.Table(nil).With("own", fieldtable.Text("header")))
	var batch Batch
	var m message.Message
	var parsed message.Properties
	allocations := testing.AllocsPerRun(100, func() {
		m.Properties, parsed.Headers = raw, message.Headers(raw)
		i.stamp(&batch, &m, &parsed)
	})
	if _, stamped := message.Headers(m.Properties).Get(routingNodeHeader); allocations > 0 || !stamped {
		t.Errorf("%v allocations for each message; stamped: %v", allocations, stamped)
	}
}
