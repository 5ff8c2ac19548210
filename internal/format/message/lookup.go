package message

import "encoding/binary"

// KafkaKey is the header that has a message's key as a Kafka record, if that is not its routing key.
const KafkaKey = "x-kafka-key"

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
