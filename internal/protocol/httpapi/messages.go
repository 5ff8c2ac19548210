package httpapi

import (
	"bytes"
	"encoding/base64"
	"math"
	"unicode/utf8"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A get ends early, with the rest left in the queue, once it has taken this much.
const (
	maxFetched      = 10_000
	maxFetchedBytes = 64 << 20
)

func publish(r *request) (any, error) {
	x, found := r.exchange()
	if !found {
		return nil, refusal.New(refusal.NotFound, "exchange_not_found")
	}
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("routing_key", "properties", "payload", "payload_encoding")
	key, properties := readEnvelope(body)
	m := message.Message{Exchange: []byte(x.Name), Key: []byte(key), Properties: properties, Body: []byte(body.Text("payload"))}
	switch body.Text("payload_encoding") {
	case "string":
	case "base64":
		m.Body, err = base64.StdEncoding.AppendDecode(nil, m.Body)
		if err != nil {
			body.Fail("payload", "is not base64: %v", err)
		}
	default:
		body.Fail("payload_encoding", "must be string or base64")
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	var outcome apitypes.Publication
	err = r.asClient(func(c *broker.Client) (err error) {
		outcome, err = session.Send(r.broker, c, &m)
		return asChannelError(err)
	})
	return outcome, err
}

// readEnvelope returns a message's routing key, and its properties in AMQP's encoding.
func readEnvelope(body *definitions.Entry) (key string, properties []byte) {
	key = body.Text("routing_key")
	if len(key) > math.MaxUint8 {
		body.Fail("routing_key", "is longer than 255 bytes")
	}
	properties, err := message.FromNamed(body.Table("properties"))
	if err != nil {
		body.Fail("properties", "are invalid: %v", err)
	} else if len(properties) > maxProperties {
		body.Fail("properties", "take more than %d bytes", maxProperties)
	}
	return key, properties
}

// maxProperties is what fits in a content header at the usual frame size, so that a consumer can
// be sent it.
const maxProperties = 128<<10 - 20

// asChannelError words a refused publish as RabbitMQ does, which sends it over a channel.
func asChannelError(err error) error {
	switch {
	case refusal.Is(err, refusal.Denied):
		return badRequest("403 ACCESS_REFUSED - %v", err)
	case refusal.Is(err, refusal.Precondition):
		return badRequest("406 PRECONDITION_FAILED - %v", err)
	}
	return err
}

// ackModes requeue without raising a message's delivery count, since whoever requeues here has only looked at it.
var ackModes = map[string]shard.Outcome{
	"ack_requeue_true": shard.Released, "ack_requeue_false": shard.Acked,
	"reject_requeue_true": shard.Released, "reject_requeue_false": shard.Rejected,
}

// fetched is a copy of a delivery.
type fetched struct {
	route, properties, payload []byte
	size, remaining, earlier   int
	redelivered, asText        bool
}

func (f *fetched) describe() object {
	described := object{
		"exchange": string(f.route[1 : 1+int(f.route[0])]), "routing_key": string(f.route[2+int(f.route[0]):]),
		"properties": f.namedProperties(), "redelivered": f.redelivered, "message_count": f.remaining,
		"payload_bytes": f.size, "payload": longBinary(f.payload), "payload_encoding": "base64",
	}
	if f.asText {
		described["payload"], described["payload_encoding"] = longText(f.payload), "string"
	}
	return described
}

func (f *fetched) namedProperties() fieldtable.Table {
	named := message.Named(f.properties)
	if f.earlier == 0 {
		return named
	}
	headers, _ := named.Get("headers")
	return named.With("headers", fieldtable.Nested(fieldtable.Table(headers.Data).With("x-delivery-count", fieldtable.Int64(int64(f.earlier)))))
}

func getMessages(r *request) (any, error) {
	q := r.queue()
	if q == nil {
		return nil, refusal.New(refusal.NotFound, "queue_not_found")
	}
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("count", "ackmode", "encoding")
	count, encoding, truncate := body.Int("count"), body.Text("encoding"), int64(math.MaxInt64)
	if body.Has("truncate") {
		truncate = body.Int("truncate")
	}
	outcome, known := ackModes[body.Text("ackmode")]
	switch {
	case !known:
		body.Fail("ackmode", "must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case encoding != "auto" && encoding != "base64":
		body.Fail("encoding", "must be auto or base64")
	case count < 0:
		body.Fail("count", "must not be negative")
	case truncate < 0:
		body.Fail("truncate", "must not be negative")
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	var taken []*fetched
	var weight int
	err = r.asClient(func(c *broker.Client) error {
		if err := c.CheckRead(q.Name); err != nil || count == 0 {
			return err
		}
		if err := r.reserveForMessages(q, 1, truncate); err != nil { // after the first it can end early
			return err
		}
		return c.Fetch(q.Name, outcome, func(d *shard.Delivery, remaining int) bool {
			payload := d.Body[:min(int64(len(d.Body)), truncate)]
			taken = append(taken, &fetched{
				route: bytes.Clone(d.Route), properties: bytes.Clone(d.Properties), payload: bytes.Clone(payload),
				size: len(d.Body), remaining: remaining, earlier: d.Earlier, redelivered: d.Redelivered,
			})
			weight += len(d.Properties) + len(payload)
			return int64(len(taken)) < min(count, maxFetched) && weight < maxFetchedBytes && r.canHold(weight)
		})
	})
	r.resizeReservation(weight)
	for _, f := range taken {
		f.asText = encoding == "auto" && utf8.Valid(f.payload)
	}
	return lazyList{len(taken), func(i int) any { return taken[i].describe() }}, refusal.Naming("basic.get", err)
}
