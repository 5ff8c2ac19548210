package kafkabatch

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// These headers carry the parts of a Kafka record that an AMQP message has no place for. A consumer that asks for exact
// records gets them all, so a message that it publishes to a stream unchanged is the same record to Kafka's clients. Other
// consumers get only the key header, and only if the key cannot be a routing key.
const (
	// keyHeader has a key that is not the routing key, or is void for a null one.
	keyHeader = message.KafkaKey
	// timeHeader has the timestamp in milliseconds. Every record that is read exactly has it.
	timeHeader = "x-kafka-timestamp"
	// appendTimeHeader is true if the broker gave a message from AMQP that timestamp, for a topic with LogAppendTime.
	appendTimeHeader = "x-kafka-log-append-time"
	// nullHeader is true if the value is null. A publisher may give that as text.
	nullHeader = "x-kafka-null-value"
	// wrappedHeader stands in the place of one that cannot go by its own name. It is an array of that name and the value.
	wrappedHeader = "x-kafka-header"
	// omittedHeader counts the headers, a key among them, that did not fit in a frame.
	omittedHeader = "x-kafka-headers-omitted"
	ownPrefix     = "x-kafka-"

	// offsetHeader is set by the stream that delivers a message.
	offsetHeader = "x-stream-offset"

	maxHeaders = 120 << 10
)

// IsRecord says whether a message with these headers was converted from a Kafka record.
func IsRecord(headers fieldtable.Table) bool {
	_, found := headers.Get(timeHeader)
	return found
}

// IsCut says whether some of a record's headers were left out because they did not fit an AMQP frame.
func IsCut(headers fieldtable.Table) bool {
	_, found := headers.Get(omittedHeader)
	return found
}

// WithKey saves routingKey in the headers as the message's Kafka key, for a message whose routing key is about to change.
func WithKey(headers fieldtable.Table, routingKey []byte) fieldtable.Table {
	if _, found := headers.Get(keyHeader); found {
		return headers
	}
	if len(routingKey) == 0 {
		routingKey = nil
	}
	return headers.With(keyHeader, valueOf(routingKey))
}

// AppendWrapped adds a header in a form that means nothing over AMQP, and is that header to Kafka's clients.
func AppendWrapped(headers fieldtable.Table, name []byte, value fieldtable.Value) fieldtable.Table {
	return headers.Append([]byte(wrappedHeader), fieldtable.Array(valueOf(name), value))
}

// appendAsFields adds a record's headers to a table, and returns the routing key for its message. With exact it also adds
// the headers from which the record can be rebuilt.
func (r *record) appendAsFields(table fieldtable.Table, exact bool) (_ fieldtable.Table, routingKey []byte) {
	var omitted int64
	fits := func(size int) bool {
		fits := len(table)+size <= maxHeaders
		if !fits {
			omitted++
		}
		return fits
	}
	if r.key == nil || (len(r.key) > 0 || !exact) && len(r.key) <= math.MaxUint8 && utf8.Valid(r.key) {
		routingKey = r.key
	} else if fits(len(r.key)) {
		table = table.Append([]byte(keyHeader), valueOf(r.key))
	}
	for fields := (kbin.Reader{Src: r.headers}); len(fields.Src) > 0; {
		switch name, data := fields.VarintBytes(), fields.VarintBytes(); {
		case !fits(len(name) + len(data)):
		case exact && (len(name) > math.MaxUint8 || string(name) == offsetHeader || bytes.HasPrefix(name, []byte(ownPrefix))):
			table = AppendWrapped(table, name, valueOf(data))
		case len(name) > math.MaxUint8:
			omitted++
		default:
			table = table.Append(name, valueOf(data))
		}
	}
	if omitted > 0 {
		table = table.Append([]byte(omittedHeader), fieldtable.Int64(omitted))
	}
	if !exact {
		return table, routingKey
	}
	if r.value == nil {
		table = table.Append([]byte(nullHeader), fieldtable.Bool(true))
	}
	var millis [8]byte
	be.PutUint64(millis[:], uint64(r.time))
	return table.Append([]byte(timeHeader), fieldtable.Value{Type: fieldtable.TypeInt64, Data: millis[:]}), routingKey
}

// takeFields undoes appendAsFields, for a record whose key and value came from a message. It encodes the record's headers in
// buf.
func (r *record) takeFields(table fieldtable.Table, buf []byte) {
	for name, value := range table.All() {
		_, isNumber := value.Int()
		switch flag, _ := value.Bool(); {
		case string(name) == keyHeader:
			r.key = bytesOf(value)
		case string(name) == nullHeader && (flag || value.Type == fieldtable.TypeText && string(value.Data) == "true") && len(r.value) == 0:
			r.value = nil
		case string(name) == appendTimeHeader && flag:
			r.appendTime = true
		case string(name) == timeHeader && isNumber, string(name) == offsetHeader:
		default:
			if string(name) == wrappedHeader {
				name, value = unwrap(name, value)
			}
			buf = kbin.AppendVarintBytes(kbin.AppendVarintBytes(buf, name), bytesOf(value))
			r.headerCount++
		}
	}
	r.headers = buf
}

// unwrap undoes AppendWrapped, and returns any other header unchanged.
func unwrap(name []byte, value fieldtable.Value) ([]byte, fieldtable.Value) {
	items := slices.Collect(value.Items())
	if len(items) != 2 || items[0].IsVoid() {
		return name, value
	}
	return bytesOf(items[0]), items[1]
}

// valueOf picks a field type for the value of a Kafka header, which is untyped bytes.
func valueOf(data []byte) fieldtable.Value {
	switch {
	case data == nil:
		return fieldtable.Value{Type: fieldtable.TypeVoid}
	case utf8.Valid(data):
		return fieldtable.Value{Type: fieldtable.TypeText, Data: data}
	}
	return fieldtable.Value{Type: fieldtable.TypeBytes, Data: data}
}

// bytesOf converts a field of any type to the value of a Kafka header.
func bytesOf(value fieldtable.Value) []byte {
	switch value.Type {
	case fieldtable.TypeText, fieldtable.TypeBytes:
		return value.Data
	case fieldtable.TypeVoid:
		return nil
	}
	text, _ := value.MarshalJSON() // every value has a form in JSON
	return text
}
