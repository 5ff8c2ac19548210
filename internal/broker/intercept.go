package broker

import (
	"encoding/binary"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// The headers that interceptors set, as in RabbitMQ.
const (
	timestampHeader   = "timestamp_in_ms"
	routingNodeHeader = "x-routed-by"
)

// An interceptor stamps one client's messages with the time and the node's name. Once its buffers have grown it allocates nothing.
type interceptor struct {
	config.Interceptors
	node fieldtable.Value

	millis  [8]byte
	headers fieldtable.Table
	// The properties are written twice, since they may gain a timestamp and then headers.
	timestamped, properties []byte
}

// newInterceptor returns nil if the node stamps nothing.
func (b *Broker) newInterceptor() *interceptor {
	if settings := b.options.Interceptors; settings.Timestamp.On || settings.RoutingNode.On {
		return &interceptor{Interceptors: settings, node: fieldtable.Text(b.options.Name)}
	}
	return nil
}

// stamp points a message's properties, and the headers among the parsed ones, at its own buffers, which last until the next
// call. So neither may come from the last call.
func (i *interceptor) stamp(batch *Batch, m *message.Message, parsed *message.Properties) {
	needsTime, needsNode := i.Timestamp.On, i.RoutingNode.On
	headers := i.headers[:0]
	for name, value := range parsed.Headers.All() {
		switch {
		case string(name) == timestampHeader && i.Timestamp.Overwrite, string(name) == routingNodeHeader && i.RoutingNode.Overwrite:
			continue
		case string(name) == timestampHeader:
			needsTime = false
		case string(name) == routingNodeHeader:
			needsNode = false
		}
		headers = headers.Append(name, value)
	}
	now := batch.time
	if now == 0 || batch.Transaction {
		now = clock.Now()
	}
	if needsTime {
		binary.BigEndian.PutUint64(i.millis[:], uint64(now))
		headers = headers.Append([]byte(timestampHeader), fieldtable.Value{Type: fieldtable.TypeInt64, Data: i.millis[:]})
	}
	if needsNode {
		headers = headers.Append([]byte(routingNodeHeader), i.node)
	}
	raw := m.Properties
	if i.Timestamp.Overwrite || i.Timestamp.On && message.Timestamp(raw) == nil {
		i.timestamped = message.AppendWithTimestamp(i.timestamped[:0], raw, now/1000)
		raw = i.timestamped
	}
	i.headers, i.properties = headers, message.AppendWithHeaders(i.properties[:0], raw, headers)
	m.Properties, parsed.Headers = i.properties, headers
}
