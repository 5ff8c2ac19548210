package shovel

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// The headers that a shovel may add. The first two are RabbitMQ's.
const (
	trailHeader     = "x-shovelled"
	timestampHeader = "x-shovelled-timestamp"
	userHeader      = "x-shovelled-user-id"
	replyHeader     = "x-shovelled-reply-to"
)

// deliveryCount is what a quorum queue adds to a message that it delivers again.
const deliveryCount = "x-delivery-count"

// actingHeaders are those on which a broker acts, each with the name that it gets where it must have no effect.
var actingHeaders = map[string]string{
	"CC": "x-shovelled-cc", "BCC": "x-shovelled-bcc", "x-deliver-after": "x-shovelled-deliver-after", "x-deliver-at": "x-shovelled-deliver-at",
}

// A heldMessage is a delivery from the source, with its properties as they were published.
type heldMessage struct {
	*amqpclient.Delivery
	// parsed is empty unless parsedOK. RabbitMQ takes headers that nest deeper than we read, and those are forwarded
	// untouched.
	parsed   message.Properties
	parsedOK bool
	returns  int64 // how often it has been requeued, if its queue counts that
	// partition is the one that it is from, if the source is a topic. hasOffset says that its Offset is known.
	partition int
	hasOffset bool

	spoolFailed bool // an attempt to spool it has failed
	suspect     bool // it was in flight when the destination refused one
	badDelay    bool // the destination has refused its header for a delay, which meant nothing at the source
}

func newHeldMessage(d *amqpclient.Delivery) *heldMessage {
	msg := &heldMessage{Delivery: d}
	if d.Redelivered {
		if count, counted := message.Headers(d.Properties).Get(deliveryCount); counted && msg.parsed.Parse(d.Properties) == nil {
			msg.returns, _ = count.Int()
			d.Properties = message.WithoutHeader(d.Properties, deliveryCount)
		}
	}
	msg.parsedOK = msg.parsed.Parse(d.Properties) == nil
	if !msg.parsedOK {
		msg.parsed = message.Properties{}
	}
	return msg
}

// A route is what a destination may refuse a message for.
type route struct{ exchange, key, user string }

func (r *runner) routeOf(msg *heldMessage) route {
	to := &r.spec.Destination
	if to.Queue != "" || to.Topic != "" {
		return route{to.Topic, to.Queue, string(msg.parsed.UserID)}
	}
	return route{valueOr(to.Exchange, string(msg.Exchange)), valueOr(to.Key, string(msg.Key)), string(msg.parsed.UserID)}
}

func valueOr(given *string, otherwise string) string {
	if given == nil {
		return otherwise
	}
	return *given
}

// A composer turns a held message into what is published. Whatever it has no reason to change stays as it is, byte for
// byte.
type composer struct {
	*runner
	exchange, key []byte // nil for the message's own
	self          string // the user at the destination
	hop           fieldtable.Table
	fromUsagi     bool
	// carriesKeys says that any message may be read as a Kafka record at both ends, with its routing key as its key.
	carriesKeys bool
	// choosesPartition says that each message goes to the partition that has the number of its own.
	choosesPartition bool
	scratch          []byte
}

func (r *runner) newComposer(from *source, to *destination) *composer {
	c := &composer{runner: r, self: to.uri.User, fromUsagi: from.isUsagi() && !from.fromSpool, carriesKeys: from.stream && from.isUsagi() && to.isUsagi()}
	if to.uri.Local() {
		c.self = r.shovel.Definer.Name
	}
	end := r.spec.Destination
	if end.Topic != "" && to.plain {
		end.Queue = end.Topic
	} else if end.Topic != "" {
		end.Exchange, c.choosesPartition = &end.Topic, true
	}
	if end.Queue != "" {
		end.Exchange, end.Key = new(""), &end.Queue
	}
	if end.Exchange != nil {
		c.exchange = []byte(*end.Exchange)
	}
	if end.Key != nil {
		c.key = []byte(*end.Key)
	}
	hop := map[string]string{
		"shovelled-by": r.supervisor.broker.ClusterName(), "shovel-type": "dynamic", "shovel-name": r.shovel.Name, "shovel-vhost": r.shovel.Vhost,
		"src-uri": from.uri.String(), "dest-uri": to.uri.String(),
	}
	for _, end := range r.spec.Ends() {
		maps.Copy(hop, end.Fields())
	}
	for _, name := range slices.Sorted(maps.Keys(hop)) {
		c.hop = c.hop.With(name, fieldtable.Text(hop[name]))
	}
	return c
}

// compose does not modify the held message, which may be sent again. The result is valid until the next call.
func (c *composer) compose(msg *heldMessage) message.Portable {
	m := c.edit(msg)
	if c.choosesPartition {
		c.scratch = message.AppendWithNumber(c.scratch[:0], m.Properties, message.KafkaPartition, int64(msg.partition))
		m.Properties = c.scratch
	}
	return m
}

func (c *composer) edit(msg *heldMessage) message.Portable {
	m := msg.Portable
	if c.exchange != nil {
		m.Exchange = c.exchange
	}
	if c.key != nil {
		m.Key = c.key
	}
	if !msg.parsedOK {
		return m
	}
	parsed := msg.parsed
	if len(c.spec.Properties) > 0 {
		m.Properties = overrideProperties(m.Properties, c.spec.Properties)
		_ = parsed.Parse(m.Properties) // they have just been encoded
	}
	headers, edited := c.headersOf(msg)
	if c.hidesUsers && parsed.UserID != nil && string(parsed.UserID) != c.self {
		headers, edited = headers.With(userHeader, fieldtable.Text(string(parsed.UserID))), true
		m.Properties = overrideProperties(m.Properties, fieldtable.Table{}.With("user_id", fieldtable.Text("")))
	}
	if string(parsed.ReplyTo) == broker.ReplyQueue { // which only a channel that waits for replies may use
		headers, edited = headers.With(replyHeader, fieldtable.Text(broker.ReplyQueue)), true
		m.Properties = overrideProperties(m.Properties, fieldtable.Table{}.With("reply_to", fieldtable.Text("")))
	}
	if edited {
		m.Properties = message.WithHeaders(m.Properties, headers)
	}
	return m
}

func (c *composer) headersOf(msg *heldMessage) (headers fieldtable.Table, edited bool) {
	headers = msg.parsed.Headers
	isRecord := c.copiesTopic() || kafkabatch.IsRecord(headers)
	for name := range headers.All() {
		edited = edited || c.mustNeutralize(name, msg, isRecord)
	}
	if edited {
		headers = c.neutralizeHeaders(msg, isRecord)
	}
	if c.key != nil && (isRecord || c.carriesKeys) {
		headers, edited = kafkabatch.WithKey(headers, msg.Key), true
	}
	if c.spec.ForwardHeaders {
		trail := fieldtable.Array(fieldtable.Nested(c.hop))
		if earlier, _ := headers.Get(trailHeader); earlier.Type == fieldtable.TypeArray {
			trail.Data = append(trail.Data, earlier.Data...)
		}
		headers, edited = headers.With(trailHeader, trail), true
	}
	if c.spec.TimestampHeader {
		headers, edited = headers.With(timestampHeader, fieldtable.Int64(time.Now().Unix())), true
	}
	return headers, edited
}

// mustNeutralize is true of a header that has had its effect at the source, or was never meant to have one. A CC would take a
// message past the key that the shovel sets, even back to where it came from, and so without end.
func (c *composer) mustNeutralize(name []byte, msg *heldMessage, isRecord bool) bool {
	switch string(name) {
	case "CC":
		return isRecord || c.key != nil
	case "BCC":
		return isRecord
	case message.KafkaPartition: // which a message keeps if it has come by way of another exchange
		return c.choosesPartition
	case "x-deliver-after":
		return isRecord || c.fromUsagi || msg.badDelay
	case "x-deliver-at":
		return isRecord || msg.badDelay
	}
	return false
}

func (c *composer) neutralizeHeaders(msg *heldMessage, isRecord bool) (headers fieldtable.Table) {
	for name, value := range msg.parsed.Headers.All() {
		switch {
		case !c.mustNeutralize(name, msg, isRecord):
			headers = headers.Append(name, value)
		case isRecord:
			headers = kafkabatch.AppendWrapped(headers, name, value)
		default:
			headers = headers.Append([]byte(actingHeaders[string(name)]), value)
		}
	}
	return headers
}

// overrideProperties replaces some properties, by their names. An empty text removes one.
func overrideProperties(raw []byte, properties fieldtable.Table) []byte {
	named := message.Named(raw)
	for name, value := range properties.All() {
		if len(value.Data) == 0 {
			value = fieldtable.Value{Type: fieldtable.TypeVoid}
		}
		named = named.With(string(name), value)
	}
	raw, _ = message.FromNamed(named) // the definition has been checked
	return raw
}
