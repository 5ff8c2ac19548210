package cli

import (
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/printable"
)

// deliveryAsJSON gives a line in the shape of the HTTP API's messages.
func deliveryAsJSON(d *amqp091.Delivery) ([]byte, error) {
	properties := map[string]any{}
	for name, value := range map[string]any{
		"content_type": d.ContentType, "content_encoding": d.ContentEncoding, "delivery_mode": d.DeliveryMode, "priority": d.Priority,
		"correlation_id": d.CorrelationId, "reply_to": d.ReplyTo, "expiration": d.Expiration, "message_id": d.MessageId,
		"timestamp": d.Timestamp, "type": d.Type, "user_id": d.UserId, "app_id": d.AppId,
	} {
		if value != "" && value != uint8(0) && value != (time.Time{}) {
			properties[name] = plainField(value)
		}
	}
	if len(d.Headers) > 0 {
		properties["headers"] = plainField(d.Headers)
	}
	message := map[string]any{
		"exchange": d.Exchange, "routing_key": d.RoutingKey, "redelivered": d.Redelivered, "properties": properties,
		"payload": d.Body, "payload_encoding": "base64",
	}
	if utf8.Valid(d.Body) {
		message["payload"], message["payload_encoding"] = string(d.Body), "string"
	}
	line, err := printable.JSON(message)
	return []byte(line + "\n"), err
}

// plainField gives every value of AMQP a form in JSON, so that no header can jam the consumer.
func plainField(value any) any {
	switch value := value.(type) {
	case time.Time:
		return value.Unix()
	case amqp091.Decimal:
		return float64(value.Value) / math.Pow10(int(value.Scale))
	case float32, float64:
		if text := fmt.Sprint(value); text == "NaN" || text == "+Inf" || text == "-Inf" {
			return text
		}
	case []any:
		for i := range value {
			value[i] = plainField(value[i])
		}
	case amqp091.Table:
		for name := range value {
			value[name] = plainField(value[name])
		}
	}
	return value
}
