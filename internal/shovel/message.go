package shovel

import (
	"encoding/binary"
	"maps"
	"math"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/definitions"
	"github.com/usagi-mq/usagi/internal/wire"
)

// The headers that a shovel may add. The first two are RabbitMQ's.
const (
	trailHeader     = "x-shovelled"
	timestampHeader = "x-shovelled-timestamp"
	userHeader      = "x-shovelled-user-id"
	copiesHeader    = "x-shovelled-cc"
	delayHeader     = "x-shovelled-deliver-after"
)

// A route is what a destination may turn a message away for.
type route struct{ exchange, key, user string }

func (r *runner) routeOf(p *parcel) route {
	to := &r.spec.Destination
	if to.Queue != "" {
		return route{"", to.Queue, p.UserId}
	}
	return route{valueOr(to.Exchange, p.Exchange), valueOr(to.Key, p.RoutingKey), p.UserId}
}

func valueOr(given *string, otherwise string) string {
	if given == nil {
		return otherwise
	}
	return *given
}

// spentHeaders gives other names to those that have had their effect at the source, and must not have it again. A CC
// would take a message past the key that it is given, even back to where it came from, and so without end.
func (r *runner) spentHeaders(from *link) map[string]string {
	spent := map[string]string{}
	if to := r.spec.Destination; to.Queue != "" || to.Key != nil {
		spent["CC"] = copiesHeader
	}
	if from.isUsagi() {
		spent["x-deliver-after"] = delayHeader
	}
	return spent
}

// composer gives the function that makes a delivery into what is published. It leaves the delivery as it is.
func (r *runner) composer(from *link, to definitions.URI, hidesUsers bool) func(*parcel) amqp091.Publishing {
	hop := amqp091.Table{
		"shovelled-by": r.crew.broker.ClusterName(), "shovel-type": "dynamic", "shovel-name": r.shovel.Name, "shovel-vhost": r.shovel.Vhost,
		"src-uri": from.uri.String(), "dest-uri": to.String(),
	}
	for _, end := range r.spec.Ends() {
		for name, value := range end.Fields() {
			hop[name] = value
		}
	}
	self, spent := to.User, r.spentHeaders(from)
	if to.Local() {
		self = r.shovel.Definer.Name
	}
	return func(p *parcel) amqp091.Publishing {
		m := amqp091.Publishing{
			Headers: p.Headers, ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, DeliveryMode: p.DeliveryMode, Priority: p.Priority,
			CorrelationId: p.CorrelationId, ReplyTo: p.ReplyTo, Expiration: p.Expiration, MessageId: p.MessageId, Timestamp: p.Timestamp,
			Type: p.Type, UserId: p.UserId, AppId: p.AppId, Body: p.Body,
		}
		impose(&m, r.spec.Properties)
		hides := hidesUsers && m.UserId != "" && m.UserId != self
		if hides || len(p.Headers) > 0 || r.spec.ForwardHeaders || r.spec.TimestampHeader {
			m.Headers = make(amqp091.Table, len(p.Headers))
			maps.Copy(m.Headers, p.Headers)
		}
		for name, instead := range spent {
			if value, has := m.Headers[name]; has {
				delete(m.Headers, name)
				m.Headers[instead] = value
			}
		}
		if hides {
			m.Headers[userHeader], m.UserId = m.UserId, ""
		}
		if r.spec.ForwardHeaders {
			earlier, _ := p.Headers[trailHeader].([]any)
			m.Headers[trailHeader] = append([]any{hop}, earlier...)
		}
		if r.spec.TimestampHeader {
			m.Headers[timestampHeader] = time.Now().Unix()
		}
		return m
	}
}

func impose(m *amqp091.Publishing, properties wire.Table) {
	for name, value := range properties.All() {
		n, _ := value.Int()
		switch text := string(value.Data); string(name) {
		case "content_type":
			m.ContentType = text
		case "content_encoding":
			m.ContentEncoding = text
		case "correlation_id":
			m.CorrelationId = text
		case "reply_to":
			m.ReplyTo = text
		case "expiration":
			m.Expiration = text
		case "message_id":
			m.MessageId = text
		case "type":
			m.Type = text
		case "user_id":
			m.UserId = text
		case "app_id":
			m.AppId = text
		case "delivery_mode":
			m.DeliveryMode = uint8(n)
		case "priority":
			m.Priority = uint8(n)
		case "timestamp":
			m.Timestamp = time.Unix(n, 0)
		}
	}
}

// tableOf takes a table that was read from JSON, and so has only its types.
func tableOf(table wire.Table) amqp091.Table {
	fields := amqp091.Table{}
	for name, value := range table.All() {
		fields[string(name)] = valueOf(value)
	}
	return fields
}

func valueOf(value wire.Value) any {
	switch value.Type {
	case wire.TypeText:
		return string(value.Data)
	case wire.TypeBool:
		flag, _ := value.Bool()
		return flag
	case wire.TypeInt64:
		n, _ := value.Int()
		return n
	case wire.TypeFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(value.Data))
	case wire.TypeTable:
		return tableOf(value.Data)
	case wire.TypeArray:
		items := []any{}
		for item := range value.Items() {
			items = append(items, valueOf(item))
		}
		return items
	}
	return nil
}
