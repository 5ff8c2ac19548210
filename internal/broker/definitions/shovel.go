package definitions

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// StreamOffset is the argument that says where a stream's consumer starts, and the header that says where it is.
const StreamOffset = "x-stream-offset"

// The values of a Shovel's DeleteAfter that are not a number of messages.
const (
	Never       = -1
	QueueLength = -2
)

const (
	defaultPrefetch = 1000
	maxDelay        = 24 * time.Hour
	maxURIs         = 64
)

// A Shovel is the value of a parameter of the ShovelComponent.
type Shovel struct {
	Source, Destination End

	Prefetch     int
	ConsumerArgs fieldtable.Table
	DeleteAfter  int64

	// Properties replace those of each message. They are named as in the HTTP API.
	Properties                      fieldtable.Table
	ForwardHeaders, TimestampHeader bool
	// DropUnroutable is set by the ack modes on-publish and no-ack, and is their only effect.
	DropUnroutable bool
	// ReconnectDelay is the first wait after a failure. Zero means that the shovel never reconnects.
	ReconnectDelay time.Duration
}

// An End is a shovel's source or its destination.
type End struct {
	// Prefix begins the names of its fields.
	Prefix   string
	Protocol string
	URIs     []URI
	// Exchange and Key are nil unless they are given. A source has a Queue, a Topic or an Exchange.
	Queue, Topic  string
	Exchange, Key *string
	QueueArgs     fieldtable.Table
	Predeclared   bool
}

// Fields lists what the end reads or writes, by the names of its fields.
func (end End) Fields() map[string]string {
	fields := map[string]string{}
	if end.Queue != "" {
		fields[end.Prefix+"queue"] = end.Queue
	}
	if end.Topic != "" {
		fields[end.Prefix+"topic"] = end.Topic
	}
	if end.Exchange != nil {
		fields[end.Prefix+"exchange"] = *end.Exchange
	}
	if end.Key != nil {
		fields[end.Prefix+"exchange-key"] = *end.Key
	}
	return fields
}

// Ends returns the source and the destination.
func (s Shovel) Ends() []End { return []End{s.Source, s.Destination} }

// UsesKey reports whether one of its URIs presents a key from the node's files.
func (s Shovel) UsesKey() bool {
	return slices.ContainsFunc(slices.Concat(s.Source.URIs, s.Destination.URIs), URI.UsesKey)
}

// ParseShovel reads the Value of a catalog.Shovel.
func ParseShovel(value string) (Shovel, error) {
	e, err := parseText([]byte(value))
	if err != nil {
		return Shovel{}, err
	}
	s := e.shovel()
	return s, e.Err()
}

// MaskShovel returns the Value of a catalog.Shovel with xxxxx for each password.
func MaskShovel(value string) string {
	e, err := parseText([]byte(value))
	if err != nil {
		return "{}"
	}
	for _, name := range []string{"src-uri", "dest-uri"} {
		var masked []string
		for _, uri := range e.uris(name) {
			masked = append(masked, uri.masked)
		}
		if len(masked) == 1 && e.fields[name][0] == '"' {
			e.fields[name], _ = json.Marshal(masked[0])
		} else {
			e.fields[name], _ = json.Marshal(masked)
		}
	}
	text, _ := json.Marshal(e.fields) // which cannot fail for strings and for what was JSON before
	return string(text)
}

// shovelFields are all that a shovel can have. Those that begin with internal mark RabbitMQ's own, and have no effect.
var shovelFields = strings.Fields(`src-uri src-protocol src-queue src-queue-args src-predeclared src-exchange src-exchange-key
	src-consumer-args src-prefetch-count src-delete-after dest-uri dest-protocol dest-queue dest-queue-args dest-predeclared dest-exchange
	dest-exchange-key dest-publish-properties dest-add-forward-headers dest-add-timestamp-header ack-mode reconnect-delay
	src-topic dest-topic prefetch-count delete-after publish-properties add-forward-headers add-timestamp-header internal internal_owner`)

func (e *Entry) shovel() Shovel {
	// The protocols come first, since AMQP 1.0 is the reason for fields that are unknown here.
	source, destination := e.protocol("src-protocol"), e.protocol("dest-protocol")
	e.Only(shovelFields...)
	s := Shovel{
		Source: e.end("src-", source), Destination: e.end("dest-", destination),
		Prefetch: e.prefetch(e.spelling("src-", "prefetch-count")), ConsumerArgs: e.consumerArgs("src-consumer-args"),
		DeleteAfter: e.deleteAfter(e.spelling("src-", "delete-after")), Properties: e.properties(e.spelling("dest-", "publish-properties")),
		ForwardHeaders:  e.Flag(e.spelling("dest-", "add-forward-headers"), false),
		TimestampHeader: e.Flag(e.spelling("dest-", "add-timestamp-header"), false),
		DropUnroutable:  e.choice("ack-mode", "on-confirm", "on-publish", "no-ack") != "on-confirm",
		ReconnectDelay:  e.delay("reconnect-delay"),
	}
	switch from := s.Source; {
	case from.Topic != "":
		e.completeTopicShovel(&s)
	case s.Destination.Topic != "":
		e.Fail("dest-topic", "needs src-topic. To let keys choose the partitions, give the topic as dest-exchange")
	case from.Queue == "" && from.Exchange == nil:
		e.Fail("src-queue", "or src-exchange must be given, or else src-topic")
	case from.Queue == "" && *from.Exchange == "":
		e.Fail("src-exchange", "is empty, but nothing can be bound to the default exchange")
	}
	return s
}

// completeTopicShovel checks what goes with src-topic, and fills in the defaults that differ from those for a stream.
func (e *Entry) completeTopicShovel(s *Shovel) {
	for _, name := range []string{"src-queue", "src-exchange", "src-exchange-key", "src-queue-args", "dest-queue", "dest-exchange", "dest-exchange-key"} {
		if e.Has(name) {
			e.Fail(name, "does not go with src-topic, which is copied to dest-topic")
		}
	}
	s.Destination.Topic, s.DropUnroutable = cmp.Or(s.Destination.Topic, s.Source.Topic), false
	if _, given := s.ConsumerArgs.Get(StreamOffset); !given {
		s.ConsumerArgs = s.ConsumerArgs.With(StreamOffset, fieldtable.Text("first"))
	}
	isSource := func(to URI) bool {
		return slices.ContainsFunc(s.Source.URIs, func(from URI) bool { return from.Address == to.Address && from.Vhost == to.Vhost })
	}
	if s.Destination.Topic == s.Source.Topic && slices.ContainsFunc(s.Destination.URIs, isSource) {
		e.Fail("dest-topic", "is the source itself, which would grow without end: give another name, or another dest-uri")
	}
}

// sources returns the Sources of a catalog.Shovel. A stream's first offset is part of them, so that changing it makes the
// shovel start from there.
func (s Shovel) sources() (names []string) {
	start, _ := s.ConsumerArgs.Get(StreamOffset)
	for _, uri := range s.Source.URIs {
		names = append(names, fmt.Sprintf("%q %q %q %x", uri.Address, uri.Vhost, s.Source.Fields(), start.Data))
	}
	return names
}

// spelling returns the name under which the entry has a field that had no prefix before RabbitMQ 3.7.
func (e *Entry) spelling(prefix, name string) string {
	if e.Has(name) && !e.Has(prefix+name) {
		return name
	}
	return prefix + name
}

// choice reads one of the choices. The first is the default.
func (e *Entry) choice(name string, choices ...string) string {
	if !e.Has(name) {
		return choices[0]
	}
	text := e.Text(name)
	if !slices.Contains(choices, text) {
		e.Fail(name, "must be one of %s", strings.Join(choices, ", "))
	}
	return text
}

func (e *Entry) protocol(name string) string {
	if e.Text(name) == "amqp10" {
		e.Fail(name, "is amqp10, but usagi does not speak AMQP 1.0: use amqp091")
	}
	return e.choice(name, "amqp091", "local")
}

func (e *Entry) end(prefix, protocol string) End {
	end := End{
		Prefix: prefix, Protocol: protocol, URIs: e.uris(prefix + "uri"), Exchange: e.shortText(prefix + "exchange"),
		Key: e.shortText(prefix + "exchange-key"), QueueArgs: e.Table(prefix + "queue-args"), Predeclared: e.Flag(prefix+"predeclared", false),
	}
	if name := e.shortText(prefix + "queue"); name != nil {
		end.Queue = *name
		switch {
		case end.Queue == "":
			e.Fail(prefix+"queue", "is empty")
		case end.Exchange != nil:
			e.Fail(prefix+"queue", "and %sexchange are both given: leave one out", prefix)
		}
	}
	if name := e.shortText(prefix + "topic"); name != nil {
		end.Topic = *name
		if end.Topic == "" {
			e.Fail(prefix+"topic", "is empty")
		}
	}
	arguments := end.QueueArgs
	if e.Has("src-topic") { // they are those of its partitions
		arguments = arguments.With("x-queue-type", fieldtable.Text(catalog.Stream))
	}
	for i, uri := range end.URIs {
		if protocol == "local" {
			end.URIs[i] = URI{Vhost: uri.Vhost, shown: uri.shown}
		}
		if err := catalog.CheckQueueArguments(uri.Vhost, cmp.Or(end.Queue, end.Topic), arguments); err != nil {
			e.Fail(prefix+"queue-args", "is invalid: %v", err)
		}
	}
	return end
}

func (e *Entry) shortText(name string) *string {
	if !e.Has(name) {
		return nil
	}
	text := e.Text(name)
	if len(text) > math.MaxUint8 {
		e.Fail(name, "is %d bytes long, and the limit is 255", len(text))
	}
	return &text
}

func (e *Entry) uris(name string) (uris []URI) {
	var texts []string
	e.Require(name)
	if e.Has(name) && e.fields[name][0] == '"' {
		texts = []string{e.Text(name)}
	} else {
		e.decode(name, &texts, "a URI, or a list of them")
	}
	if len(texts) == 0 || len(texts) > maxURIs {
		e.Fail(name, "must have from 1 to %d URIs", maxURIs)
		return nil
	}
	for _, text := range texts {
		uri, err := parseURI(text)
		if err != nil {
			e.Fail(name, "%v", err)
			return nil
		}
		uris = append(uris, uri)
	}
	return uris
}

func (e *Entry) between(name string, least, most int64) int64 {
	n := e.Int(name)
	if n < least || n > most {
		e.Fail(name, "must be from %d to %d", least, most)
	}
	return n
}

// prefetch reads zero, which means no limit, as the highest count that AMQP has.
func (e *Entry) prefetch(name string) int {
	switch n := e.between(name, 0, math.MaxUint16); {
	case !e.Has(name):
		return defaultPrefetch
	case n == 0:
		return math.MaxUint16
	default:
		return int(n)
	}
}

func (e *Entry) deleteAfter(name string) int64 {
	text := e.unquoted(name)
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case !e.Has(name) || text == "never":
	case text == "queue-length":
		return QueueLength
	case err == nil && n >= 0:
		return n
	default:
		e.Fail(name, "must be never, queue-length or a number of messages")
	}
	return Never
}

func (e *Entry) delay(name string) time.Duration {
	if !e.Has(name) {
		return time.Second
	}
	seconds, err := strconv.ParseFloat(e.unquoted(name), 64)
	if valid := err == nil && seconds >= 0 && seconds <= maxDelay.Seconds(); !valid {
		e.Fail(name, "must be a number of seconds, from 0 to %.0f", maxDelay.Seconds())
	}
	return time.Duration(math.Ceil(seconds*1000)) * time.Millisecond
}

func (e *Entry) consumerArgs(name string) fieldtable.Table {
	arguments := e.Table(name)
	if start, given := arguments.Get(StreamOffset); given {
		_, isOffset := start.Int()
		text, _ := start.Text()
		interval, _ := backlog.ParseInterval(string(text))
		if !isOffset && interval <= 0 && !slices.Contains([]string{"first", "last", "next"}, string(text)) {
			e.Fail(name+"."+StreamOffset, "must be first, last, next, an offset or an interval such as 1h")
		}
	}
	return arguments
}

// numberProperties has the highest value of each. The textProperties are short strings.
var (
	numberProperties = map[string]int64{"delivery_mode": 2, "priority": math.MaxUint8, "timestamp": math.MaxInt64}
	textProperties   = strings.Fields("content_type content_encoding correlation_id reply_to expiration message_id type user_id app_id")
)

func (e *Entry) properties(name string) (properties fieldtable.Table) {
	inner, numbers := e.Entry(name), slices.Sorted(maps.Keys(numberProperties))
	inner.Only(slices.Concat(textProperties, numbers)...)
	for _, name := range textProperties {
		if text := inner.shortText(name); text != nil {
			properties = properties.With(name, fieldtable.Text(*text))
		}
	}
	for _, name := range numbers {
		if inner.Has(name) {
			properties = properties.With(name, fieldtable.Int64(inner.between(name, 0, numberProperties[name])))
		}
	}
	if _, err := strconv.ParseUint(inner.Text("expiration"), 10, 63); err != nil && inner.Text("expiration") != "" {
		inner.Fail("expiration", "must be a number of milliseconds, in quotes")
	}
	return properties
}
