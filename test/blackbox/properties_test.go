package blackbox

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// roundTrip publishes properties and returns them as they are delivered.
func roundTrip(t *testing.T, k kind, properties []byte) []byte {
	t.Helper()
	s, queue := open(t), connect(t).queue(k, "")
	s.call(1, &amqpwire.BasicConsume{Queue: queue, NoAck: true})
	s.write(s.message(1, queue, properties, nil))
	delivered, _ := s.delivery()
	return delivered
}

func TestEveryPropertyIsDelivered(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		ch := connect(t)
		queue := ch.queue(k, "")
		sent := amqp.Publishing{
			ContentType: "application/json", ContentEncoding: "identity", Headers: amqp.Table{"tenant": "北"},
			DeliveryMode: amqp.Persistent, Priority: 7, CorrelationId: "call-9", ReplyTo: "answers",
			Expiration: "3600000", MessageId: "order-1", Timestamp: time.Unix(1_800_000_000, 0),
			Type: "order.paid", UserId: brokerURI(t).Username, AppId: "shop", Body: []byte("{}"),
		}
		ch.publish("", queue, sent)
		d := ch.get(queue)
		equal(t, "message", amqp.Publishing{
			ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, Headers: d.Headers,
			DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
			Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
			Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}, sent)
	})
}

func TestHeadersKeepTheirWireTypes(t *testing.T) {
	// Each field is named for its type octet, in the order into which RabbitMQ sorts them.
	var headers fieldtable.Table
	for _, value := range []string{
		"A\x00\x00\x00\x05b\x01V" + "t\x00", "B\x80", "D\x03\x00\x00\x30\x39", "F\x00\x00\x00\x05\x01ku\x00\x01",
		"I\x80\x00\x00\x00", "S\x00\x00\x00\x02\xff\x00", "T\x00\x00\x00\x00\x6b\x49\xd2\x00", "V",
		"b\x80", "d\x40\x09\x21\xfb\x54\x44\x2d\x18", "f\xc0\x20\x00\x00", "i\x80\x00\x00\x01",
		"l\x00\x00\x00\x00\x00\x00\x00\x01", "s\x80\x00", "t\x01", "u\x80\x00", "x\x00\x00\x00\x01\xce",
	} {
		headers = append(headers, "\x01"+value[:1]+value...)
	}
	each(t, allKinds, func(t *testing.T, k kind) {
		equal(t, "properties", roundTrip(t, k, headerProperties(headers)), headerProperties(headers))
	})
}

func TestOddPropertiesPassUnchanged(t *testing.T) {
	each(t, map[string]string{
		"none":            "\x00\x00",
		"empty headers":   "\x20\x00\x00\x00\x00\x00",
		"delivery mode 0": "\x10\x00\x00",
		"delivery mode 3": "\x10\x00\x03",
		"not UTF-8":       "\x80\x00\x01\xff",
		"cluster id":      "\x00\x04\x01c",
	}, func(t *testing.T, properties string) {
		equal(t, "properties", string(roundTrip(t, durable, []byte(properties))), properties)
	})
}

func TestMalformedPropertiesAreRefused(t *testing.T) {
	each(t, map[string][]byte{
		"cut short":          []byte("\x80\x00\x05a"),
		"trailing octets":    []byte("\x00\x00x"),
		"unknown field type": headerProperties(fieldtable.Table("\x01a?")),
		"string past table":  headerProperties(fieldtable.Table("\x01aS\xff\xff\xff\xff")),
	}, func(t *testing.T, properties []byte) {
		onlyUsagi(t, "RabbitMQ's channel crashes, with 541")
		ch, s := connect(t), open(t)
		queue := ch.queue(durable, "")
		s.write(s.message(1, queue, properties, []byte("x")))
		s.expectCloseAmong(amqpwire.FrameError, amqpwire.SyntaxError)
		ch.expectQueue(queue, "")
	})
}

func nestedTable(depth int) (table fieldtable.Table) {
	for range depth - 1 {
		table = fieldtable.Table{}.With("in", fieldtable.Nested(table))
	}
	return table
}

func TestTablesNestToTheLimit(t *testing.T) {
	t.Parallel()
	properties := headerProperties(nestedTable(64))
	equal(t, "properties", roundTrip(t, durable, properties), properties)
}

func TestTablesNestedPastTheLimitAreRefused(t *testing.T) {
	arrays := fieldtable.Array()
	for range 63 {
		arrays = fieldtable.Array(arrays)
	}
	publish := func(headers fieldtable.Table) []byte {
		return amqpwire.AppendContentHeader(method(1, &amqpwire.BasicPublish{}), 1, 0, headerProperties(headers))
	}
	each(t, map[string][]byte{
		"headers":   publish(nestedTable(65)),
		"arrays":    publish(fieldtable.Table{}.With("in", arrays)),
		"arguments": method(1, &amqpwire.QueueDeclare{Exclusive: true, Arguments: nestedTable(65)}),
	}, func(t *testing.T, frames []byte) {
		onlyUsagi(t, "RabbitMQ has no limit on nesting")
		s := open(t)
		s.write(frames)
		s.expectCloseAmong(amqpwire.FrameError)
	})
}

func TestExpirationMustBeMilliseconds(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue := ch.queue(durable, "")
	for expiration := range strings.SplitSeq("soon|-1|1.5|10s| 1|315360000001|99999999999999999999999", "|") {
		refused := ch.unconfirmed()
		refused.publish("", queue, amqp.Publishing{Expiration: expiration})
		refused.expectRefusal(amqpwire.PreconditionFailed, "invalid expiration '"+expiration+"'*")
	}
	ch.publish("", queue, amqp.Publishing{Expiration: "315360000000", Body: []byte("decade")})
	ch.expectQueue(queue, "decade")
}

func TestUserIDCannotBeForged(t *testing.T) {
	t.Parallel()
	ch := connect(t)
	queue, forger := ch.queue(durable, ""), ch.unconfirmed()
	forger.publish("", queue, amqp.Publishing{UserId: "treasurer"})
	forger.expectRefusal(amqpwire.PreconditionFailed,
		"user_id property set to 'treasurer' but authenticated user was '"+brokerURI(t).Username+"'")
	ch.expectQueue(queue, "")
}
