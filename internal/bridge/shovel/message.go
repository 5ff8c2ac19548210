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

// actingHeaders are those on which a broker acts, each with the name that it gets where it must not.
var actingHeaders = map[string]string{
	"CC": "x-shovelled-cc", "BCC": "x-shovelled-bcc", "x-deliver-after": "x-shovelled-deliver-after", "x-deliver-at": "x-shovelled-deliver-at",
}

// A parcel is a delivery, as it was published.
type parcel struct {
	*amqpclient.Delivery
	// parsed is empty unless sound. RabbitMQ takes headers that nest deeper than we read, and those go on untouched.
	parsed  message.Properties
	sound   bool
	returns int64 // how often it has gone back to its queue, if that counts

	unkeepable bool // it could not be put in a queue here
	doubted    bool // it was on its way when the destination refused one
	badDelay   bool // the destination has refused its header for a delay, which meant nothing at the source
}

func newParcel(d *amqpclient.Delivery) *parcel {
	p := &parcel{Delivery: d}
	if d.Redelivered {
		if count, counted := message.Headers(d.Properties).Get(deliveryCount); counted && p.parsed.Parse(d.Properties) == nil {
			p.returns, _ = count.Int()
			d.Properties = message.WithoutHeader(d.Properties, deliveryCount)
		}
	}
	p.sound = p.parsed.Parse(d.Properties) == nil
	if !p.sound {
		p.parsed = message.Properties{}
	}
	return p
}

// A route is what a destination may turn a message away for.
type route struct{ exchange, key, user string }

func (r *runner) routeOf(p *parcel) route {
	to := &r.spec.Destination
	if to.Queue != "" {
		return route{"", to.Queue, string(p.parsed.UserID)}
	}
	return route{valueOr(to.Exchange, string(p.Exchange)), valueOr(to.Key, string(p.Key)), string(p.parsed.UserID)}
}

func valueOr(given *string, otherwise string) string {
	if given == nil {
		return otherwise
	}
	return *given
}

// A composer makes a parcel into what is published. Whatever it has no reason to change stays as it is, byte for byte.
type composer struct {
	*runner
	exchange, key []byte // nil for the message's own
	self          string // the user at the destination
	hop           fieldtable.Table
	fromUsagi     bool
	// carriesKeys says that any message may be read as a Kafka record at both ends, with its routing key as its key.
	carriesKeys bool
}

func (r *runner) newComposer(from *source, to *link) *composer {
	c := &composer{runner: r, self: to.uri.User, fromUsagi: from.isUsagi() && !from.kept, carriesKeys: from.stream && from.isUsagi() && to.isUsagi()}
	if to.uri.Local() {
		c.self = r.shovel.Definer.Name
	}
	end := r.spec.Destination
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
		"shovelled-by": r.crew.broker.ClusterName(), "shovel-type": "dynamic", "shovel-name": r.shovel.Name, "shovel-vhost": r.shovel.Vhost,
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

// compose leaves the parcel as it is.
func (c *composer) compose(p *parcel) message.Portable {
	m := p.Portable
	if c.exchange != nil {
		m.Exchange = c.exchange
	}
	if c.key != nil {
		m.Key = c.key
	}
	if !p.sound {
		return m
	}
	parsed := p.parsed
	if len(c.spec.Properties) > 0 {
		m.Properties = impose(m.Properties, c.spec.Properties)
		_ = parsed.Parse(m.Properties) // they have just been encoded
	}
	headers, edited := c.headersOf(p)
	if c.hidesUsers && parsed.UserID != nil && string(parsed.UserID) != c.self {
		headers, edited = headers.With(userHeader, fieldtable.Text(string(parsed.UserID))), true
		m.Properties = impose(m.Properties, fieldtable.Table{}.With("user_id", fieldtable.Text("")))
	}
	if string(parsed.ReplyTo) == broker.ReplyQueue { // which only a channel that waits for replies may give
		headers, edited = headers.With(replyHeader, fieldtable.Text(broker.ReplyQueue)), true
		m.Properties = impose(m.Properties, fieldtable.Table{}.With("reply_to", fieldtable.Text("")))
	}
	if edited {
		m.Properties = message.WithHeaders(m.Properties, headers)
	}
	return m
}

func (c *composer) headersOf(p *parcel) (headers fieldtable.Table, edited bool) {
	headers = p.parsed.Headers
	isRecord := kafkabatch.IsRecord(headers)
	for name := range headers.All() {
		edited = edited || c.mustNotAct(name, p, isRecord)
	}
	if edited {
		headers = c.disarm(p, isRecord)
	}
	if c.key != nil && (isRecord || c.carriesKeys) {
		headers, edited = kafkabatch.WithKey(headers, p.Key), true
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

// mustNotAct is true of a header that has had its effect at the source, or was never meant to have one. A CC would take a
// message past the key that it is given, even back to where it came from, and so without end.
func (c *composer) mustNotAct(name []byte, p *parcel, isRecord bool) bool {
	switch string(name) {
	case "CC":
		return isRecord || c.key != nil
	case "BCC":
		return isRecord
	case "x-deliver-after":
		return isRecord || c.fromUsagi || p.badDelay
	case "x-deliver-at":
		return isRecord || p.badDelay
	}
	return false
}

func (c *composer) disarm(p *parcel, isRecord bool) (headers fieldtable.Table) {
	for name, value := range p.parsed.Headers.All() {
		switch {
		case !c.mustNotAct(name, p, isRecord):
			headers = headers.Append(name, value)
		case isRecord:
			headers = kafkabatch.AppendWrapped(headers, name, value)
		default:
			headers = headers.Append([]byte(actingHeaders[string(name)]), value)
		}
	}
	return headers
}

// impose replaces some properties, by their names. An empty text takes one away.
func impose(raw []byte, properties fieldtable.Table) []byte {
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
