package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Raw properties are a big-endian u16 of flags, then a value for each flag that is set, from the
// highest bit down. A property is numbered by the count of bits above its own.
const (
	contentType = iota
	contentEncoding
	headers
	deliveryMode
	priority
	correlationID
	replyTo
	expiration
	messageID
	timestamp
	messageType
	userID
	appID
	clusterID
	propertyCount

	flagsSize    = 2
	firstFlag    = 1 << 15
	unknownFlags = firstFlag>>(propertyCount-1) - 1

	persistentMode = 2
)

// layouts says how each property is encoded: behind a length of prefix bytes, or in width bytes.
var layouts = [propertyCount]struct {
	name          string
	prefix, width int
}{
	contentType:     {name: "content-type", prefix: 1},
	contentEncoding: {name: "content-encoding", prefix: 1},
	headers:         {name: "headers", prefix: 4},
	deliveryMode:    {name: "delivery-mode", width: 1},
	priority:        {name: "priority", width: 1},
	correlationID:   {name: "correlation-id", prefix: 1},
	replyTo:         {name: "reply-to", prefix: 1},
	expiration:      {name: "expiration", prefix: 1},
	messageID:       {name: "message-id", prefix: 1},
	timestamp:       {name: "timestamp", width: 8},
	messageType:     {name: "type", prefix: 1},
	userID:          {name: "user-id", prefix: 1},
	appID:           {name: "app-id", prefix: 1},
	clusterID:       {name: "cluster-id", prefix: 1},
}

var errNoFlags = errors.New("properties end before their flags")

// Properties are the few basic properties on which the broker acts. A slice is nil if its property
// is absent, and not nil if it is present but empty.
type Properties struct {
	Headers                     fieldtable.Table
	Persistent                  bool
	Priority                    uint8
	Expiration, ReplyTo, UserID []byte
}

// Parse checks the encoding of all of raw, and sets every field. The slices point into raw.
func (p *Properties) Parse(raw []byte) error {
	*p = Properties{}
	if len(raw) == flagsSize && binary.BigEndian.Uint16(raw) == 0 {
		return nil
	}
	if len(raw) == flagsSize+1 && binary.BigEndian.Uint16(raw) == firstFlag>>deliveryMode {
		p.Persistent = raw[flagsSize] == persistentMode
		return nil
	}
	return p.parseList(raw)
}

func (p *Properties) parseList(raw []byte) error {
	if len(raw) < flagsSize {
		return errNoFlags
	}
	flags, rest := binary.BigEndian.Uint16(raw), raw[flagsSize:]
	if flags&unknownFlags != 0 {
		return fmt.Errorf("property flags 0x%04X have a bit that no basic property uses", flags)
	}
	for flags != 0 {
		property := bits.LeadingZeros16(flags)
		flags &^= firstFlag >> property
		size := encodedSize(property, rest)
		if size > int64(len(rest)) {
			return fmt.Errorf("property %s is cut short", layouts[property].name)
		}
		value := rest[layouts[property].prefix:size:size]
		rest = rest[size:]
		switch property {
		case headers:
			var err error
			p.Headers, err = fieldtable.ParseTable(value)
			if err != nil {
				return fmt.Errorf("property headers: %w", err)
			}
		case deliveryMode:
			p.Persistent = value[0] == persistentMode
		case priority:
			p.Priority = value[0]
		case replyTo:
			p.ReplyTo = value
		case expiration:
			p.Expiration = value
		case userID:
			p.UserID = value
		}
	}
	if len(rest) > 0 {
		return fmt.Errorf("%d bytes follow the last property", len(rest))
	}
	return nil
}

// encodedSize measures the property at the start of b. It is more than len(b) if b is cut short.
func encodedSize(property int, b []byte) int64 {
	layout := &layouts[property]
	switch {
	case layout.prefix == 1 && len(b) >= 1:
		return 1 + int64(b[0])
	case layout.prefix == 4 && len(b) >= 4:
		return 4 + int64(binary.BigEndian.Uint32(b))
	}
	return int64(layout.prefix + layout.width)
}

// WithHeaders returns a copy of raw, which Parse has accepted, with table as its headers.
func WithHeaders(raw []byte, table fieldtable.Table) []byte {
	return AppendWithHeaders(make([]byte, 0, len(raw)+layouts[headers].prefix+len(table)), raw, table)
}

// AppendWithHeaders appends what WithHeaders returns.
func AppendWithHeaders(buf, raw []byte, table fieldtable.Table) []byte {
	buf, after := cut(buf, raw, headers)
	return append(append(binary.BigEndian.AppendUint32(buf, uint32(len(table))), table...), after...)
}

// AppendWithTimestamp appends raw, which Parse has accepted, with a timestamp in Unix seconds.
func AppendWithTimestamp(buf, raw []byte, seconds int64) []byte {
	buf, after := cut(buf, raw, timestamp)
	return append(binary.BigEndian.AppendUint64(buf, uint64(seconds)), after...)
}

// WithReplyTo returns a copy of raw, which Parse has accepted, with address as its reply-to.
func WithReplyTo(raw []byte, address string) []byte {
	before, after := cut(make([]byte, 0, len(raw)+layouts[replyTo].prefix+len(address)), raw, replyTo)
	return append(fieldtable.AppendShortstr(before, address), after...)
}

// WithoutExpiration returns a copy of raw, which Parse has accepted, that has no expiration.
func WithoutExpiration(raw []byte) []byte { return without(raw, expiration) }

func without(raw []byte, property int) []byte {
	before, after := cut(make([]byte, 0, len(raw)), raw, property)
	binary.BigEndian.PutUint16(before, binary.BigEndian.Uint16(raw)&^(firstFlag>>property))
	return append(before, after...)
}

// cut splits raw around the place of a property, and drops its old value. What comes before is appended
// to buf, with the property's flag set.
func cut(buf, raw []byte, property int) (before, after []byte) {
	start, end := bounds(raw, property)
	buf = binary.BigEndian.AppendUint16(buf, binary.BigEndian.Uint16(raw)|firstFlag>>property)
	return append(buf, raw[flagsSize:start]...), raw[end:]
}

// bounds says where in raw a property lies, or would.
func bounds(raw []byte, property int) (start, end int) {
	flags := binary.BigEndian.Uint16(raw)
	end = flagsSize
	for p := range property + 1 {
		start = end
		if flags&(firstFlag>>p) != 0 {
			end += int(encodedSize(p, raw[end:]))
		}
	}
	return start, end
}

// KafkaKey is the header that has a message's key as a Kafka record, if that is not its routing key.
const KafkaKey = "x-kafka-key"

// KafkaPartition is the header by which a message that is published to a topic chooses its partition. It is not stored.
const KafkaPartition = "x-kafka-partition"

// ID reads the message-id property from raw. It is nil if absent.
func ID(raw []byte) []byte { return lookUp(raw, messageID) }

// CorrelationID reads that property from raw. It is nil if absent.
func CorrelationID(raw []byte) []byte { return lookUp(raw, correlationID) }

// Timestamp returns that property's eight bytes in raw. It is nil if absent.
func Timestamp(raw []byte) []byte { return lookUp(raw, timestamp) }

// lookUp returns a property's value, or nil if it is absent or cut short.
func lookUp(raw []byte, property int) []byte {
	if len(raw) < flagsSize {
		return nil
	}
	flags, rest := binary.BigEndian.Uint16(raw), raw[flagsSize:]
	if flags&(firstFlag>>property) == 0 {
		return nil
	}
	for earlier := range property {
		if flags&(firstFlag>>earlier) != 0 {
			rest = rest[min(encodedSize(earlier, rest), int64(len(rest))):]
		}
	}
	if size := encodedSize(property, rest); size <= int64(len(rest)) {
		return rest[layouts[property].prefix:size]
	}
	return nil
}
